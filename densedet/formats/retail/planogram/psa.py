"""Blue Yonder's (JDA's) Space Planning file: a record on each line, with its kind first and y growing upward."""

import csv
import itertools
import math
import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from densedet.errors import InputError
from densedet.formats.parse_report import FileRead
from densedet.formats.retail.planogram.bay import Bay, ScaledFacing, scaled_bay
from densedet.formats.retail.planogram.limits import FacingCount, as_count
from densedet.formats.retail.product_codes import as_code
from densedet.formats.retail.product_names import Mention, ProductNames
from densedet.formats.table import as_number
from densedet.formats.text import read_text
from densedet.storage.location import Location

_FIELDS = {
    "Product": {"upc": 1, "id": 2, "name": 3, "width": 5, "height": 6},
    "Planogram": {"name": 1},
    "Segment": {"width": 4},
    "Fixture": {"type": 1, "name": 2, "x": 4, "width": 5, "y": 6},
    "Position": {"upc": 1, "id": 2, "x": 4, "width": 5, "y": 6, "height": 7, "facings": 14, "stacked": 15},
}
"""Those that are read, of up to 300. A position's width and height are of all its facings together."""
_HANGERS, _BARE = set("456789"), {"10", "11"}
"""Types of fixture: rods, bars and pegboards; obstructions and signs. On the others, products stand."""


class _Record(NamedTuple):
    kind: str
    fields: dict[str, str]
    origin: str

    def number(self, field: str, default: str = "") -> float:
        if not math.isfinite(number := as_number(self.fields[field] or default)):
            raise InputError(f"{self.origin}: the {self.kind}'s {field} is '{self.fields[field]}'. Give a number.")
        return number


class _Shelf(NamedTuple):
    y: float
    name: str
    left: float = -math.inf
    right: float = math.inf


