"""A CSV row for each box."""

import csv
import io
from collections.abc import Sequence

from densedet.formats.csv_writing import as_text, csv_file
from densedet.formats.labels.writers import Detected
from densedet.storage.location import Location

COLUMNS = ("image_name", "x1", "y1", "x2", "y2", "class", "score")


def write(out: Location, photos: Detected, classes: Sequence[str]) -> None:
    names = [as_text(name) for name in classes]
    with csv_file(out) as file:
        text = io.TextIOWrapper(file, "utf-8", newline="")
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(COLUMNS)
        for photo, detections in photos:
            columns = (detections.boxes.round(2).tolist(), detections.labels.tolist(), detections.scores.tolist())
            image = as_text(photo.id)
            writer.writerows([image, *box, names[label], score] for box, label, score in zip(*columns, strict=True))
        text.detach()
