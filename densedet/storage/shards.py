"""A shard: one Parquet file with a row for each photo."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from densedet.errors import PhotoError
from densedet.storage.folders import content_key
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
CONTENT = pa.field("content", pa.string())
"""A photo's `content_key`. Shards that 0.3.0 wrote lack it."""
SCHEMA = pa.schema([*PHOTO_FIELDS, CONTENT, ("image", pa.large_binary())])
EXTREMES = pa.field(EXTREMES_COLUMN, pa.list_(pa.float64()))
"""A further column, in the shards of a set whose labels have polygons."""


@dataclass(frozen=True)
class Sample:
    photo: Photo
    data: bytes
    """The source file, byte for byte."""

    def readable(self) -> bytes:
        """The bytes, or the fault that `pack` found in them."""
        if self.photo.error:
            raise PhotoError(self.photo.error)
        return self.data

    def to_row(self) -> dict[str, Any]:
        content = None if self.photo.error else content_key(self.data)
        row = self.photo.to_row() | {"content": content, "image": self.data}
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
    options = {"compression": "none", "use_dictionary": False, "write_statistics": ["id"], "write_page_checksum": True}
    with pq.ParquetWriter(file, schema, **options) as writer:
        while group := list(itertools.islice(waiting, ROW_GROUP)):
            writer.write_table(_row_group(group, schema))
            photos += (sample.photo for sample in group)
            group.clear()  # before the next files are read
    return photos


def _row_group(samples: list[Sample], schema: pa.Schema) -> pa.Table:
    """The files' bytes are not copied on the way, since a 200 MP photo may have 60 MiB."""
    table = pa.Table.from_pylist([sample.to_row() | {"image": None} for sample in samples], schema)
    buffers = (
        [None, pa.py_buffer(np.array([0, len(each.data)], np.int64)), pa.py_buffer(each.data)] for each in samples
    )
    images = pa.chunked_array([pa.Array.from_buffers(pa.large_binary(), 1, own) for own in buffers])
    return table.set_column(schema.get_field_index("image"), "image", images)


def has_polygons(shard: Location) -> bool:
    with _opened(shard) as file:
        return EXTREMES.name in file.schema_arrow.names


def read_columns(shard: Location, columns: Sequence[str]) -> pa.Table:
    """Those of the columns that the shard has."""
    with _opened(shard) as file:
        return file.read(columns, use_threads=False)


def read_images(shard: Location, rows: Sequence[int]) -> Iterator[bytes]:
    """The files' bytes in some rows, which must rise."""
    with _opened(shard) as file:
        for group, members in itertools.groupby(rows, lambda row: row // ROW_GROUP):
            images = file.read_row_group(group, ["image"], use_threads=False)["image"]
            yield from (images[row % ROW_GROUP].as_py() for row in members)


def read_shard(shard: Location) -> Iterator[Sample]:
    with _opened(shard) as file:
        for group in range(file.num_row_groups):
            for row in rows_of(file.read_row_group(group, use_threads=False)):
                yield Sample(Photo.from_row(row), row["image"])


@contextmanager
def _opened(shard: Location) -> Iterator[pq.ParquetFile]:
    with shard.open() as source, pq.ParquetFile(source, pre_buffer=False, page_checksum_verification=True) as file:
        yield file
