"""Which column of a CSV file of boxes holds what: by the user's option, by the header, or by what the cells can be."""

from dataclasses import dataclass

import numpy as np

from densedet.boxes import Floats
from densedet.errors import InputError, some_of
from densedet.formats.box_file import Source
from densedet.formats.columns import CORNERS, HEADINGS, MEANINGS, SKIP, heading, layout_of, parse_columns
from densedet.formats.table import Table, as_number
from densedet.storage.folders import is_photo

_CLASS_LIKE = ("name", "sku", "product", "productname", "brand", "object", "objectclass", "type", "item", "tag")
"""Headings that mean the class where no column is called so."""
_NUMBERED = ("classid", "categoryid", "labelid")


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

    def unused(self) -> list[int]:
        others = (place for place in range(len(self.titles)) if place not in self.places.values())
        return [place for place in others if any(self.body.texts(place)[0])]


def find_columns(table: Table, source: Source) -> Columns:
    header = None
    for row, cells in enumerate(table.rows()):
        if sum(not np.isnan(as_number(cell)) for cell in cells) >= 4 or any(map(is_photo, cells[:1])):
            break
        if sum(map(bool, cells)) >= 5:
            header = row
            if layout_of(_by_heading(cells)):
                break

    numbered = [f"column {place + 1}" for place in range(len(table.columns))]
    if header is None:
        titles, body = numbered, table
    else:
        titles, body = [a or b for a, b in zip(table.row(header), numbered, strict=True)], table.after(header)
    if source.columns:
        places = parse_columns(source.columns, source.option("columns"))
        if not places.keys() & {"image", "image_id"} or max(places.values()) >= max(len(titles), 1):
            raise InputError(
                f"{source.option('columns')} must name an image column, and fit the {len(titles)} of {table.file}."
            )
        return Columns(places, titles, body)
    if header is None:
        return Columns(_by_content(table, source), titles, body, assumed=True)
    return Columns(_by_header(titles, body, source, table.origin(header)), titles, body)


def _by_heading(titles: list[str]) -> dict[str, int]:
    keys = [heading(title) for title in titles]
    surest = {
        meaning: next((s for s in spellings.split() if s in keys), None) for meaning, spellings in HEADINGS.items()
    }
    return {meaning: keys.index(spelling) for meaning, spelling in surest.items() if spelling}


def _by_header(titles: list[str], body: Table, source: Source, origin: str) -> dict[str, int]:
    places, keys, option = _by_heading(titles), [heading(title) for title in titles], source.option("columns")
    if "name" in keys and not places.keys() & {"image", "image_id"}:
        places["image"] = keys.index("name")

    def spelled(**changes: str) -> str:
        """The option that reads the file as far as it is understood, with these headings' meanings added."""
        known = {place: meaning for meaning, place in places.items()}
        return f"{option} " + ",".join(changes.get(key) or known.get(place, SKIP) for place, key in enumerate(keys))

    if (layout := layout_of(places)) is None and {"x", "y"} <= set(keys) and "width" in places:
        raise InputError(
            f"{origin}: x and y may be a box's top left corner ({spelled(x='x1', y='y1')}) or its centre "
            f"({spelled(x='cx', y='cy')}). Pass the right one."
        )
    if layout is None or not places.keys() & {"image", "image_id"}:
        raise InputError(
            f"{origin}: the header '{','.join(titles)}' is not understood. Name the columns image_name, x1, y1, x2, "
            f"y2, class{' and score' if source.scored else ''}, or say what they hold with {option}."
        )
    for meaning, place in places.items():
        if keys.count(keys[place]) > 1 and meaning in (*layout, "image", "class", "score"):
            raise InputError(f"{origin}: two columns are named {titles[place]}. Choose one with {spelled()}.")

    sides = {side: places.pop(side) for side in ("width", "height") if layout == CORNERS and side in places}
    if len(sides) == 2 and "image_width" not in places:  # beside four corners, they are the photo's or say nothing new
        x1, y1, x2, y2, width, height = body.numbers([*(places[name] for name in CORNERS), *sides.values()]).T
        if (np.abs(x2 - x1 - width) > 1.01).any() or (np.abs(y2 - y1 - height) > 1.01).any():
            places |= {f"image_{side}": place for side, place in sides.items()}
    places = {name: place for name, place in places.items() if name in layout or name not in ("cx", "cy", *CORNERS)}

    free = [place for place in range(len(keys)) if place not in places.values()]
    if "class" not in places and "category_id" not in places:
        candidates = [place for place in free if keys[place] in _CLASS_LIKE]
        if len(candidates) > 1:
            ways = " or ".join(f"{titles[p]} ({spelled(**{keys[p]: 'class'})})" for p in candidates)
            raise InputError(f"{origin}: the class may be {ways}. Pass the right one.")
        places |= dict(zip(["class"], candidates, strict=False))
    elif names := [place for place in free if keys[place] == "name" or MEANINGS.get(keys[place]) == "class"]:
        named = [place for place in names if keys[place] not in _NUMBERED and not _all_numbers(body, place)]
        if named and ("class" not in places or _all_numbers(body, places["class"])):  # a name outranks a number
            places["class"] = named[0]

    if source.scored and "score" not in places:
        for place in free:
            if place not in places.values() and keys[place] not in MEANINGS and _is_fractional(body.numbers([place])):
                raise InputError(
                    f"{origin}: no column is named score or confidence. If {titles[place]} is the score, pass "
                    f"{spelled(**{keys[place]: 'score'})}; if none is, pass {spelled()}."
                )
    return places


