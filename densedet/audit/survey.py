"""A photo's rows and gaps. It needs no pixels, so a changed threshold costs little."""

from typing import ClassVar

import pyarrow as pa

from densedet.audit.observe import Observe, observation_of, size_of
from densedet.pipeline.detect import Detect
from densedet.pipeline.results import detections_of
from densedet.pipeline.stage import Context, Row, Stage
from densedet.retail.shelves.survey import survey
from densedet.retail.tables import CORNERS, GAP, SHELF_ROW


class Survey(Stage):
    name = "survey"
    columns: ClassVar[dict[str, pa.DataType]] = {
        "flags": pa.list_(pa.string()),
        "not_assessed": pa.string(),
        "levels": pa.int64(),
        "rows": pa.list_(pa.struct(SHELF_ROW)),
        "gaps": pa.list_(pa.struct(GAP)),
        "faint_gaps": pa.list_(pa.float64()),
        "row_of": pa.list_(pa.int64()),
    }
    needs_pixels = False

    detect: Detect
    observe: Observe
    count_threshold: float
    gap_threshold: float

    def run(self, photo: Context) -> Row:
        detected = photo.row(self.detect)
        products = detections_of(detected).counted(self.count_threshold).boxes
        shelves = survey(observation_of(photo.row(self.observe)), products, size_of(detected), self.gap_threshold)
        return dict(shelves) | {
            "rows": [dict(row) | dict(zip(CORNERS, row.line, strict=True)) for row in shelves.rows],
            "gaps": [dict(gap) | dict(zip(CORNERS, gap.box, strict=True)) for gap in shelves.gaps],
            "faint_gaps": [corner for box in shelves.faint_gaps for corner in box],
            "row_of": shelves.row_of or [0] * len(products),
        }
