"""The data of an audit's report, in parts of a few hundred photos, so that a browser loads only what it shows.

Each part has two files. Its *lists* hold the photos, and the gaps, products and plans of the visits that start in it.
Its *boxes* hold what is drawn on the photos.
"""

import base64
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from densedet.boxes import Ints
from densedet.report.audit_tables import BEFORE, AuditTables, extended, ranked
from densedet.retail.planogram.compliance import STATUSES as PLAN_STATUSES
from densedet.retail.tables import CORNERS

PART_PHOTOS = 256
LISTED = 500
"""Of a visit's gaps, and of its refilled and unseen places. The page says where the rest are."""
_BOXES = {
    "detections": [*CORNERS, "row", "counted", "product"],
    "rows": [*CORNERS, "row", "shelf", "facings", "occupancy"],
    "gap_sightings": [*CORNERS, "row", "gap", "missing_facings", "confidence", "counted"],
}
_SHARES = ["brand", "facings", "share", "width_share", "missing_facings"]
_PLANNED = ["bay", "shelf", "level", "product", "image", *CORNERS]
_LISTS = {
    "products": ["product", *_SHARES, "previous_facings", "facings_change", "status"],
    "brands": ["known", *_SHARES],
    "planograms": ["bay", *PLAN_STATUSES, "unplanned", "score"],
    "compliance": [*_PLANNED, "position", "status", "found", "note", "tier", "left", "right"],
    "unplanned": _PLANNED,
}
_SMALL, _BATCH_ROWS = 0xFFFF, 1 << 14


class Part(NamedTuple):
    lists: bytes
    boxes: bytes


def parts(tables: AuditTables, pictures: pa.Array) -> Iterator[Part]:
    """As JSON, in the photos' order. `pictures` names each photo's preview."""
    starts = first_photos(tables)
    photos = tables.photos.drop_columns("position").append_column("picture", pictures)
    with tempfile.TemporaryFile() as file:
        lists, boxes = _Spool(file), _Spool(file)
        for name, columns in _BOXES.items():
            for batch in tables.numbered(name, ["image", *columns]):
                part, place = np.divmod(batch["photo"].to_numpy(), PART_PHOTOS)
                own = pa.table({"place": place.astype(np.uint16), "row": batch["row"].fill_null(0).cast(pa.uint16())})
                boxes.add(name, extended(batch.drop_columns("photo"), own), part)
        for name, batch in _visits_rows(tables, photos):
            lists.add(name, batch, starts[batch["visit"].to_numpy()] // PART_PHOTOS)
        for part, first in enumerate(range(0, len(photos), PART_PHOTOS)):
            own = {"photos": photos.slice(first, PART_PHOTOS)} | lists.read(part)
            yield Part(
                *(as_json({name: packed(rows) for name, rows in each.items()}) for each in (own, boxes.read(part)))
            )


def first_photos(tables: AuditTables) -> Ints:
    """The number of each visit's first photo."""
    return np.searchsorted(tables.photos["visit"].to_numpy(), np.arange(len(tables.visits)))


def with_photos(places: pa.Table, photos: pa.Table) -> pa.Table:
    """Gaps or changes with all that it takes to show them, since their photos may lie in other parts."""
    now = photos.select(["picture", "width", "height", "image", "aisle", "bay"]).take(places["photo"])
    before = photos.select(["picture", "width", "height", "visit"]).take(places["before_photo"])
    return extended(places, now, before.rename_columns([f"before_{name}" for name in before.column_names]))


def packed(table: pa.Table) -> dict[str, Any]:
    """By column. Small whole numbers are base64 of 16 bits each, and text is names with a code for each row."""
    table = _in_whole_pixels(table)
    columns = {name: _packed(table[name].combine_chunks()) for name in table.column_names}
    return {"length": len(table), "columns": columns}


def as_json(value: object) -> bytes:
    """It can stand in a script element, whatever its text."""
    return msgspec.json.encode(value).replace(b"<", rb"\u003c")


def _visits_rows(tables: AuditTables, photos: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    columns = ["store", "date", "status", "missing_facings", "empty_since", "product", "image", "before_image"]
    changes = tables.whole("changes", [*columns, *CORNERS, *BEFORE])
    listed = {"gaps": tables.gaps.drop_columns("urgency")} | {
        status: ranked(
            changes.filter(pc.equal(changes["status"], status)).sort_by(
                [("visit", "ascending"), ("missing_facings", "descending")]
            )
        )
        for status in ("refilled", "not_seen")
    }
    for name, places in listed.items():
        for start in range(0, max(len(places), 1), _BATCH_ROWS):  # the page expects an empty table too
            batch = places.slice(start, _BATCH_ROWS)
            yield name, with_photos(batch.filter(pc.less(batch["rank"], LISTED)), photos)
    seen = _seen_bays(tables) if "planograms" in tables else None
    for name, wanted in _LISTS.items():
        for batch in tables.numbered(name, ["store", "date", *wanted]) if name in tables else ():
            yield name, batch.filter(pc.is_in(_bay_keys(batch), seen)) if name == "compliance" else batch


def _seen_bays(tables: AuditTables) -> pa.ChunkedArray:
    """Only these are drawn. Most bays of a store's plan are in no photo of a visit."""
    bays = tables.whole("planograms", ["store", "date", "bay", "planned", "not_seen"])
    return _bay_keys(bays.filter(pc.less(bays["not_seen"], bays["planned"])))


def _bay_keys(table: pa.Table) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(table["visit"].cast(pa.string()), table["bay"], " ", null_handling="replace")


def _in_whole_pixels(table: pa.Table) -> pa.Table:
    for place, field in enumerate(table.schema):
        if field.name in (*CORNERS, *BEFORE) and field.type != pa.uint16():
            pixels = (table[place].fill_null(0).to_numpy() + 0.5).clip(0, _SMALL).astype(np.uint16)
            table = table.set_column(place, field.name, pa.array(pixels))
    return table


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


class _Spool:
    """Sorts tables' rows into parts, through a file: the facings of 100,000 photos would take a gigabyte."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._schemas: dict[str, pa.Schema] = {}
        self._pieces: dict[tuple[str, int], list[tuple[int, int]]] = defaultdict(list)

    def add(self, name: str, rows: pa.Table, part_of: Ints) -> None:
        order = np.argsort(part_of, kind="stable")
        rows = _in_whole_pixels(rows).take(order)
        self._schemas[name] = rows.schema
        for part, start, count in zip(*np.unique(part_of[order], return_index=True, return_counts=True), strict=True):
            for batch in rows.slice(start, count).to_batches():
                self._pieces[name, part].append((self._file.seek(0, 2), self._file.write(batch.serialize())))

    def read(self, part: int) -> dict[str, pa.Table]:
        def piece(schema: pa.Schema, offset: int, size: int) -> pa.RecordBatch:
            self._file.seek(offset)
            return pa.ipc.read_record_batch(pa.py_buffer(self._file.read(size)), schema)

        return {
            name: pa.Table.from_batches([piece(schema, *each) for each in self._pieces[name, part]], schema)
            for name, schema in self._schemas.items()
        }
