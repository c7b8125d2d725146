"""SKU-110K's CSV: `image_name,x1,y1,x2,y2,class,image_width,image_height`, a row for each box."""

import math
import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from densedet.boxes import Size, Targets
from densedet.data.formats.labels import Labels, PhotoLabels
from densedet.data.formats.table import from_text, read_rows
from densedet.data.images import SUFFIXES
from densedet.data.location import Location
from densedet.errors import InputError

DEFAULT_CLASS = "object"

# Each column, in the order of a file without a header, and the names that a header may give it.
_COLUMNS = {
    "image_name": ("imagename", "image", "filename", "file", "imagepath", "path", "photo", "imageid"),
    "x1": ("x1", "xmin", "left"),
    "y1": ("y1", "ymin", "top"),
    "x2": ("x2", "xmax", "right"),
    "y2": ("y2", "ymax", "bottom"),
    "class": ("class", "classname", "label", "category", "classid"),
    "image_width": ("imagewidth", "width"),
    "image_height": ("imageheight", "height"),
}
_CORNERS = ("x1", "y1", "x2", "y2")
_SIZE = ("image_width", "image_height")
_LAYOUT = f"The columns are {','.join(_COLUMNS)}; the last three may be left out, and a header may reorder them."
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")
_GROUPED = re.compile(r"[1-9]\d{0,2},\d{3}")


@dataclass
class _Photo:
    line: int
    declared: Size | None
    corners: "array[float]" = field(default_factory=lambda: array("d"))
    classes: list[int] = field(default_factory=list)


def read_labels(path: Location) -> Labels:
    photos: dict[str, _Photo] = {}
    classes: dict[str, int] = {}
    for line, row in _records(path):
        try:
            name, declared = from_text(row.get("image_name", "")), _declared_size(row)
            if not name:
                raise ValueError("the photo's name is empty. Repeat it on every row")
            photo = photos.get(name) or photos.setdefault(name, _Photo(line, declared))
            if declared != photo.declared:
                raise ValueError(f"{name} has another size on line {photo.line}. Give it one size")
            if any(row.get(corner) for corner in _CORNERS):  # a name alone is a labelled empty shelf
                photo.corners.extend(_box(row))
                photo.classes.append(classes.setdefault(from_text(row.get("class") or DEFAULT_CLASS), len(classes)))
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}.") from None
    if not photos:
        raise InputError(f"{path} has no rows of boxes. {_LAYOUT}")
    if classes and all(max(photo.corners, default=0) <= 1.01 for photo in photos.values()):
        raise InputError(f"{path}: every corner is between 0 and 1. Give pixels, not shares of the photo's size.")

    names, renumbered = _class_names(list(classes))
    return Labels(
        names,
        [
            PhotoLabels(
                name, f"{path}, line {photo.line}", Targets.of(photo.corners, renumbered[photo.classes]), photo.declared
            )
            for name, photo in photos.items()
        ],
    )


def _class_names(spellings: list[str]) -> tuple[tuple[str, ...], np.ndarray]:
    """The sorted classes, and each spelling's place among them. Letter case makes no new class."""
    first = {spelling.casefold(): spelling for spelling in reversed(spellings)}
    keys = {key: place for place, key in enumerate(sorted(first))}
    names = tuple(first[key] for key in keys) or (DEFAULT_CLASS,)
    return names, np.array([keys[spelling.casefold()] for spelling in spellings], np.int64)


def _records(path: Location) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows of boxes by column name, without titles and headers."""
    columns: list[str] | None = None
    headed = False
    for line, cells in read_rows(path):
        numbers = sum(1 for cell in cells if _NUMBER.fullmatch(cell)) if columns is None else None
        if not any(cell[:1].isdigit() for cell in cells[1:3]) and (header := _header(cells)):
            columns, headed = header, True
        elif numbers is not None and numbers < 2 and not _names_a_photo(cells):
            if len(cells) >= 5 and all(cells):
                raise InputError(f"{path}, line {line}: the header '{','.join(cells)}' is not understood. {_LAYOUT}")
        else:
            columns = columns or list(_COLUMNS)
            if not headed and len(cells) == 7:
                raise InputError(f"{path}, line {line}: seven columns and no header. {_LAYOUT}")
            yield line, dict(zip(columns, cells, strict=False))


def _names_a_photo(cells: list[str]) -> bool:
    return Path(cells[0]).suffix.lower() in SUFFIXES


def _header(cells: list[str]) -> list[str] | None:
    keys = [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]
    places = {}
    for column, spellings in _COLUMNS.items():
        if (spelling := next((known for known in spellings if known in keys), None)) is not None:
            places[keys.index(spelling)] = column
    if not {"image_name", *_CORNERS} <= set(places.values()):
        return None
    return [places.get(place, "") for place in range(len(cells))]


def _number(row: dict[str, str], column: str) -> float:
    cell = row.get(column, "")
    if "," in cell and _GROUPED.fullmatch(cell):
        raise ValueError(f"{column} is '{cell}', with a decimal or a thousands comma. Save it without the comma")
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{column} is '{cell}', where a number of pixels belongs. Correct or remove the row")
    return value


def _box(row: dict[str, str]) -> tuple[float, float, float, float]:
    x1, y1, x2, y2 = (_number(row, corner) for corner in _CORNERS)
    if x2 < x1 or y2 < y1:
        raise ValueError(
            f"the box {x1:g},{y1:g},{x2:g},{y2:g} ends before it starts. Give two corners, not a width and a height"
        )
    return x1, y1, x2, y2


def _declared_size(row: dict[str, str]) -> Size | None:
    if not any(row.get(column) for column in _SIZE):
        return None
    return Size(*(round(_number(row, column)) for column in _SIZE))
