"""Write a run's detections in another tool's format."""

import csv
import io
import json
from collections.abc import Iterable
from typing import TextIO

from densedet.boxes import Detections
from densedet.formats import coco_writing as coco
from densedet.formats.csv_writing import as_text, csv_file
from densedet.options.base import Outcome
from densedet.options.files import ExportJob
from densedet.pipeline.run import Run
from densedet.storage.documents import require_free
from densedet.storage.location import Location
from densedet.storage.photos import Photo

Detected = Iterable[tuple[Photo, Detections]]


class Exported(Outcome):
    out: Location
    photos: int
    detections: int
    count_threshold: float
    failures: dict[str, str]
    """These photos have no rows, which does not mean that they hold nothing."""


def export(job: ExportJob) -> Exported:
    run = Run.open(job.run)
    summary = run.read_summary()
    require_free(job.out, overwrite=job.overwrite)

    least = summary.protocol.count_threshold if job.counted else 0
    photos = ((result.photo, result.detections.counted(least)) for result in run.results())
    with csv_file(job.out) if job.format == "csv" else job.out.writing() as file:
        text = io.TextIOWrapper(file, "utf-8", newline="")
        written = (_write_coco if job.format == "coco" else _write_csv)(text, photos, run.spec.model.classes)
        text.detach()
    return Exported(
        out=job.out,
        photos=summary.images.scored,
        detections=written,
        count_threshold=summary.protocol.count_threshold,
        failures=summary.failures,
    )


def _write_csv(file: TextIO, photos: Detected, classes: tuple[str, ...]) -> int:
    writer, written = csv.writer(file, lineterminator="\n"), 0
    writer.writerow(["image_name", "x1", "y1", "x2", "y2", "class", "score"])
    for photo, detections in photos:
        rows = zip(detections.boxes.round(2).tolist(), detections.labels, detections.scores.tolist(), strict=True)
        writer.writerows([as_text(photo.id), *box, as_text(classes[label]), score] for box, label, score in rows)
        written += len(detections)
    return written


def _write_coco(file: TextIO, photos: Detected, classes: tuple[str, ...]) -> int:
    """A whole COCO file, since a bare list of results would not say which photo an id means."""
    images, written = [], 0
    file.write('{"annotations": [')
    for number, (photo, detections) in enumerate(photos, 1):
        images.append(coco.image(number, photo.id, photo.size) | ({"error": photo.error} if photo.error else {}))
        for annotation in coco.detected(number, detections):
            written += 1
            file.write(("," if written > 1 else "") + "\n" + json.dumps({"id": written} | annotation))
    rest = {"info": {}, "categories": coco.categories(classes), "images": images}
    file.write("\n], " + json.dumps(rest).removeprefix("{") + "\n")
    return written
