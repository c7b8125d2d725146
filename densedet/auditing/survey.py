"""A photo's rows and gaps. It needs no pixels, so a changed threshold costs little."""

from typing import ClassVar

import msgspec
import pyarrow as pa

from densedet.auditing.observe import Observe, reading_of, size_of
from densedet.pipeline.detect import Detect
from densedet.pipeline.results import detections_of
from densedet.pipeline.stage import Frame, FrameStage, Row
from densedet.records import arrow_type, as_rows
from densedet.retail.model import Survey
from densedet.retail.shelves.survey import SURVEY, survey


class SurveyShelves(FrameStage):
    name = "survey"
    version = 2
    thresholds = (SURVEY,)
    columns: ClassVar[dict[str, pa.DataType]] = {"survey": arrow_type(Survey), "row_of": pa.list_(pa.int64())}
    needs_pixels = False

    detect: Detect
    observe: Observe
    count_threshold: float
    gap_threshold: float

    def run(self, frame: Frame) -> Row:
        detected = frame.row(self.detect)
        products = detections_of(detected).counted(self.count_threshold).boxes
        found, row_of = survey(reading_of(frame.row(self.observe)), products, size_of(detected), self.gap_threshold)
        return {"survey": as_rows(found), "row_of": row_of}


def survey_of(row: Row) -> Survey:
    return msgspec.convert(row["survey"], Survey)
