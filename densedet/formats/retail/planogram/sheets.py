"""A planogram as a spreadsheet: a row for each product's place, with its shelf, position and number of facings."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from densedet.errors import InputError
from densedet.formats.csv_writing import from_text
from densedet.formats.names import place_key
from densedet.formats.parse_report import FileRead
from densedet.formats.retail.headings import NAMING, Header
from densedet.formats.retail.planogram.bay import Bay
from densedet.formats.retail.planogram.limits import FacingCount, as_count
from densedet.formats.retail.planogram.sheet_columns import HEADINGS, plan_headers
from densedet.formats.retail.product_codes import as_code, bare_code
from densedet.formats.retail.product_names import Mention, ProductNames
from densedet.formats.table import as_number
from densedet.storage.location import Location

_CARRIED = ("store", "aisle", "bay", "shelf")
"""Written once for several rows, as in merged cells. A new value in one ends those after it."""
_NO_VALUE = re.compile(r"|[-?]|n/a|nan|null|none|-?inf(inity)?|#[a-z/0]+[!?]|#n/a", re.IGNORECASE)
"""Nothing, or what a spreadsheet or a database writes for it."""
_TOTAL = re.compile(r"^((grand |sub-? ?)?totals?|sum)\b|\b(sub-?)?total:?$", re.IGNORECASE)
"""It is also part of the names of products, brands and stores."""
_WHOLE = r"(shelf|row|bay|aisle|store|facings|items|products)( \S+)?"
_SUM = re.compile(rf"({_WHOLE} )?((grand |sub-? ?)?totals?|sum)( (for |of )?{_WHOLE})? ?:?", re.IGNORECASE)
"""A sum's label, with nothing that a product's name would have."""


class _Row(NamedTuple):
    product: str
    shelf: str
    position: str
    facings: int
    stacked: int
    origin: str


def read(file: Location, encoding: str | None, names: ProductNames, columns: str | None) -> tuple[list[Bay], FileRead]:
    """`columns` is the option that names them."""
    headers, count = plan_headers(file, encoding, columns, names), FacingCount()
    spellings: dict[tuple[str, ...], tuple[str, ...]] = {}
    bays: dict[tuple[str, ...], list[_Row]] = defaultdict(list)
    for header in headers:
        own_bay = header.body.sheet if len(headers) > 1 and "bay" not in header.places else None
        for cells, origin in _filled_rows(header, names):
            place = (cells["store"], cells["aisle"], own_bay or cells["bay"])
            if row := _row(cells, origin, names, "position" in header.places):
                key = tuple(map(place_key, place))
                count.add(row.facings * row.stacked, origin, key[0], key, _order(row.shelf))
                bays[spellings.setdefault(key, place)].append(row)

    in_bays = {place_key(store) for store, _, bay in bays if bay}
    for (store, _, bay), rows in bays.items():
        if not bay and place_key(store) in in_bays:
            raise InputError(f"{rows[0].origin}: {rows[0].product} has no bay, though other rows have. Give it one.")

    header = headers[0]
    read = FileRead(
        role="planogram",
        path=str(file),
        format="CSV" if header.body.sheet is None else "workbook",
        used={meaning: header.titles[place] for meaning, place in header.places.items()},
        unused=tuple(header.titles[place] for place in header.unused),
    )
    return [_bay(place, rows) for place, rows in bays.items()], read


def _filled_rows(header: Header, names: ProductNames) -> Iterator[tuple[dict[str, str], str]]:
    """The rows that name a product, by meaning and with their origins. Notes, totals and repeated headers are none."""
    above, ordered = dict.fromkeys(_CARRIED, ""), "position" in header.places
    on_shelf = in_all = 0.0
    for row, texts in enumerate(header.body.rows()):
        given = {meaning: from_text(texts[place]) for meaning, place in header.places.items() if texts[place]}
        if not given or texts == header.titles:
            continue
        named, origin = given.keys() & NAMING.keys(), header.body.origin(row)
        if any(map(_TOTAL.search, texts)) and _is_sum(given, origin, names, ordered, (on_shelf, in_all)):
            continue
        if len(given) == 1 and named and ordered:
            continue
        for rank, meaning in enumerate(_CARRIED):
            if meaning in given and given[meaning] != above[meaning]:
                above |= dict.fromkeys(_CARRIED[rank:], "") | {meaning: given[meaning]}
                on_shelf = 0
        if named:
            facings = as_number(given.get("facings", "1"))
            on_shelf, in_all = on_shelf + facings, in_all + facings
            yield dict.fromkeys(HEADINGS, "") | given | above, origin
        elif as_number(given.get("facings", "")) > 0 and "position" in given:
            raise InputError(f"{origin}: the row has facings but no product. Name one, or remove the row.")


def _is_sum(given: dict[str, str], origin: str, names: ProductNames, ordered: bool, sums: tuple[float, float]) -> bool:
    """Whether a row with the word Total in some cell adds up others.

    `ordered` is whether the sheet has positions. `sums` are the facings so far, on the row's shelf and in all.
    """
    mention = [given[meaning] for meaning in NAMING if meaning in given]
    known = any(map(names.knows, mention))
    if not mention:  # unless it only opens the rows of a store or bay
        return "facings" in given or "shelf" in given
    if _SUM.fullmatch(given.get("shelf", "")):
        return True
    labels = [text for text in mention if _TOTAL.search(text)]
    if not labels:  # a pivot table counts the products in their own column
        return not known and not given.keys() & {"shelf", "position"} and all(len(text) < 4 for text in mention)
    if len(labels) < len(mention) and (known or "shelf" in given or "position" in given):
        return False
    bare = any(map(_SUM.fullmatch, labels))
    if bare and not known and (labels[0].casefold() != "total" or as_number(given.get("facings", "")) in sums):
        return True
    if ordered:
        return "position" not in given and (bare or not (known or "shelf" in given))
    if "shelf" in given or (known and not bare):
        return False
    if bare and not known:
        return True
    raise InputError(f"{origin}: {labels[0]} may be a product or a sum. Give it its shelf, or remove the row.")


def _row(cells: dict[str, str], origin: str, names: ProductNames, ordered: bool) -> _Row | None:
    """None for a product with no facings, as a delisted one."""
    facings, stacked = (as_count(cells[meaning], meaning, origin) for meaning in ("facings", "stacked"))
    if not facings:
        return None
    texts = [cells[meaning] for meaning in NAMING]
    first = next(filter(None, texts))
    for meaning in ("shelf", "position") if ordered else ("shelf",):
        if _NO_VALUE.fullmatch(cells[meaning]):
            raise InputError(f"{origin}: {first} has no {meaning}. Give it one.")
    as_code(first, origin)  # a rounded code matters only where nothing else names the product
    product = names.name_of(Mention(*map(bare_code, texts)), origin)
    return _Row(product, cells["shelf"], cells["position"], facings, max(stacked, 1), origin)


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
                f"({first.origin.rpartition(', ')[2]}). Give each row its own position, or add a column bay or store. "
                "If it has another heading, give --planogram-columns bay=HEADING."
            )
    return [by_position[position] for position in sorted(by_position)]
