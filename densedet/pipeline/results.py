"""A run's results as they are read back: wide tables, with a row for each photo and the columns of every stage."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from densedet.boxes import Detections, Ints, Size, Targets, as_boxes
from densedet.evaluation.matching import Batch
from densedet.evaluation.scorer import BATCH_PHOTOS
from densedet.pipeline.sources import PHOTO_SCHEMA
from densedet.pipeline.stage import Row
from densedet.pipeline.store import Selection, reading_part
from densedet.storage.folders import STORE
from densedet.storage.location import Location
from densedet.storage.photos import TARGET_COLUMNS, Photo
from densedet.storage.shards import CONTENT, rows_of

DETECTION_COLUMNS = {
    "width": pa.int32(),
    "height": pa.int32(),
    "boxes": pa.list_(pa.float64()),
    "scores": pa.list_(pa.float64()),
    "labels": pa.list_(pa.int64()),
}
"""Of the upright original photo. Boxes are flat, four numbers each, and best first."""
INPUTS = f"{STORE}/inputs.parquet"
ADDRESS = pa.field("address", pa.string())
"""Of a data set's photo."""


def write_inputs(folder: Location, tables: Iterable[pa.Table]) -> None:
    """Record which photos a run is of now: `PHOTO_SCHEMA` with `content`, and with `address` if they have any."""
    schema = PHOTO_SCHEMA.append(CONTENT).append(ADDRESS)
    waiting, options = schema.empty_table(), {"compression": "zstd", "use_dictionary": False, "write_statistics": False}
    with (
        (folder / INPUTS).writing() as file,
        pq.ParquetWriter(file, schema, write_page_checksum=True, **options) as writer,
    ):
        for table in tables:
            waiting = pa.concat_tables([waiting, table], promote_options="default")
            while len(waiting) >= BATCH_PHOTOS:
                writer.write_table(waiting.slice(0, BATCH_PHOTOS))
                waiting = waiting.slice(BATCH_PHOTOS)
        if len(waiting):
            writer.write_table(waiting)


def detection_row(detections: Detections) -> Row:
    return {"boxes": detections.boxes.ravel(), "scores": detections.scores, "labels": detections.labels}


def detections_of(row: Row) -> Detections:
    """A failed photo has none."""
    if row["boxes"] is None:
        return Detections.of()
    return Detections(as_boxes(row["boxes"]), row["scores"], row["labels"])


@dataclass(frozen=True)
class PhotoResult:
    position: int
    """In the run."""
    row: Row

    @property
    def photo(self) -> Photo:
        """Its `error` says why it failed, if it did."""
        return Photo.from_row(self.row)

    @property
    def detections(self) -> Detections:
        return detections_of(self.row)


@dataclass(frozen=True)
class Results:
    """The results of consecutive photos, from position `first` on."""

    first: int
    table: pa.Table
    """`shards.PHOTO_FIELDS`, `content`, and the stages' columns, which are null where a photo failed."""

    def __iter__(self) -> Iterator[PhotoResult]:
        return (PhotoResult(position, row) for position, row in enumerate(rows_of(self.table), self.first))

    def at(self, position: int) -> PhotoResult:
        return PhotoResult(position, next(rows_of(self.table.slice(position - self.first, 1))))

    def photos(self) -> list[Photo]:
        """Names, sizes, errors and metadata. The labels are in `batch`."""
        columns = (self.table[name].to_pylist() for name in ("id", "width", "height", "error", "metadata"))
        return [
            Photo(name, Size(width, height), None, error, dict(metadata))
            for name, width, height, error, metadata in zip(*columns, strict=True)
        ]

    def batch(self) -> Batch:
        boxes, scores, labels = (self._values(name) for name in ("boxes", "scores", "labels"))
        true_boxes, true_labels, crowd, areas = map(self._values, TARGET_COLUMNS)
        detections, targets = (
            Detections(as_boxes(boxes), scores, labels),
            Targets(as_boxes(true_boxes), true_labels, crowd, areas),
        )
        return Batch(detections, self._starts("scores"), targets, self._starts("true_labels"))

    def _values(self, column: str) -> np.ndarray:
        values: np.ndarray = self.table[column].combine_chunks().flatten().to_numpy(zero_copy_only=False, writable=True)
        return values

    def _starts(self, column: str) -> Ints:
        offsets: Ints = self.table[column].combine_chunks().offsets.to_numpy().astype(np.int64)
        return offsets - int(offsets[0])


@dataclass(frozen=True)
class Chunk:
    """Where the results of consecutive photos lie: the unit of work of an aggregate."""

    first: int
    photos: int
    inputs: Location
    group: int
    """The row group of `inputs` that has these photos."""
    stages: list[Selection]
    loaded: Results | None = None

    def read(self) -> Results:
        return self.loaded or Results(self.first, self._table())

    def only(self, positions: Collection[int]) -> Self:
        """Quicker to read, since the other photos' results are left null."""
        narrowed = [
            replace(
                each, places=[place if at in positions else None for at, place in enumerate(each.places, self.first)]
            )
            for each in self.stages
        ]
        return replace(self, stages=narrowed)

    def portable(self) -> Self:
        """For a worker that cannot see the run's folder."""
        return replace(self, loaded=self.read())

    def _table(self) -> pa.Table:
        with reading_part(self.inputs) as file:
            table = file.read_row_group(self.group, use_threads=False)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        for selection in self.stages:
            rows = selection.read().drop_columns("key")
            for name, column in zip(rows.column_names, rows.columns, strict=True):
                if name in columns:  # the earliest error holds, and so does the size that the detector saw
                    column = _coalesced(columns[name], column) if name == "error" else _coalesced(column, columns[name])
                columns[name] = column
        return pa.table(columns)


def _coalesced(first: pa.ChunkedArray, second: pa.ChunkedArray) -> pa.Array:
    pairs = zip(first.to_pylist(), second.to_pylist(), strict=True)
    return pa.array([other if value is None else value for value, other in pairs], first.type)
