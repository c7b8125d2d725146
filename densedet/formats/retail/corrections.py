"""corrections.csv: what a person has put right in an audit. It is the user's, and rewriting it keeps every cell."""

import csv
import hashlib
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from densedet.boxes import CORNERS
from densedet.errors import InputError
from densedet.formats.columns import heading
from densedet.formats.csv_writing import as_text, csv_file, from_text
from densedet.formats.retail.headings import Header, Headings
from densedet.formats.table import Table, read_table
from densedet.storage.location import Location

Action = Literal["name", "not_product", "add_product", "not_gap", "add_gap", "ignore", "same_shelves", "other_shelves"]
OF_PHOTOS = ("same_shelves", "other_shelves")
"""The actions that take no box, and another photo as their value."""
COLUMNS = ("image", *CORNERS, "action", "value")
_REVIEWS_OWN = ("decision", "content", "value_content")
_HEADINGS = {name: (heading(name),) for name in (*COLUMNS, *_REVIEWS_OWN)} | {"image": ("(image|photo|file)(name)?",)}
_ACTIONS = {heading(action): action for action in get_args(Action)}
_CONTENT = re.compile(r"[0-9a-f]{64}-\d{1,15}")
_FARTHEST = 1e6


@dataclass(frozen=True)
class CorrectionRow:
    image: str
    action: Action
    box: tuple[float, float, float, float] | None = None
    value: str = ""
    decision: str = ""
    """The same in the rows that were made at one stroke."""
    content: str = ""
    value_content: str = ""
    """The content keys of its photo and of that in `value`, by which they are known under any name."""
    line: int = 0

    @cached_property
    def key(self) -> str:
        """Equal for rows that say the same, wherever they stand."""
        return hashlib.sha256(repr((self.image, self.action, self.box, self.value, self.content)).encode()).hexdigest()[
            :16
        ]

    @property
    def stroke(self) -> str:
        """What it is undone by."""
        return self.decision or self.key

    @property
    def product(self) -> str:
        """The name that it gives, if any."""
        return self.value if self.action in ("name", "add_product") else ""


def read_corrections(file: Location, encoding: str | None) -> list[CorrectionRow]:
    """In order. A file that is absent or empty has none."""
    header = _opened(file, encoding)[1] if file.is_file() else None
    return list(_rows(header)) if header else []


def rewrite_corrections(
    file: Location, encoding: str | None, *, added: Sequence[CorrectionRow] = (), undone: str | None = None
) -> None:
    """With more rows, or without those of one `stroke` or `key`. Nobody else may write meanwhile."""
    table, header = _opened(file, encoding) if file.is_file() else (None, None)
    above, titles, places, body = [], [*COLUMNS], {name: at for at, name in enumerate(COLUMNS)}, []
    if table and header:
        dropped = {row.line for row in _rows(header) if undone in (row.stroke, row.key)}
        above = [table.row(at) for at in range(len(table) - len(header.body) - 1)]
        body = [cells for line, cells in zip(header.body.lines, header.body.rows(), strict=True) if line not in dropped]
        titles, places = [*header.titles], {**header.places}
    for name in (name for name in (*COLUMNS, *_REVIEWS_OWN) if name not in places):
        places[name] = len(titles)
        titles.append(name)
    rows = [*above, titles, *body, *(_cells(row, places, len(titles)) for row in added)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=table.separator if table and header else ",", lineterminator="\n")
    writer.writerows([*cells, *[""] * (len(titles) - len(cells))] for cells in rows)
    with csv_file(file) as sink:
        sink.write(text.getvalue().encode())


def _opened(file: Location, encoding: str | None) -> tuple[Table, Header | None]:
    table = read_table(file, encoding, 3)
    header = Headings(_HEADINGS, None, None).header(table, lambda own: {"image", "action"} <= set(own))
    if header and not header.complete:
        raise InputError(f"{header.origin}: the headings must be {', '.join(COLUMNS)}. Put that row above the others.")
    return table, header


def _rows(header: Header) -> Iterator[CorrectionRow]:
    """A line with neither an action nor a box is a note."""
    body, has_boxes = header.body, all(name in header.places for name in CORNERS) and len(header.body)
    boxes = body.numbers([header.places[name] for name in CORNERS]) if has_boxes else np.full((len(body), 4), np.nan)
    for at, (cells, box) in enumerate(zip(body.rows(), boxes.tolist(), strict=True)):
        own = dict.fromkeys(_HEADINGS, "") | {name: from_text(cells[place]) for name, place in header.places.items()}
        word = heading(own["action"])
        if word != "action" and (word or any(map(np.isfinite, box))):
            yield _checked(own, box, body.origin(at), int(body.lines[at]))


def _checked(own: Mapping[str, str], box: list[float], origin: str, line: int) -> CorrectionRow:
    if not (action := _ACTIONS.get(heading(own["action"]))):
        raise InputError(f"{origin}: '{own['action']}' is no action. Write one of {', '.join(_ACTIONS.values())}.")
    contents = [own[name] if _CONTENT.fullmatch(own[name]) else "" for name in ("content", "value_content")]
    corners = None if action in OF_PHOTOS else (box[0], box[1], box[2], box[3])
    value = own["value"] if action in OF_PHOTOS else " ".join(own["value"].split())
    row = CorrectionRow(own["image"], action, corners, value, own["decision"], contents[0], contents[1], line)
    if fault := fault_of(row):
        raise InputError(f"{origin}: {fault}.")
    return row


def fault_of(row: CorrectionRow) -> str | None:
    """What it lacks, in words."""
    if not row.image:
        return f"{row.action} needs its photo in image"
    if not row.value.strip() and row.action in ("name", *OF_PHOTOS):
        return f"{row.action} needs the {'product' if row.action == 'name' else 'other photo'} in value"
    x1, y1, x2, y2 = (round(value, 1) for value in row.box or (0, 0, 0, 0))
    if row.action not in OF_PHOTOS and not (-_FARTHEST < x1 < x2 < _FARTHEST and -_FARTHEST < y1 < y2 < _FARTHEST):
        return f"{row.action} needs a box in pixels, with x1 under x2 and y1 under y2"
    return None


def _cells(row: CorrectionRow, places: Mapping[str, int], width: int) -> list[str]:
    texts = {name: as_text(getattr(row, name)) for name in ("image", "action", "value", *_REVIEWS_OWN)}
    texts |= {name: f"{value:.1f}" for name, value in zip(CORNERS, row.box or (), strict=False)}
    by_place = {places[name]: text for name, text in texts.items()}
    return [by_place.get(place, "") for place in range(width)]
