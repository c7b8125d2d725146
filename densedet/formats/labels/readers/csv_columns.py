"""Which column of a CSV file of boxes holds what: by the user's option, by the header, or by what the cells can be."""

import itertools
import math
import re
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from densedet.boxes import Floats
from densedet.errors import InputError
from densedet.formats.columns import CORNERS, HEADINGS, LAYOUTS, MEANINGS, SKIP, heading, layout_of, parse_columns
from densedet.formats.labels.box_file import Source
from densedet.formats.table import Table, as_number
from densedet.storage.folders import is_photo

_CLASS_LIKE = re.compile("name|gtin|ean|upc|objectclass|object|type|tag|(sku|product|brand|item)(name|id|code)?")
"""Headings that mean the class where no column is called so."""
_FOLDER_LIKE = ("store", "storeid", "storename", "visit", "visitid", "split", "subset", "set", "dataset", "video")
"""Headings of what may tell apart two photos of one name."""
_ROW_NUMBERS = ("", "id", "index", "unnamed0")


@dataclass(frozen=True)
class Columns:
    places: dict[str, int]
    """By meaning."""
    titles: list[str]
    """What to call each column."""
    body: Table
    """The rows below the header."""
    assumed: bool = False
    """Neither the file nor the user named the columns."""

    @property
    def order(self) -> list[str]:
        return sorted(self.places, key=self.places.__getitem__)

    def unused(self) -> list[int]:
        others = (place for place in range(len(self.titles)) if place not in self.places.values())
        return [place for place in others if any(self.body.texts(place)[0])]


def find_columns(table: Table, source: Source) -> Columns:
    if len(table) and table.row(0) == [str(place) for place in range(len(table.columns))]:
        table = table.after(0)  # pandas numbers the columns that have no names
    row = _header_row(table)
    header, body = ([""] * len(table.columns), table) if row is None else (table.row(row), table.after(row))
    if row is None and not source.columns:
        return Columns(_by_content(table, source), _titles(header), body, assumed=True)
    return named_columns(header, body, source, "" if row is None else table.origin(row))


def named_columns(header: list[str], body: Table, source: Source, origin: str) -> Columns:
    """By the user's option, or else by the header, which stands at `origin`."""
    if not source.columns:
        return Columns(_Header(header, body, source, origin).understood(), _titles(header), body)
    places = parse_columns(source.columns, option := source.option("columns"))
    if not places.keys() & {"image", "image_id"} or (header and max(places.values()) >= len(header)):
        raise InputError(f"{option} must name an image column, and fit the {len(header)} of {body.file}.")
    return Columns(places, _titles(header), body)


def _titles(header: list[str]) -> list[str]:
    return [title or f"column {place + 1}" for place, title in enumerate(header)]


def _header_row(table: Table) -> int | None:
    """The first row that names a box's columns, or else the last wide row of words above the boxes."""
    header = None
    for row, cells in enumerate(table.rows()):
        if sum(map(_is_number, cells)) >= 4 or is_photo(cells[0]):
            break
        if sum(map(bool, cells)) >= 5:
            header = row
            if layout_of(_by_heading([heading(cell) for cell in cells])):
                break
    return header


def _by_heading(keys: list[str]) -> dict[str, int]:
    surest = {name: [key for key in spellings.split() if key in keys] for name, spellings in HEADINGS.items()}
    return {name: keys.index(spellings[0]) for name, spellings in surest.items() if spellings}


