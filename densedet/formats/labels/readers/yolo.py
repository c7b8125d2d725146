"""YOLO's text files, one for each photo with a line for each box, and others of their kind, such as CARPK's."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from densedet.boxes import Floats, Ints, Targets
from densedet.errors import InputError
from densedet.formats.columns import CENTRE_AND_SIZE, LAYOUTS, corners, layout_of, parse_columns, plausible_orders
from densedet.formats.labels.box_file import BoxFile, Source, blaming, number
from densedet.formats.labels.categories import DEFAULT_CLASS, Category, Classes
from densedet.formats.labels.readers.yolo_layout import Layout
from densedet.formats.labels.readers.yolo_lines import Lines, interpret
from densedet.formats.table import as_number
from densedet.formats.text import read_text
from densedet.storage.location import Location

_MAX_CLASSES = 100_000
_MAX_SHARE = 2
"""A box may overhang its photo, but a larger number is in pixels."""
_CARPK = "x1,y1,x2,y2,skip"


@dataclass(frozen=True)
class _Text:
    """The lines of all files that are not blank or a comment."""

    files: Sequence[Location | None]
    words: list[list[str]] = field(default_factory=list)
    owners: list[int] = field(default_factory=list)
    line_numbers: list[int] = field(default_factory=list)

    @classmethod
    def read(cls, files: Sequence[Location | None], encoding: str | None) -> Self:
        text = cls(files)
        for place, file in enumerate(files):
            for line_number, line in enumerate(read_text(file, encoding).split("\n") if file else (), 1):
                if (words := line.split()) and not words[0].startswith("#"):
                    text.words.append(words)
                    text.owners.append(place)
                    text.line_numbers.append(line_number)
        return text

    def origin(self, row: int) -> str:
        return f"{self.files[self.owners[row]]}, line {self.line_numbers[row]}"

    def rows_by_length(self) -> dict[int, list[int]]:
        rows = defaultdict(list)
        for row, words in enumerate(self.words):
            rows[len(words)].append(row)
        return rows

    def numbers(self, rows: list[int], places: Sequence[int]) -> Floats:
        """Rows x places."""
        with suppress(ValueError):  # a word, or a decimal comma
            columns = list(zip(*(self.words[row] for row in rows), strict=True))
            return np.array([columns[place] for place in places], float).reshape(len(places), len(rows)).T
        values = []
        for row in rows:
            with blaming(self.origin(row)):
                values.append([number(self.words[row][place].replace(",", "."), "a value") for place in places])
        return np.array(values)


def read(layout: Layout, source: Source) -> BoxFile:
    text = _Text.read(layout.files, source.encoding)
    carpk = source.format == "carpk" or (not (source.format or source.columns) and _is_carpk(text))
    columns = source.columns or (_CARPK if carpk else None)
    places = parse_columns(columns, source.option("columns")) if columns else {"class": 0}

    by_length = text.rows_by_length()
    boxes, scores, groups, orders = np.zeros((len(text.words), 4)), np.full(len(text.words), np.nan), [], {}
    for length, rows in by_length.items():
        with blaming(text.origin(rows[0])):
            if not columns:
                values = text.numbers(rows, range(1, length))
                _refuse_pixels(values, text, rows, source)
                lines = interpret(values, [each - 1 for each in by_length], layout.keypoints, source)
                orders = _orders(values) if len(by_length) == 1 else {}
            elif length > max(places.values()):
                lines = _as_named(text, rows, places)
            else:
                raise ValueError(f"a line needs {columns}")
        boxes[rows], scores[rows] = lines.boxes, np.nan if lines.scores is None else lines.scores
        groups.append(lines)

    in_pixels = bool(np.abs(boxes).max(initial=0) > _MAX_SHARE and columns)
    classes, labels = _classes(text, places.get("class"), ["car"] if carpk else layout.names)
    has_scores = not np.isnan(scores).all()
    used = list(places) if columns else ["class", *dict.fromkeys(lines.kind for lines in groups)]
    unused = list(dict.fromkeys(name for lines in groups for name in lines.unused))
    if columns and not carpk:
        unused = [f"column {place + 1}" for place in range(max(by_length, default=0)) if place not in places.values()]
    if has_scores and not columns:
        (used if source.scored else unused).append("score")
    return BoxFile(
        photos=layout.photos,
        classes=classes,
        owners=np.array(text.owners, np.int64),
        targets=Targets.of(boxes, labels),
        scores=scores if source.scored and has_scores else None,
        origin_of=text.origin,
        understood=source.read_as("CARPK" if carpk else "YOLO", {n: n for n in used}, unused) | layout.understood,
        relative=not in_pixels,
        frame=None if in_pixels else "upright",
        orders=orders,
    )


def _refuse_pixels(values: Floats, text: _Text, rows: list[int], source: Source) -> None:
    """The option that the message gives has the score where these lines seem to have it."""
    if not (large := (np.abs(values[:, :4]) > _MAX_SHARE).any(axis=1)).any():
        return
    row, line = int(large.argmax()), "class,{}"
    if values.shape[1] > 4:
        line = "class,score,{}" if values[:, 0].max() <= 1 < values[:, 4].max() else "class,{},score"
    raise InputError(
        f"{text.origin(rows[row])}: {values[row, :4].max():g} is no share of the photo's size. For pixels, name the "
        f"columns: pass {source.option('columns')} {' or '.join(line.format(','.join(each)) for each in LAYOUTS)}."
    )


def _is_carpk(text: _Text) -> bool:
    """YOLO has five numbers too, but never whole pixels before a final 1."""
    return bool(text.words) and all(
        len(w) == 5 and w[4] == "1" and w[2].isdecimal() and int(w[2]) > 1 for w in text.words
    )


def _as_named(text: _Text, rows: list[int], places: dict[str, int]) -> Lines:
    layout = layout_of(places) or CENTRE_AND_SIZE
    scores = text.numbers(rows, [places["score"]])[:, 0] if "score" in places else None
    return Lines(corners(text.numbers(rows, [places[name] for name in layout]), layout), scores)


def _orders(values: Floats) -> dict[str, Callable[[], Floats]]:
    """Object-Detection-Metrics and others put the score before the box."""
    if values.shape[1] != 5:
        return plausible_orders(values, CENTRE_AND_SIZE, "class,{}") if values.shape[1] == 4 else {}
    score_last = plausible_orders(values[:, :4], CENTRE_AND_SIZE, "class,{},score")
    return score_last | plausible_orders(values[:, 1:], CENTRE_AND_SIZE, "class,score,{}")


def _classes(text: _Text, place: int | None, names: list[str]) -> tuple[Classes, Ints]:
    """Numbers count from 0 in the list of names, if there is one. Some tools write the names themselves."""
    if place is None:
        return Classes.of_boxes([(names or [DEFAULT_CLASS])[0]] * len(text.words), names)
    cells = [words[place] for words in text.words]
    numbers = {cell: as_number(cell) for cell in dict.fromkeys(cells)}
    if numbers and all(map(math.isnan, numbers.values())):
        return Classes.of_boxes(cells, names)
    for cell, value in numbers.items():
        if not (value.is_integer() and 0 <= value < (len(names) or _MAX_CLASSES)):
            known = f"among the {len(names)} named, which count from 0" if names else "a class number"
            raise InputError(f"{text.origin(cells.index(cell))}: the class {cell} is not {known}. Correct it.")
    labels = np.array([numbers[cell] for cell in cells], np.int64)
    used = np.bincount(labels, minlength=len(names)) > 0
    categories = (Category(names[n] if names else None, str(n), bool(used[n])) for n in range(len(used)))
    return Classes(tuple(categories), bool(names), "from 0"), labels
