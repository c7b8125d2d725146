"""Which column of a plan or a product list holds what: by its heading, or as an option such as `shelf=Level` says."""

import itertools
import math
import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from densedet.errors import InputError, some_of
from densedet.formats.columns import heading
from densedet.formats.names import folded
from densedet.formats.table import Table, as_number

Patterns = Mapping[str, Sequence[str]]
"""For each thing that a column can hold, patterns for its heading as `heading` spells it, the surest first."""

NUMBER = "(id|no|nr|num|number|code)"
_PLANNED, _ITEM = "(expected|planned)?", "(product|item|article|sku)"
NAMING: Patterns = {
    "product": (f"{_PLANNED}product", f"{_PLANNED}{_ITEM}name", "name", f"{_ITEM}?description", "item|article"),
    "gtin": tuple(f"{_PLANNED}{_ITEM}?{kind}(8|12|13|14|a|{NUMBER})?" for kind in ("gtin", "ean", "upc", "barcode")),
    "sku": (f"{_PLANNED}sku{NUMBER}?", f"{_PLANNED}{_ITEM}{NUMBER}", "code|reference|item|article"),
}
"""The columns that say which product a row is of. `sku` is the chain's own code."""
STORE = (f"(store|shop|outlet|branch|site){NUMBER}?", "(store|shop|outlet|branch|site)name")
_ROWS_SEARCHED = 100


@dataclass(frozen=True)
class Header:
    origin: str
    titles: list[str]
    places: dict[str, int]
    """Each meaning's column."""
    body: Table
    """The rows below it."""
    complete: bool
    """Whether it has the columns that its reader needs, and all that the option names."""

    @property
    def unused(self) -> list[int]:
        return [place for place, title in enumerate(self.titles) if title and place not in self.places.values()]


class Headings:
    """Those of one kind of sheet. The option's word holds, and the other columns are found by their patterns."""

    def __init__(self, patterns: Patterns, option: str | None, text: str | None) -> None:
        self._patterns, self._option = patterns, option
        self.chosen: dict[str, str] = {}
        """The heading that the option gives a meaning. It is empty for a column that the sheet lacks."""
        for pair in re.split(r",(?=\s*\w+\s*=)", text) if text else ():  # a heading may hold a comma
            meaning, equals, title = (part.strip() for part in pair.partition("="))
            if not equals or meaning.lower() not in patterns or meaning.lower() in self.chosen:
                raise InputError(
                    f"{option} {text} must be pairs such as product=HEADING, with commas between. Each of these may be "
                    f"named once: {', '.join(patterns)}."
                )
            self.chosen[meaning.lower()] = title

    def header(self, table: Table, suffices: Callable[[Collection[str]], bool]) -> Header | None:
        """The row with the most known headings, if those suffice. Failing that, the one with the most text.

        None for an empty sheet.
        """
        candidates = []
        filled = ((row, cells) for row, cells in enumerate(table.rows()) if any(cells))
        for row, cells in itertools.islice(filled, _ROWS_SEARCHED):
            places = self._places(cells)
            complete = suffices(places) and all(meaning in places for meaning, title in self.chosen.items() if title)
            texts = sum(math.isnan(as_number(cell)) for cell in cells if cell)
            candidates.append(((len(places) * complete, texts * (not complete)), row, cells, places, complete))
        if not candidates:
            return None
        _, row, cells, places, complete = max(candidates, key=lambda candidate: candidate[0])
        header = Header(table.origin(row), cells, places, table.after(row), complete)
        for meaning, place in places.items() if complete else ():
            spelling = folded if meaning in self.chosen else heading
            if any(spelling(cells[other]) == spelling(cells[place]) for other in header.unused):
                other_way = f", or give the whole heading with {self._option} {meaning}=HEADING" * bool(self._option)
                raise InputError(f"{header.origin}: two columns are named {cells[place]}. Rename one{other_way}.")
        return header

    def question(self, header: Header, fault: str, likeliest: Mapping[str, int | None]) -> InputError:
        """A refusal that ends with the option, filled in. None stands for a column that the sheet seems to lack."""
        if absent := [title for meaning, title in self.chosen.items() if title and meaning not in header.places]:
            fault = f"{self._option} names {some_of(absent)}, and there is no such column"
        places = {meaning: None for meaning, title in self.chosen.items() if not title} | dict(likeliest)
        pairs = [f"{meaning}={'' if place is None else header.titles[place]}" for meaning, place in places.items()]
        return InputError(
            f"{header.origin}: {fault}. The columns are {some_of([*filter(None, header.titles)], 30)}. Say which is "
            "which, with nothing after = for one that is not there. Check these, the likeliest: "
            f"{self._option} {shlex.quote(' '.join(','.join(pairs).split()))}"
        )

    def _places(self, cells: list[str]) -> dict[str, int]:
        titles = [folded(cell) for cell in cells]
        named = {meaning: folded(title) for meaning, title in self.chosen.items() if title}
        places = {meaning: titles.index(title) for meaning, title in named.items() if title in titles}
        keys = {place: heading(cell) for place, cell in enumerate(cells) if cell and place not in places.values()}
        for meaning, patterns in self._patterns.items():
            fits = (place for pattern in patterns for place, key in keys.items() if re.fullmatch(pattern, key))
            if meaning not in self.chosen and (place := next(fits, None)) is not None:
                places[meaning] = place
                del keys[place]
        return places
