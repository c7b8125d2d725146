"""A shard: one Parquet file with a row for each photo."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from densedet.errors import PhotoError
from densedet.storage.folders import read_file
from densedet.storage.location import Location
from densedet.storage.photos import EXTREMES_COLUMN, Photo

ROW_GROUP = 4
"""Photos that a reader holds in memory at once."""

# Boxes are flat, four numbers each. All four columns are null for an unlabelled photo.
TARGET_FIELDS = [
    ("true_boxes", pa.list_(pa.float64())),
    ("true_labels", pa.list_(pa.int64())),
    ("true_crowd", pa.list_(pa.bool_())),
    ("true_areas", pa.list_(pa.float64())),
]
PHOTO_FIELDS = [
    ("id", pa.string()),
    ("width", pa.int32()),
    ("height", pa.int32()),
    ("error", pa.string()),
    ("metadata", pa.map_(pa.string(), pa.string())),
    *TARGET_FIELDS,
]
SCHEMA = pa.schema([*PHOTO_FIELDS, ("image", pa.large_binary()), ("source", pa.string())])
EXTREMES = pa.field(EXTREMES_COLUMN, pa.list_(pa.float64()))
"""A further column, in the shards of a set whose labels have polygons."""


@dataclass(frozen=True)
class Sample:
    photo: Photo
    data: bytes
    """The source file, byte for byte."""
    source: Location | None = None
    """Where the file lies, if the set does not hold it."""

    def readable(self) -> bytes:
        """The bytes, or the fault that `pack` found in them."""
        if self.photo.error:
            raise PhotoError(self.photo.error)
        return read_file(self.source) if self.source else self.data

    def fetched(self) -> "Sample":
        """With its file's bytes in hand, or with the reason why they cannot be had."""
        try:
            return Sample(self.photo, self.readable())
        except PhotoError as error:
            return self.failed(str(error))

    def failed(self, reason: str) -> "Sample":
        return Sample(replace(self.photo, error=reason), b"")

    def to_row(self) -> dict[str, Any]:
        row = self.photo.to_row() | {"image": self.data, "source": self.source and self.source.uri}
        if (targets := self.photo.targets) and targets.extremes is not None:
            row[EXTREMES.name] = targets.extremes.ravel()
        return row


def rows_of(batch: pa.RecordBatch | pa.Table) -> Iterator[dict[str, Any]]:
    """Each row as a dict, with its lists as arrays."""
    columns = [
        column.to_numpy(zero_copy_only=False) if pa.types.is_list(column.type) else column.to_pylist()
        for column in batch.columns
    ]
    for values in zip(*columns, strict=True):
        row = zip(batch.column_names, values, strict=True)
        yield {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in row}


def encode_shard(samples: Iterable[Sample], file: IO[bytes], *, polygons: bool) -> list[Photo]:
    """Write the samples a few at a time, and return their photos."""
    photos: list[Photo] = []
    waiting, schema = iter(samples), SCHEMA.append(EXTREMES) if polygons else SCHEMA
    with pq.ParquetWriter(file, schema, compression="none", use_dictionary=False, write_statistics=["id"]) as writer:
        while group := list(itertools.islice(waiting, ROW_GROUP)):
            writer.write_table(pa.Table.from_pylist([s.to_row() for s in group], schema))
            photos += (sample.photo for sample in group)
    return photos


def read_metadata(shard: Location) -> dict[str, dict[str, str]]:
    with shard.open() as source:
        return {row["id"]: dict(row["metadata"]) for row in pq.ParquetFile(source).read(["id", "metadata"]).to_pylist()}


def has_polygons(shard: Location) -> bool:
    with shard.open() as source:
        return EXTREMES.name in pq.read_schema(source).names


def read_shard(shard: Location) -> Iterator[Sample]:
    with shard.open() as source, pq.ParquetFile(source, pre_buffer=False) as file:
        for group in range(file.num_row_groups):
            for row in rows_of(file.read_row_group(group, use_threads=False)):
                yield Sample(Photo.from_row(row), row["image"], row["source"] and Location(row["source"]))
