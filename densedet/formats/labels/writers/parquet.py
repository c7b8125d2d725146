"""A flat Parquet table with a row for each box, under the CSV's column names."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from densedet.boxes import Detections
from densedet.formats.labels.writers.box_csv import COLUMNS
from densedet.storage.location import Location
from densedet.storage.photos import Photo

Products = tuple[Sequence[str | None], Sequence[float | None]]
"""The names of a photo's first boxes, and their scores."""

_TEXT = ("image_name", "class", "product")
_GROUP_PHOTOS = 256


def write(
    out: Location, photos: Iterable[tuple[Photo, Detections, Products]], classes: Sequence[str], *, with_products: bool
) -> None:
    """A photo without boxes has one row, which is null but for its name. One that failed has none."""
    names = (*COLUMNS, "product", "product_score") if with_products else COLUMNS
    schema = pa.schema({name: pa.string() if name in _TEXT else pa.float64() for name in names})
    tables = (
        _table(photo, [*_columns(detections, classes), *products * with_products], schema)
        for photo, detections, products in photos
        if not photo.error
    )
    with out.writing() as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
        while group := list(islice(tables, _GROUP_PHOTOS)):
            writer.write_table(pa.concat_tables(group))


def _columns(detections: Detections, classes: Sequence[str]) -> list[Any]:
    return [*detections.boxes.T, np.array(classes, object)[detections.labels], detections.scores]


def _table(photo: Photo, columns: list[Any], schema: pa.Schema) -> pa.Table:
    """`columns` are those after the photo's name. A short one is filled up with nulls."""
    rows = max(len(columns[0]), 1)
    arrays = (pa.array(cells, kind) for cells, kind in zip([[photo.id] * rows, *columns], schema.types, strict=True))
    return pa.table([pa.concat_arrays([each, pa.nulls(rows - len(each), each.type)]) for each in arrays], schema=schema)
