"""A photo's local features, so that linking needs no second look at its file."""

from typing import ClassVar

import numpy as np
import pyarrow as pa

from densedet.auditing.observe import Observe, size_of
from densedet.boxes import Size
from densedet.multiview.features import FEATURES, LocalFeatures, extract_features
from densedet.pipeline.detect import Detect
from densedet.pipeline.results import detections_of
from densedet.pipeline.stage import Frame, FrameStage, Row


class ExtractFeatures(FrameStage):
    name = "features"
    version = 2
    thresholds = (FEATURES,)
    columns: ClassVar[dict[str, pa.DataType]] = {
        "sizes": pa.list_(pa.int32()),  # of the photo, of its small copy and of its tints
        "clear_objects": pa.int32(),
        **dict.fromkeys(("keypoints", "descriptors", "rolls", "objects", "small_copy", "tints"), pa.binary()),
    }

    detect: Detect
    observe: Observe

    def run(self, frame: Frame) -> Row:
        detected, observed = frame.row(self.detect), frame.row(self.observe)
        picture = frame.pixels.at(Size(*observed["sharpest"]))
        found = extract_features(picture, size_of(detected), detections_of(detected), observed["turns"])
        arrays = {
            "keypoints": found.points,
            "descriptors": found.descriptors,
            "rolls": found.rolls,
            "objects": found.objects,
            "tints": found.tints,
        }
        row = {"sizes": [*found.photo, *found.size, *found.tints.shape], "clear_objects": found.clear}
        return row | {"small_copy": found.jpeg} | {name: array.tobytes() for name, array in arrays.items()}

    def of(self, frame: Frame) -> LocalFeatures:
        """Its stored ones."""
        row = frame.row(self)
        sizes = row["sizes"].tolist()
        return LocalFeatures(
            photo=Size(*sizes[:2]),
            size=Size(*sizes[2:4]),
            points=np.frombuffer(row["keypoints"], np.uint16).reshape(-1, 2),
            descriptors=np.frombuffer(row["descriptors"], np.uint64).reshape(-1, 4).copy(),
            rolls=np.frombuffer(row["rolls"], np.int16),
            objects=np.frombuffer(row["objects"], np.uint16).reshape(-1, 4),
            clear=row["clear_objects"],
            jpeg=row["small_copy"],
            tints=np.frombuffer(row["tints"], np.int8).reshape(sizes[4:]),
        )
