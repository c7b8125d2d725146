"""The results of one shard as a Parquet table: a row for each photo, also a failed or empty one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pyarrow as pa

from densedet.boxes import Detections, as_boxes
from densedet.evaluation.matching import Matches
from densedet.retail.survey import Survey
from densedet.settings import Settings
from densedet.storage.photos import Photo
from densedet.storage.shards import PHOTO_FIELDS, rows_of

SCHEMA = pa.schema(
    [
        *PHOTO_FIELDS,
        ("boxes", pa.list_(pa.float64())),
        ("scores", pa.list_(pa.float64())),
        ("labels", pa.list_(pa.int64())),
        ("hits", pa.list_(pa.int64())),
        ("ignored", pa.list_(pa.int64())),
        ("survey", pa.string()),
    ]
)


class Footer(Settings):
    """Stored in the result file, which is its own mark of completion."""

    format_version: int = 1
    run: str
    """The fingerprint of the run's spec."""
    shard: int
    photos: int
    failed: dict[str, str]
    class_agnostic: bool
    """How the stored matches were made."""
    seconds: dict[str, float]
    finished: datetime


@dataclass(frozen=True)
class PhotoResult:
    photo: Photo
    """Its `error` says why it failed, if it did."""
    detections: Detections
    matches: Matches | None
    survey: Survey | None = None

    def to_row(self) -> dict[str, Any]:
        found = self.detections
        row = self.photo.to_row() | {"boxes": found.boxes.ravel(), "scores": found.scores, "labels": found.labels}
        row["survey"] = self.survey and self.survey.model_dump_json()
        return row | (self.matches._asdict() if self.matches else {})


def to_table(results: Sequence[PhotoResult]) -> pa.Table:
    return pa.Table.from_pylist([result.to_row() for result in results], SCHEMA)


def from_table(table: pa.Table) -> Iterator[PhotoResult]:
    for row in rows_of(table):
        matches = None if row["hits"] is None else Matches(row["hits"], row["ignored"])
        survey = row["survey"] and Survey.model_validate_json(row["survey"])
        detections = Detections(as_boxes(row["boxes"]), row["scores"], row["labels"])
        yield PhotoResult(Photo.from_row(row), detections, matches, survey)
