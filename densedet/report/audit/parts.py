"""The data of an audit's report, in parts of a few hundred photos, so that a browser loads only what it shows.

Each part has two files. Its *lists* hold the photos, and the gaps, products and plans of the visits that start in it.
Its *boxes* hold what is drawn on the photos.
"""

import base64
import math
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from densedet.analytics.tables import AuditTables

PART_PHOTOS = 256
LISTED = 500
"""Of a visit's gaps, and of its refilled and unseen places. The page says where the rest are."""
_PARTS_AT_ONCE, _SMALL = 16, 0xFFFF
_BOXES = {
    "detections": "counted, product",
    "rows": "shelf, facings, occupancy",
    "gap_sightings": "gap, missing_facings, confidence, counted",
}
_SHARES = "brand, facings, share, width_share, missing_facings"
_PLANNED = "bay, shelf, level, product, x1, y1, x2, y2, photo"
_LISTS = {
    "products": f"product, {_SHARES}, previous_facings, facings_change, status",
    "brands": f"known, {_SHARES}",
    "planograms": "bay, ok, empty, wrong_product, unknown, not_seen, unplanned, score",
    "compliance": f'{_PLANNED}, position, status, found, note, tier, "left", "right"',
    "unplanned": _PLANNED,
}


def parts(tables: AuditTables) -> Iterator[tuple[str, bytes]]:
    """Each part's two files, as their kind and their JSON, in the photos' order."""
    photos = "(SELECT _photo, photo FROM shown_photos)"
    lists = {"photos": "SELECT photo AS _first, 0 AS _n, * EXCLUDE (photo, _photo) FROM shown_photos"} | {
        kind: "SELECT first_photo AS _first, rank AS _n, * EXCLUDE (kind, urgency, latest, first_photo) FROM shown_places "
        f"WHERE kind = '{kind}' AND rank < {LISTED}"
        for kind in ("gaps", "refilled", "not_seen")
    }
    for name in (name for name in _LISTS if name in tables.names):
        source = f"{name} LEFT JOIN {photos} USING (_photo)" if "photo" in _LISTS[name] else name
        if name == "compliance":  # most bays of a store's plan are in no photo of a visit, and are not drawn
            source += " SEMI JOIN (FROM planograms WHERE not_seen < planned) seen ON (seen._part, seen._n) = (compliance._part, compliance._n >> 32)"
        visits = "(SELECT _visit, visit, first_photo FROM shown_visits)"
        lists[name] = (
            f"SELECT first_photo AS _first, _n, visit, {_LISTS[name]} FROM {source} JOIN {visits} USING (_visit)"
        )
    boxes = {
        name: f"SELECT photo::INT AS _first, _n, (photo % {PART_PHOTOS})::UTINYINT AS place, pixel(COLUMNS('^[xy][12]$')), "
        f"coalesce(row, 0)::USMALLINT AS row, {columns} FROM {name} JOIN {photos} USING (_photo)"
        for name, columns in _BOXES.items()
    }
    count = math.ceil(tables.length("photos") / PART_PHOTOS)
    for kind, queries in (("lists", lists), ("boxes", boxes)):
        for own in zip(
            *(_by_part(tables, f"{kind}_{name}", query, count) for name, query in queries.items()), strict=True
        ):
            yield kind, as_json(dict(zip(queries, map(packed, own), strict=True)))


def _by_part(tables: AuditTables, name: str, query: str, count: int) -> Iterator[pa.Table]:
    """A query's rows for each part, by the photo in `_first`. They are sorted once, and then read in slices."""
    tables.define(f"CREATE TABLE {name} AS {query} ORDER BY _first, _n")
    for start in range(0, count, _PARTS_AT_ONCE):
        firsts = PART_PHOTOS * np.arange(start, min(start + _PARTS_AT_ONCE, count) + 1)
        rows = tables.table(f"FROM {name} WHERE _first >= ? AND _first < ?", *firsts[[0, -1]].tolist())
        cuts, rows = np.searchsorted(rows["_first"], firsts), rows.drop_columns(["_first", "_n"])
        yield from map(rows.slice, cuts[:-1], np.diff(cuts))


def packed(table: pa.Table) -> dict[str, Any]:
    """By column. Small whole numbers, and corners, are base64 of 16 bits each. Text is names with a code for each row."""
    columns = {name: table[name].combine_chunks() for name in table.column_names if not name.startswith("_")}
    for name in filter(re.compile("(before_)?[xy][12]").fullmatch, columns):
        if columns[name].type != pa.uint16():
            columns[name] = pa.array((columns[name].fill_null(0).to_numpy() + 0.5).clip(0, _SMALL).astype(np.uint16))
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
