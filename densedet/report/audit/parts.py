"""The data of an audit's report, in parts of a few hundred photos, so that a browser loads only what it shows.

Each part has two files. Its *lists* hold the photos, and the gaps, products and plans of the visits that start in it.
Its *boxes* hold what is drawn on the photos. Products' and brands' pages lie in parts of their own, the *subjects*.
"""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from densedet.analytics.files import PRODUCT_TABLES
from densedet.analytics.tables import AuditTables
from densedet.report.page_data import as_json, packed

PART_PHOTOS = 256
_PARTS_AT_ONCE = 16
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
