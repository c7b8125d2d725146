"""A photo's shelf rows, gap candidates and faults."""

from dataclasses import replace
from typing import ClassVar

import pyarrow as pa

from densedet.boxes import Size, rescaled
from densedet.pipeline.results import detections_of
from densedet.pipeline.stage import Context, Row, Stage
from densedet.pipeline.stages.detect import Detect
from densedet.retail.survey import survey
from densedet.retail.tables import CORNERS, GAP, SHELF_ROW
from densedet.storage.images import decode

PICTURE_SIDE = 1024


class Survey(Stage):
    name = "survey"
    columns: ClassVar[dict[str, pa.DataType]] = {
        "likeness": pa.string(),
        "flags": pa.list_(pa.string()),
        "not_assessed": pa.string(),
        "levels": pa.int64(),
        "rows": pa.list_(pa.struct(SHELF_ROW)),
        "gaps": pa.list_(pa.struct(GAP)),
        "row_of": pa.list_(pa.int64()),
    }

    detect: Detect
    count_threshold: float

    def run(self, photo: Context) -> Row:
        detected = photo.row(self.detect)
        size, detections = Size(detected["width"], detected["height"]), detections_of(detected)
        frame = size.scaled(PICTURE_SIDE / max(size))
        in_frame = replace(detections, boxes=rescaled(detections.boxes, size, frame))
        shelves = survey(decode(photo.data, frame), in_frame, self.count_threshold, size, "")
        return dict(shelves) | {
            "rows": [dict(row) | dict(zip(CORNERS, row.line, strict=True)) for row in shelves.rows],
            "gaps": [dict(gap) | dict(zip(CORNERS, gap.box, strict=True)) for gap in shelves.gaps],
            "row_of": shelves.row_of or [0] * len(detections.counted(self.count_threshold)),
        }