class _Header:
    """Works out what the columns below a header hold. Each refusal shows the options that would settle it."""

    def __init__(self, titles: list[str], body: Table, source: Source, origin: str) -> None:
        self._titles, self._body, self._source, self._origin = titles, body, source, origin
        self._keys = [heading(title) for title in titles]
        self._places = _by_heading(self._keys)

    def understood(self) -> dict[str, int]:
        self._find_box()
        for name, place in self._places.items():
            if self._keys.count(self._keys[place]) > 1:
                self._refuse(
                    f"two columns are named {self._titles[place]}. Choose one, as in {self._option({place: name})}"
                )
        self._find_class()
        self._tell_photos_apart()
        if self._source.scored and "score" not in self._places:
            self._refuse_unknown_score()
        return self._places

    def _find_box(self) -> None:
        places, keys = self._places, self._keys
        if "name" in keys and not places.keys() & {"image", "image_id"}:
            places["image"] = keys.index("name")
        if (layout := layout_of(places)) is None and {"x", "y"} <= set(keys) and "width" in places:
            x, y = keys.index("x"), keys.index("y")
            corner, centre = self._option({x: "x1", y: "y1"}), self._option({x: "cx", y: "cy"})
            self._refuse(f"x and y may be a box's top left corner ({corner}) or its centre ({centre})")
        if layout is None or not places.keys() & {"image", "image_id"}:
            self._refuse(
                f"the header '{','.join(self._titles)}' is not understood. Name the columns image_name, x1, y1, x2, "
                f"y2, class and score, or say what they hold with {self._source.option('columns')}"
            )
        others = {MEANINGS.get(keys[place]): place for place in self._free()}
        if layout != CORNERS and {"width", "height"} <= others.keys() and "image_width" not in places:
            # Of two sizes, as in width,height,x1,y1,w,h, the larger is the photo's.
            sizes = [(places["width"], places["height"]), (others["width"], others["height"])]
            box, photo = sorted(sizes, key=lambda size: np.nansum(self._body.numbers(size)))
            places.update(zip(("width", "height", "image_width", "image_height"), box + photo, strict=True))
        spare = {name: places.pop(name) for name in {*itertools.chain(*LAYOUTS)} - {*layout} if name in places}
        if {"width", "height"} <= spare.keys() and "image_width" not in places:
            # Beside four corners, these are the photo's size, as in Roboflow's CSV, unless they repeat the box's.
            wanted = [*(places[name] for name in CORNERS), spare["width"], spare["height"]]
            x1, y1, x2, y2, width, height = self._body.numbers(wanted).T
            if (np.abs(x2 - x1 - width) > 1.01).any() or (np.abs(y2 - y1 - height) > 1.01).any():
                places |= {"image_width": spare["width"], "image_height": spare["height"]}

    def _tell_photos_apart(self) -> None:
        """Rows with one name are one photo's, unless a column such as a path or a store gives that name two values."""
        if (image := self._places.get("image")) is None or self._places.keys() & {"folder", "image_id"}:
            return
        for place in self._free():
            if self._keys[place] in _FOLDER_LIKE or MEANINGS.get(self._keys[place]) == "image":
                (cells, codes), (_, names) = self._body.texts(place), self._body.texts(self._places["image"])
                if len(np.unique(names * len(cells) + codes)) == len(np.unique(names)):
                    continue
                if any(map(is_photo, cells)):
                    self._places["image"] = place
                else:
                    self._refuse(
                        f"one {self._titles[image]} has several values of {self._titles[place]}. If these are "
                        f"different photos, pass {self._option({place: 'folder'})}. If not, pass {self._option({})}"
                    )

    def _find_class(self) -> None:
        places = self._places
        if not places.keys() & {"class", "class_id"}:
            candidates = [place for place in self._free() if _CLASS_LIKE.fullmatch(self._keys[place])]
            if len(candidates) > 1:
                ways = (f"{self._titles[place]} ({self._option({place: 'class'})})" for place in candidates)
                self._refuse(f"the class may be {' or '.join(ways)}")
            places.update(zip(["class"], candidates, strict=False))
        elif "class" not in places or self._is_numeric(places["class"]):  # a name outranks a number
            for place in self._free():
                key = self._keys[place]
                if (key == "name" or MEANINGS.get(key) == "class") and not self._is_numeric(place):
                    places["class"] = place
                    return

    def _refuse_unknown_score(self) -> None:
        for place in self._free():
            if self._keys[place] not in (*MEANINGS, *_ROW_NUMBERS) and self._is_numeric(place):
                self._refuse(
                    f"no column is named score or confidence. If {self._titles[place]} is the score, pass "
                    f"{self._option({place: 'score'})}. If none is, pass {self._option({})}"
                )

    def _free(self) -> list[int]:
        return [place for place in range(len(self._keys)) if place not in self._places.values()]

    def _is_numeric(self, place: int) -> bool:
        cells = [cell for cell in self._body.texts(place)[0] if cell and cell != self._titles[place]]
        return bool(cells) and all(map(_is_number, cells))

    def _option(self, added: dict[int, str]) -> str:
        """The option that reads the file as far as it is understood, with some more meanings."""
        names = {place: name for name, place in self._places.items()} | added
        return f"{self._source.option('columns')} {','.join(names.get(p, SKIP) for p in range(len(self._keys)))}"

    def _refuse(self, fault: str) -> NoReturn:
        raise InputError(f"{self._origin}: {fault}.")


def _by_content(table: Table, source: Source) -> dict[str, int]:
    """Without a header, the photo and four corners come first, and what follows must tell by its cells."""
    orders = _plausible_orders(table, source)
    if len(orders) > 1:
        ways = " or ".join(f"{source.option('columns')} {order}" for order in orders)
        raise InputError(f"{table.file} has no header, and can be read in two ways. Add a header, or pass {ways}.")
    return parse_columns(orders[0], source.option("columns"))


def _plausible_orders(table: Table, source: Source) -> list[str]:
    """A score differs from a class by being a fraction."""
    box, width = ",".join(CORNERS), len(table.columns)
    while width > 5 and not any(table.texts(width - 1)[0]):
        width -= 1
    if width <= 5:
        return [f"image,{box}"]

    boxed = np.isfinite(table.numbers([4])[:, 0])
    sixth = table.numbers([5])[boxed, 0]
    if len(sixth) and np.isfinite(sixth).all():  # the corners may start one column later
        second, third, fourth, fifth = table.numbers(range(1, 5))[boxed].T
        few = _is_fractional(second) or len(np.unique(second)) < len(np.unique(sixth)) / 2
        if (fifth > third).all() and (sixth > fourth).all() and few:
            return [f"image,{box},class", f"image,{'score' if _is_fractional(second) else 'class'},{box}"]
    if width == 6:
        return [f"image,{box},{'score' if source.scored and (sixth % 1 > 0).any() else 'class'}"]
    seventh = table.numbers([6])[boxed, 0]
    if source.scored and (sixth % 1 > 0).any() and not _is_fractional(seventh):  # whatever its range, it is no class
        return [f"image,{box},score,class"]
    if width == 7 or _can_be_score(seventh):  # no photo's size follows
        last = _can_be_score(seventh) and (_is_fractional(seventh) or not _is_fractional(sixth))
        first = _can_be_score(sixth) and (_is_fractional(sixth) or not last)
        return [f"image,{box},class,score"] * (last or not first) + [f"image,{box},score,class"] * first
    labels = f"image,{box},class,image_width,image_height"
    if not source.scored or width == 8:
        return [labels]
    return [labels] * (not _is_fractional(table.numbers([8])[boxed, 0])) + [f"{labels},score"]


def _is_number(cell: str) -> bool:
    return not math.isnan(as_number(cell))


def _can_be_score(values: Floats) -> bool:
    return bool(((values >= 0) & (values <= 1)).all() and (values > 0).any())


def _is_fractional(values: Floats) -> bool:
    return _can_be_score(values) and bool((values % 1 > 0).any())
