"""The data of an audit's report, in parts of a few hundred photos, so that a browser loads only what it shows.

Each part has two files. Its *lists* hold the photos, and the gaps, products and plans of the visits that start in it.
Its *boxes* hold what is drawn on the photos. Products' and brands' pages lie in parts of their own, the *subjects*.
"""

import base64
import math
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from densedet.analytics.files import PRODUCT_TABLES
from densedet.analytics.tables import AuditTables

PART_PHOTOS = 256
_PARTS_AT_ONCE, _SMALL = 16, 0xFFFF
_SUBJECT_ROWS = 4000
_LISTS = ("photos", "retakes", "gaps", "refilled", "not_seen")
_BOXES = ("detections", "rows", "gap_sightings")


def files(tables: AuditTables) -> Iterator[tuple[str, bytes]]:
    """Each part's files, as their kind and their JSON, in the order of the photos or subjects."""
    photos = tables.length("frames")
    for kind, names, size, count in (
        ("lists", [*_LISTS, *(name for name in PRODUCT_TABLES if name in tables.names)], PART_PHOTOS, photos),
        ("boxes", _BOXES, PART_PHOTOS, photos),
        ("subjects", ("subject_stores", "subject_trend"), part_subjects(tables), tables.length("subjects")),
    ):
        for own in zip(*(_by_part(tables, name, size, math.ceil(count / size)) for name in names), strict=True):
            yield kind, as_json(dict(zip(names, map(packed, own), strict=True)))


def part_subjects(tables: AuditTables) -> int:
    """How many a part holds."""
    return math.ceil(_SUBJECT_ROWS / (tables.length("closing") + 10))


def _by_part(tables: AuditTables, name: str, size: int, count: int) -> Iterator[pa.Table]:
    """The rows of a view `page_NAME` for each part. They are sorted once, and then read in slices."""
    tables.define(f"CREATE TABLE sorted_{name} AS FROM page_{name} ORDER BY _first, _n")
    for start in range(0, count, _PARTS_AT_ONCE):
        firsts = size * np.arange(start, min(start + _PARTS_AT_ONCE, count) + 1)
        rows = tables.table(f"FROM sorted_{name} WHERE _first >= {firsts[0]} AND _first < {firsts[-1]}")
        cuts, rows = np.searchsorted(rows["_first"], firsts), rows.drop_columns("_n")
        if name in _BOXES:
            rows = rows.append_column("place", pa.array(rows["_first"].to_numpy() % PART_PHOTOS))
        yield from map(rows.slice, cuts[:-1], np.diff(cuts))


def packed(table: pa.Table) -> dict[str, Any]:
    """By column. Small whole numbers are base64 of 16 bits each, and text is names with a code for each row."""
    columns = {name: table[name].combine_chunks() for name in table.column_names if not name.startswith("_")}
    return {"length": len(table), "columns": {name: _packed(values) for name, values in columns.items()}}


def as_json(value: object) -> bytes:
    """It can stand in a script element, whatever its text."""
    return msgspec.json.encode(value).replace(b"<", rb"\u003c")


def _packed(values: pa.Array) -> Any:
    if values.null_count == len(values):
        return None
    if pa.types.is_string(values.type) or pa.types.is_date(values.type):
        coded = values.dictionary_encode(null_encoding="encode")
        return {"names": coded.dictionary.to_pylist(), "codes": _packed(coded.indices)}
    if values.null_count:
        return values.to_pylist()
    numbers = values.to_numpy(zero_copy_only=False)
    if numbers.dtype.kind == "f" or numbers.min() < 0 or numbers.max() > _SMALL:
        return numbers.tolist()
    return base64.b64encode(numbers.astype("<u2").tobytes()).decode()
