"""A plan's columns. Those with usual headings are taken. For the rest their cells are weighed, but only to ask."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from densedet.boxes import Floats
from densedet.errors import InputError, some_of
from densedet.formats.columns import heading
from densedet.formats.retail.headings import NAMING, NUMBER, STORE, Header, Headings
from densedet.formats.retail.product_names import ProductNames
from densedet.formats.table import as_number, read_sheets
from densedet.storage.location import Location

_LEVEL = f"(level|row|tray){NUMBER}?"
HEADINGS = {
    **NAMING,
    "shelf": (f"shelf({NUMBER}|level|row|name|fromtop|frombottom)?", f"{_LEVEL}|fixture{NUMBER}?"),
    "position": (
        f"pos(ition)?({NUMBER}|order|onshelf|fromleft)?|shelfposition",
        f"(slot|order|seq(uence)?|column|location){NUMBER}?",
    ),
    "stacked": ("(v|vertical)facings?|facings?(high|v|vertical)|stack(ed|height)?",),  # before they are the facings
    "facings": (
        "(h|horizontal)facings?|facings?(wide|h|horizontal)",
        "(no|num|number|planned)?(of)?fac(ing|e)s?(count|qty)?",
        "(?!dfac|deep|depth|total|min|max).*facings?",
    ),
    "store": STORE,
    "aisle": (f"aisle({NUMBER}|name)?",),
    "bay": (f"bay({NUMBER}|name)?", f"(segment|module|section|machine|rack)({NUMBER}|name)?"),
}
_ROWS_WEIGHED = 5000


def plan_headers(file: Location, encoding: str | None, columns: str | None, names: ProductNames) -> list[Header]:
    """That of each sheet that holds a plan. `columns` is the option that names them."""
    headings = Headings(HEADINGS, "--planogram-columns", columns)
    found = (headings.header(table, _suffices) for table in read_sheets(file, encoding, 2))
    if not (headers := [header for header in found if header]):
        raise InputError(f"{file} has no header, nor any row. A plan has product, shelf, position and facings.")
    if not any(header.complete for header in headers):
        header = max(headers, key=lambda header: len(header.body))
        fault = "there is no header with the columns product (or gtin or sku) and shelf"
        raise headings.question(header, fault, _Cells(header, headings.chosen, names).likeliest())
    settled = []
    for header in (header for header in headers if header.complete):
        cells = _Cells(header, headings.chosen, names)
        if doubt := cells.doubt():
            raise headings.question(header, doubt, cells.likeliest())
        settled.append(replace(header, places=cells.places))
    return settled


def _suffices(meanings: Collection[str]) -> bool:
    return "shelf" in meanings and any(meaning in meanings for meaning in NAMING)


class _Cells:
    """A sheet's first rows, by column, and the columns' meanings so far."""

    def __init__(self, header: Header, chosen: Collection[str], names: ProductNames) -> None:
        self._titles, self._chosen, self._names = header.titles, chosen, names
        rows = (row for row in header.body.rows() if sum(map(bool, row)) > 1 and row != header.titles)
        self._columns = list(zip(*itertools.islice(rows, _ROWS_WEIGHED), strict=True))
        self._free = header.unused if self._columns else []
        self.places = dict(header.places)
        self._level = self._level_in_shelf()
        if self._level is not None and self._repeats() and not self._repeats(self._level):
            self._take_shelf_as_bay()  # read any other way, positions would be taken twice

    def doubt(self) -> str | None:
        """Why the plan would not be read as it is meant, if an unused column may hold what it lacks."""
        if self._level is not None:
            return f"the shelf may be under {self._titles[self.places['shelf']]} or {self._titles[self._level]}"
        for meaning, fits in (("facings", self._may_count), ("position", self._may_order)):
            if self._lacks(meaning) and (titles := [self._titles[place] for place in self._free if fits(place)]):
                return f"no column is named {meaning}, and there are numbers under {some_of(titles)}"
        if self._products_elsewhere():
            return "the catalogue has none of the plan's products, but it has those of an unused column"
        return None

    def likeliest(self) -> dict[str, int | None]:
        self._take_shelf_as_bay()
        if self._products_elsewhere():
            meaning = "sku" if "product" in self.places else "product"
            self.places[meaning] = place = max(self._free, key=self._known)
            self._free.remove(place)
        elif not self.places.keys() & NAMING.keys():
            self._take("product", lambda place: len(set(self._columns[place])))
        self._take("shelf", lambda place: self._hint(place, "shelf|level|row|tier") or self._like_shelves(place))
        self._take("position", self._like_positions)
        if self._repeats():
            self._take("bay", lambda place: (not self._repeats(place)) / len(set(self._columns[place])))
        self._take("facings", self._like_facings)
        naming = [] if self.places.keys() & NAMING.keys() else ["product"]
        return dict.fromkeys([*naming, "shelf", "position", "facings"]) | self.places

    def _level_in_shelf(self) -> int | None:
        """An unused column such as `row`, if each `shelf` holds several of those, and so may be a whole unit."""
        level = next((place for place in self._free if re.fullmatch(_LEVEL, heading(self._titles[place]))), None)
        if level is None or "shelf" in self._chosen or "shelf" not in self.places or not self._lacks("bay"):
            return None
        units, rows = self._columns[self.places["shelf"]], self._columns[level]
        return level if _runs(units) < _runs(rows) < len(rows) and len(set(units)) < len(set(rows)) else None

    def _take_shelf_as_bay(self) -> None:
        if self._level is not None:
            self.places |= {"bay": self.places["shelf"], "shelf": self._level}
            self._free.remove(self._level)
            self._level = None

    def _lacks(self, meaning: str) -> bool:
        return meaning not in self.places and meaning not in self._chosen

    def _take(self, meaning: str, fitness: Callable[[int], float]) -> None:
        if meaning not in self.places and self._free and fitness(place := max(self._free, key=fitness)) > 0:
            self.places[meaning] = place
            self._free.remove(place)

    def _hint(self, place: int, words: str) -> float:
        """More than cells can earn, if the heading has one of these words."""
        return 1e9 * bool(re.search(words, heading(self._titles[place])))

    def _known(self, place: int) -> int:
        return sum(self._names.knows(cell) for cell in set(self._columns[place]) if cell)

    def _products_elsewhere(self) -> bool:
        named = (self._known(self.places[meaning]) for meaning in NAMING if meaning in self.places)
        return bool(self._free) and not any(named) and any(map(self._known, self._free))

    def _numbers(self, place: int) -> Floats:
        """Its numbers, or none unless most of its filled cells are such."""
        numbers = np.array([as_number(cell) for cell in self._columns[place] if cell], float)
        finite: Floats = numbers[np.isfinite(numbers)]
        return finite if 2 * len(finite) > len(numbers) else finite[:0]

    def _may_count(self, place: int) -> bool:
        """Whether it could give facings other than 1."""
        numbers = self._numbers(place)
        return bool((numbers != 1).any() and np.mean((numbers % 1 == 0) & (numbers >= 0) & (numbers <= 200)) > 0.8)

    def _may_order(self, place: int) -> bool:
        return len(np.unique(self._numbers(place))) > 1

    def _by_shelf(self, place: int, *also: int) -> list[list[str]]:
        """Its filled cells for each shelf, told apart by the columns known so far and `also` by these."""
        outer = [self.places[meaning] for meaning in ("store", "aisle", "bay", "shelf") if meaning in self.places]
        keys = [_carried(self._columns[each]) for each in (*outer, *also)]
        shelves = defaultdict(list)
        for cell, *key in zip(self._columns[place], *keys, strict=True):
            if cell:
                shelves[tuple(key)].append(cell)
        return list(shelves.values())

    def _repeats(self, *also: int) -> bool:
        """Whether a shelf has some position twice."""
        if not (self._columns and self.places.keys() >= {"shelf", "position"}):
            return False
        return any(len(set(own)) < len(own) for own in self._by_shelf(self.places["position"], *also))

    def _like_shelves(self, place: int) -> float:
        """Shelves stay the same for some rows, and then go on by one."""
        ranks: dict[str, int] = {}
        cells = _carried(self._columns[place])
        values = [int(cell) if re.fullmatch(r"\d\d?", cell) else ranks.setdefault(cell, len(ranks)) for cell in cells]
        steps = np.diff(values)
        same, onward = np.sum(steps == 0), max(np.sum(steps == 1), np.sum(steps == -1))
        return float(same * onward / (1 + len(steps) - same - onward) / (1 + max(map(len, ranks), default=0)))

    def _like_positions(self, place: int) -> float:
        """Positions rise along a shelf, or count its rows in any order. The likeliest start anew on each."""
        if not self._may_order(place):
            return 0
        shelves = [np.array([as_number(cell) for cell in own]) for own in self._by_shelf(place)]
        rising = np.concatenate([np.diff(own) > 0 for own in shelves])
        counting = np.concatenate([np.diff(np.sort(own)) == 1 for own in shelves])
        if max(rising.sum(), counting.sum()) <= 0.6 * len(rising):
            return self._hint(place, "^x|pos|order|seq|left")
        return float(1 + counting.mean() + np.mean([own.min() <= 1 for own in shelves]))

    def _like_facings(self, place: int) -> float:
        """Facings are small, and go up and down."""
        if not self._may_count(place):
            return 0
        numbers = self._numbers(place)
        return self._hint(place, "fac|wide") or float((1 + np.sum(np.diff(numbers) < 0)) / (1 + np.median(numbers)))


def _carried(cells: Sequence[str]) -> Iterator[str]:
    """With each empty cell as the one above it."""
    return itertools.accumulate(cells, lambda above, cell: cell or above)


def _runs(cells: Sequence[str]) -> int:
    return sum(1 for _ in itertools.groupby(filter(None, cells)))