def _by_content(table: Table, source: Source) -> dict[str, int]:
    """The photo and four corners come first. A score differs from a class by being a fraction."""
    option, start = source.option("columns"), ",".join(("image", *CORNERS))
    width = max((place + 1 for place in range(5, len(table.columns)) if any(table.texts(place)[0])), default=5)
    if width == 5:
        return parse_columns(start, option)
    x1, y1, x2, y2, sixth = table.numbers(range(1, 6)).T
    boxed = np.isfinite(y2)
    x1, y1, x2, y2, sixth = (column[boxed] for column in (x1, y1, x2, y2, sixth))
    seventh = table.numbers([6])[boxed, 0] if width == 7 else sixth[:0]

    if (
        len(x1)
        and (y2 > y1).all()
        and (sixth > x2).all()
        and (_is_fractional(x1) or len(set(x1)) < len(set(sixth)) / 2)
    ):
        ways = [f"{start},class", f"image,{'score' if _is_fractional(x1) else 'class'},{','.join(CORNERS)}"]
    elif width == 6:
        ways = [f"{start},score" if source.scored and (sixth % 1 > 0).any() else f"{start},class"]
    elif width == 7:
        score_last = _can_be_score(seventh) and (_is_fractional(seventh) or not _is_fractional(sixth))
        score_first = _can_be_score(sixth) and (_is_fractional(sixth) or not score_last)
        ways = [f"{start},class,score"] * (score_last or not score_first) + [f"{start},score,class"] * score_first
    else:
        ways = [f"{start},class,image_width,image_height"]
        ways += [f"{ways[0]},score"] if source.scored and width > 8 else []
    if len(ways) > 1:
        raise InputError(
            f"{table.file} has no header, and its columns may be {some_of(ways).replace(', ', ' or ')}. "
            f"Add a header, or pass the right order as {option}."
        )
    return parse_columns(ways[0], option)


def _all_numbers(table: Table, place: int) -> bool:
    return not any(np.isnan(as_number(cell)) for cell in table.texts(place)[0] if cell)


def _can_be_score(values: Floats) -> bool:
    return bool(((values >= 0) & (values <= 1)).all() and (values > 0).any())


def _is_fractional(values: Floats) -> bool:
    values = values[np.isfinite(values)]
    return _can_be_score(values) and bool((values % 1 > 0).any())