class _Stack(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    """Of one facing."""
    stacked: int
    product: str
    record: _Record
    hangs: bool


def read(file: Location, encoding: str | None, names: ProductNames) -> tuple[list[Bay], FileRead]:
    """Each segment of each planogram is a bay."""
    products: dict[tuple[str, str], _Record] = {}
    planograms: list[list[_Record]] = []
    count = FacingCount()
    for record in _records(file, encoding):
        if record.kind == "Product":
            products |= dict.fromkeys(_keys(record), record)
        elif record.kind == "Planogram":
            planograms.append([record])
        elif planograms:
            planograms[-1].append(record)
        if record.kind == "Position":
            count.add(math.prod(_counts(record)), record.origin, "")
    if not planograms:
        raise InputError(f"{file} has no Planogram record. Save it again from Blue Yonder's Space Planning, as .psa.")

    bays, count = [], FacingCount()
    titles = Counter(records[0].fields["name"] for records in planograms)
    for number, records in enumerate(planograms, 1):
        if not (title := records[0].fields["name"]) or titles[title] > 1:
            title = f"{title} {number}".strip()
        ends = list(itertools.accumulate(each.number("width", "0") for each in records if each.kind == "Segment"))[:-1]
        segments = defaultdict(list)
        for position in _stacks(records, products, names):
            segments[bisect(ends, position.x + position.width / 2) + 1].append(position)
        shelves = _shelves(records)
        for segment, positions in sorted(segments.items()):
            rows = _rows(positions, shelves)
            for level, (_, row) in enumerate(rows):
                for position in row:
                    count.add(position.stacked, position.record.origin, "", (number, segment), level)
            aisle, name = (title, str(segment)) if ends else (None, title)
            bays.append(scaled_bay(aisle, name, list(_facings(rows))))
    return bays, FileRead(role="planogram", path=str(file), format="Blue Yonder's PSA")


def _records(file: Location, encoding: str | None) -> Iterator[_Record]:
    declared = re.search(rb"; *Codepage=(874|93[26]|949|950|125[0-8])", file.read_bytes()[:200])
    for line, text in enumerate(read_text(file, encoding or (declared and f"cp{int(declared[1])}")).split("\n"), 1):
        if places := _FIELDS.get(kind := text.partition(",")[0].strip('" ')):
            origin = f"{file}, line {line}"
            try:
                cells = next(csv.reader([text], escapechar="\\"))
                yield _Record(kind, {field: cells[place].strip() for field, place in places.items()}, origin)
            except (csv.Error, IndexError):
                raise InputError(f"{origin}: the {kind} record is cut short. Export the file again.") from None


def _keys(record: _Record) -> list[tuple[str, str]]:
    """A project tells its products apart by UPC, by ID or by both."""
    upc, own_id = record.fields["upc"], record.fields["id"]
    return [key for key in ((upc, own_id), (upc, ""), ("", own_id)) if any(key)]


def _counts(position: _Record) -> tuple[int, int]:
    """Its facings side by side, and on top of one another."""
    facings, stacked = (as_count(position.fields[field], field, position.origin) for field in ("facings", "stacked"))
    return facings, max(stacked, 1)


def _stacks(records: list[_Record], products: dict[tuple[str, str], _Record], names: ProductNames) -> Iterator[_Stack]:
    """A planogram's positions, cut to one facing's width, since one may reach from a segment into the next."""
    hangs = False
    for record in records:
        if record.kind == "Fixture":
            hangs = record.fields["type"] in _HANGERS
        if record.kind != "Position" or not _counts(record)[0]:
            continue
        if not (product := next((products[key] for key in _keys(record) if key in products), None)):
            raise InputError(f"{record.origin}: no Product record has this position's UPC or ID. Add one.")
        codes = (as_code(product.fields[field], product.origin) for field in ("upc", "id"))
        name, (facings, stacked) = (
            names.name_of(Mention(product.fields["name"], *codes), product.origin),
            _counts(record),
        )
        width = record.number("width", "0") / facings or product.number("width")
        height = record.number("height", "0") / stacked or product.number("height")
        if min(width, height) <= 0:
            raise InputError(f"{record.origin}: {name} has no size. Give it a width and a height.")
        x, y = record.number("x"), record.number("y")
        yield from (_Stack(x + at * width, y, width, height, stacked, name, record, hangs) for at in range(facings))


def _shelves(records: list[_Record]) -> list[_Shelf]:
    """From the top down."""
    fixtures = [each for each in records if each.kind == "Fixture" and each.fields["type"] not in _HANGERS | _BARE]
    shelves = [
        _Shelf(each.number("y"), each.fields["name"], each.number("x"), each.number("x") + each.number("width"))
        for each in fixtures
    ]
    return sorted(shelves, reverse=True)


def _rows(positions: list[_Stack], shelves: list[_Shelf]) -> list[tuple[str, list[_Stack]]]:
    """A segment's shelves and rows of pegs from the top down, each with its name and what it holds from the left.

    What stands is on the highest shelf under it, since not every program writes a position after its own fixture.
    """
    rows: dict[float, list[_Stack]] = defaultdict(list)
    titles: dict[float, str] = {}
    pegs = None
    for position in sorted(positions, key=lambda each: -each.y - each.height / 2):
        x, y = position.x + position.width / 2, position.y + position.height / 2
        under = (shelf for shelf in shelves if shelf.y < y and shelf.left <= x <= shelf.right)
        if position.hangs or not (shelf := next(under, None)):
            shelf = pegs = pegs if pegs and pegs.y < y else _Shelf(position.y, "")
        rows[shelf.y].append(position)
        titles.setdefault(shelf.y, shelf.name)
    named = len(set(titles.values()) - {""}) == len(rows)
    return [
        (titles[y] if named else str(number), sorted(rows[y], key=lambda each: (each.x, each.y)))
        for number, y in enumerate(sorted(rows, reverse=True), 1)
    ]


def _facings(rows: list[tuple[str, list[_Stack]]]) -> Iterator[ScaledFacing]:
    for level, (shelf, row) in enumerate(rows):
        numbers: dict[str, int] = {}
        for x, y, width, height, stacked, product, record, _ in row:
            number = numbers.setdefault(record.origin, len(numbers) + 1)
            for floor in (y + tier * height for tier in range(stacked)):
                yield ScaledFacing((x, -floor - height, x + width, -floor), product, str(number), shelf, level)
