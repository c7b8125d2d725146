"""A planogram as a spreadsheet: a row for each product's place, with its shelf, position and number of facings."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from densedet.errors import InputError
from densedet.formats.columns import heading
from densedet.formats.csv_writing import from_text
from densedet.formats.planogram.bay import Bay, Mention, place_key
from densedet.formats.table import Table, as_number, read_sheets
from densedet.formats.understood import FileRead
from densedet.storage.location import Location

MOST_FACINGS, MOST_STACKED = 200, 20
_NUMBER = "(id|no|nr|num|number|code)"
_HEADINGS = {
    "product": ("product", "(product|item|article|sku)(name|description)", "item|article|name|description|sku"),
    "gtin": (f"(gtin|ean|upc|barcode)(8|12|13|14|{_NUMBER})?", f"(product|item|article|sku){_NUMBER}"),
    "shelf": (f"shelf({_NUMBER}|level|name|fromtop|frombottom)?", f"(level|row|tray|fixture){_NUMBER}?"),
    "position": (
        f"pos(ition)?({_NUMBER}|onshelf|fromleft)?|shelfposition",
        f"(slot|order|seq(uence)?|column|location){_NUMBER}?",
    ),
    "facings": (
        "(h|horizontal)facings?|facings?(wide|h|horizontal)",
        "(no|num|number|planned)?(of)?fac(ing|e)s?(count|qty)?",
        ".*facings?",
    ),
    "stacked": ("(v|vertical)facings?|facings?(high|v|vertical)|stack(ed|height)?",),
    "store": (f"(store|shop|outlet|branch|site){_NUMBER}?", "(store|shop|outlet|branch|site)name"),
    "aisle": (f"aisle({_NUMBER}|name)?",),
    "bay": (f"bay({_NUMBER}|name)?", f"(segment|module|section|machine)({_NUMBER}|name)?"),
}
"""For each thing that a column can hold, patterns for its heading, the surest first."""
_CARRIED = ("store", "aisle", "bay", "shelf")
"""Written once for several rows, as in merged cells. A new value in one ends those after it."""
_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum)\b:?", re.IGNORECASE)
"""It is also the name of products and of stores."""
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)


class _Row(NamedTuple):
    product: str
    shelf: str
    position: str
    facings: int
    stacked: int
    origin: str


def read(file: Location, encoding: str | None, name_of: Callable[[Mention, str], str]) -> tuple[list[Bay], FileRead]:
    """`name_of` gives the product that is meant by a mention at some line."""
    sheets = [
        (table.after(found[0]), table.row(found[0]), found[1])
        for table in read_sheets(file, encoding, 2)
        if (found := _header(table))
    ]
    if not sheets:
        raise InputError(
            f"{file}, line 1: there is no header with the columns product (or gtin) and shelf. A plan has the columns "
            "product, shelf, position and facings, and optionally store and bay."
        )
    spellings: dict[tuple[str, ...], tuple[str, ...]] = {}
    bays: dict[tuple[str, ...], list[_Row]] = defaultdict(list)
    for table, header, columns in sheets:
        for cells, origin in _filled_rows(table, header, columns):
            own_bay = table.sheet if len(sheets) > 1 and "bay" not in columns else None
            place = (cells["store"], cells["aisle"], own_bay or cells["bay"])
            if row := _row(cells, origin, name_of, "position" in columns):
                bays[spellings.setdefault(tuple(map(place_key, place)), place)].append(row)

    in_bays = {place_key(store) for store, _, bay in bays if bay}
    for (store, _, bay), rows in bays.items():
        if not bay and place_key(store) in in_bays:
            raise InputError(f"{rows[0].origin}: {rows[0].product} has no bay, though other rows have. Give it one.")

    table, header, columns = sheets[0]
    read = FileRead(
        role="planogram",
        path=str(file),
        format="CSV" if table.sheet is None else "workbook",
        used={meaning: header[place] for meaning, place in columns.items()},
        unused=tuple(title for place, title in enumerate(header) if title and place not in columns.values()),
    )
    return [_bay(place, rows) for place, rows in bays.items()], read


def _header(table: Table) -> tuple[int, dict[str, int]] | None:
    """The first row that names a product's column and a shelf's, and each meaning's place in it."""
    for row, cells in enumerate(table.rows()):
        keys = [heading(cell) for cell in cells]
        columns: dict[str, int] = {}
        for meaning in ("stacked", *_HEADINGS):  # vertical facings are not the facings
            fits = (
                place
                for pattern in _HEADINGS[meaning]
                for place, key in enumerate(keys)
                if place not in columns.values() and re.fullmatch(pattern, key)
            )
            if meaning not in columns and (place := next(fits, None)) is not None:
                columns[meaning] = place
        if "shelf" in columns and columns.keys() & {"product", "gtin"}:
            if repeated := [cells[place] for place in columns.values() if keys.count(keys[place]) > 1]:
                raise InputError(f"{table.origin(row)}: two columns are named {repeated[0]}. Rename one.")
            return row, columns
    return None


