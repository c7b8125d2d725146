"""What a photo is recognised by, so that linking needs no second look at its file."""

from typing import ClassVar

import numpy as np
import pyarrow as pa

from densedet.audit.observe import ShelfStage, size_of
from densedet.boxes import Size
from densedet.multiview.features import Landmarks, find_landmarks
from densedet.pipeline.results import detections_of
from densedet.pipeline.stage import Context, Row


class FindLandmarks(ShelfStage):
    name = "landmarks"
    version = 3
    columns: ClassVar[dict[str, pa.DataType]] = {
        "photo_size": pa.list_(pa.int32()),
        "corners": pa.binary(),
        "descriptors": pa.binary(),
        "spots": pa.binary(),
        "clear_spots": pa.int32(),
        "small_copy": pa.binary(),
        "tints": pa.binary(),
        "tint_rows": pa.int32(),
    }

    def run(self, photo: Context) -> Row:
        detected = photo.row(self.detect)
        found = find_landmarks(self.reader.proposal(photo).sharpest, size_of(detected), detections_of(detected))
        return {
            "photo_size": list(found.photo),
            "corners": found.points.tobytes(),
            "descriptors": found.descriptors.tobytes(),
            "spots": found.products.tobytes(),
            "clear_spots": found.clear,
            "small_copy": found.jpeg,
            "tints": found.tints.tobytes(),
            "tint_rows": len(found.tints),
        }


def landmarks_of(row: Row) -> Landmarks:
    return Landmarks(
        photo=Size(*row["photo_size"].tolist()),
        points=np.frombuffer(row["corners"], np.uint16).reshape(-1, 2),
        descriptors=np.frombuffer(row["descriptors"], np.uint64).reshape(-1, 4).copy(),
        products=np.frombuffer(row["spots"], np.uint16).reshape(-1, 4),
        clear=row["clear_spots"],
        jpeg=row["small_copy"],
        tints=np.frombuffer(row["tints"], np.int8).reshape(row["tint_rows"], -1, 2),
    )