def _filled_rows(table: Table, header: list[str], columns: dict[str, int]) -> Iterator[tuple[dict[str, str], str]]:
    """The rows that name a product, by meaning and with their origins. Notes, totals and repeated headers are none."""
    above, last = (
        dict.fromkeys(_CARRIED, ""),
        max((row for row, texts in enumerate(table.rows()) if any(texts)), default=0),
    )
    for row, texts in enumerate(table.rows()):
        given = {meaning: from_text(texts[place]) for meaning, place in columns.items() if texts[place]}
        if not given or texts == header:
            continue
        named = given.keys() & {"product", "gtin"}
        if not (named and given.keys() & {"shelf", "position"}) and any(map(_TOTAL.match, texts)):
            continue
        if row == last and _TOTAL.fullmatch(given.get("product", "")):  # every column of numbers may have been summed
            continue
        if len(given) == 1 and named and "position" in columns:
            continue
        for rank, meaning in enumerate(_CARRIED):
            if meaning in given and given[meaning] != above[meaning]:
                above |= dict.fromkeys(_CARRIED[rank:], "") | {meaning: given[meaning]}
        if named:
            yield dict.fromkeys(_HEADINGS, "") | given | above, table.origin(row)
        elif as_number(given.get("facings", "")) > 0 and "position" in given:
            raise InputError(f"{table.origin(row)}: the row has facings but no product. Name one, or remove the row.")


def _row(cells: dict[str, str], origin: str, name_of: Callable[[Mention, str], str], ordered: bool) -> _Row | None:
    """None for a product with no facings, as a delisted one."""
    facings, stacked = _count(cells, "facings", MOST_FACINGS, origin), _count(cells, "stacked", MOST_STACKED, origin)
    if not facings:
        return None
    for meaning in ("shelf", "position") if ordered else ("shelf",):
        if not cells[meaning]:
            raise InputError(f"{origin}: {cells['product'] or cells['gtin']} has no {meaning}. Give it one.")
    if _ROUNDED.fullmatch(code := cells["product"] or cells["gtin"]):
        raise InputError(
            f"{origin}: a spreadsheet has rounded the gtin to {code}. Format the column as text, and enter it again."
        )
    product = name_of(Mention(cells["product"], cells["gtin"]), origin)
    return _Row(product, cells["shelf"], cells["position"], facings, max(stacked, 1), origin)


def _count(cells: dict[str, str], meaning: str, most: int, origin: str) -> int:
    number = as_number(cells[meaning] or "1")
    if not (number.is_integer() and 0 <= number <= most):
        raise InputError(f"{origin}: {meaning} is '{cells[meaning]}'. Give a whole number from 0 to {most}.")
    return int(number)


def _bay(place: tuple[str, ...], rows: list[_Row]) -> Bay:
    shelves: dict[_Order, list[_Row]] = defaultdict(list)
    for row in rows:
        shelves[_order(row.shelf)].append(row)
    # Numbers and letters sort. Words, such as top and eye level, are in the order of the file.
    sortable = all(re.search(r"\d|\b\w$", own[0].shelf) for own in shelves.values())
    names = sorted(shelves) if sortable else list(shelves)
    facings: list[tuple[_Row, str]] = []
    levels, boxes = [], []
    for level, name in zip(_levels(names), names, strict=True):
        width, left = sum(row.facings for row in shelves[name]), 0
        for number, row in enumerate(_in_order(shelves[name]), 1):
            for x, tier in ((left + x, tier) for x in range(row.facings) for tier in range(row.stacked)):
                facings.append((row, row.position or str(number)))
                levels.append(level)
                boxes.append((x / width, -tier - 1, (x + 1) / width, -tier))
            left += row.facings
    store, aisle, bay = (name or None for name in place)
    return Bay(
        store,
        aisle,
        bay,
        products=[row.product for row, _ in facings],
        shelves=[row.shelf for row, _ in facings],
        positions=[position for _, position in facings],
        levels=np.array(levels),
        boxes=np.array(boxes),
        to_scale=False,
    )


_Order = tuple[tuple[float, str], ...]


@cache
def _order(label: str) -> _Order:
    """Sorts 2 before 10 and A2 before A10, and takes 1, 01 and 1.0 for the same."""
    if not np.isnan(number := as_number(label)):
        return ((number, ""),)
    parts = re.findall(r"\d+|[^\W\d_]+", label.casefold())
    return tuple((float(part), "") if part.isdecimal() else (np.inf, part) for part in parts)


def _levels(shelves: list[_Order]) -> list[int]:
    """A plan of shelves 1, 2 and 5 leaves out two. One of shelves 10, 20 and 30 leaves out none."""
    steps = np.diff([shelf[-1][0] if shelf and not shelf[-1][1] else 0 for shelf in shelves])
    return [0, *np.cumsum(np.where(np.isin(steps, (2, 3, 4)), steps, 1)).astype(int).tolist()]


def _in_order(shelf: list[_Row]) -> list[_Row]:
    """Rows without positions keep the order of the file."""
    if not shelf[0].position:
        return shelf
    by_position: dict[_Order, _Row] = {}
    for row in shelf:
        if not re.search(r"\d|^\w\w?$", row.position):
            raise InputError(f"{row.origin}: position is '{row.position}'. Give a number, from the left.")
        if (first := by_position.setdefault(_order(row.position), row)) is not row:
            raise InputError(
                f"{row.origin}: shelf {row.shelf}, position {row.position} is already taken by {first.product} "
                f"({first.origin.rpartition(', ')[2]}). Give each row its own position, or add a column bay or store."
            )
    return [by_position[position] for position in sorted(by_position)]
