"""A CSV row for each box: SKU-110K's labels, and predictions."""

import re
from collections.abc import Iterator

from densedet.boxes import Size
from densedet.errors import InputError
from densedet.formats.csv_writing import from_text
from densedet.formats.labels import DEFAULT_CLASS, ClassNames, Labels, PhotoBuilder, number
from densedet.formats.table import PHOTO_HEADINGS, heading, read_rows
from densedet.storage.folders import is_photo
from densedet.storage.location import Location

_CORNERS = ("x1", "y1", "x2", "y2")
_SIZE = ("image_width", "image_height")
_LABELS = ("image_name", *_CORNERS, "class", *_SIZE)
_PREDICTIONS = ("image_name", *_CORNERS, "class", "score")
_HEADINGS = {
    "image_name": PHOTO_HEADINGS,
    "x1": ("x1", "xmin", "left"),
    "y1": ("y1", "ymin", "top"),
    "x2": ("x2", "xmax", "right"),
    "y2": ("y2", "ymax", "bottom"),
    "class": ("class", "classname", "label", "category", "classid", "categoryid"),
    "image_width": ("imagewidth", "width"),
    "image_height": ("imageheight", "height"),
    "score": ("score", "confidence", "conf", "probability"),
}
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def read(path: Location, *, scored: bool) -> Labels:
    photos: dict[str, PhotoBuilder] = {}
    classes, numbers, largest = ClassNames(), _Numbers(), None
    for line, row in _records(path, scored):
        try:
            name, declared = from_text(row.get("image_name", "")), None if scored else numbers.size(row)
            if not name:
                raise ValueError("the photo's name is empty. Repeat it on every row")
            if name not in photos:
                photos[name] = PhotoBuilder(name, f"{path}, line {line}", declared)
            if declared != photos[name].declared:
                raise ValueError(f"{name} has another size in {photos[name].origin}. Give it one size")
            if any(row.get(corner) for corner in _CORNERS):  # a name alone is a photo that holds nothing
                box = [numbers.of(row, corner) for corner in _CORNERS]
                score = numbers.of(row, "score") if scored and "score" in row else 1
                photos[name].add(box, classes.number(from_text(row.get("class") or DEFAULT_CLASS)), score)
                largest = max(largest or 0, box[2], box[3])
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}.") from None
    if not photos and not scored:
        raise InputError(f"{path} has no rows of boxes. {_layout(scored)}")
    if largest is not None and largest <= 1.01:
        raise InputError(f"{path}: every corner is between 0 and 1. Give pixels, not shares of the photo's size.")
    return classes.labels(list(photos.values()))


def _layout(scored: bool) -> str:
    return f"The columns are {','.join(_PREDICTIONS if scored else _LABELS)}; a header may reorder them."


def _records(path: Location, scored: bool) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows of boxes by column name, without titles, headers, notes and totals."""
    columns: list[str] | None = None
    headed = False
    for line, cells in read_rows(path):
        if not any(cell[:1].isdigit() for cell in cells[1:3]) and (header := _header(cells)):
            if scored and "score" not in header and "" in header:
                raise InputError(f"{path}, line {line}: no column is named score or confidence. {_layout(scored)}")
            columns, headed = header, True
        elif (len(cells) == 1 and not is_photo(cells[0])) or cells[0].casefold() in ("total", "totals", "sum"):
            continue
        elif columns is None and _is_title(cells):
            if len(cells) >= 5 and all(cells):
                raise InputError(
                    f"{path}, line {line}: the header '{','.join(cells)}' is not understood. {_layout(scored)}"
                )
        else:
            if not headed and len(cells) == 7 and not scored:
                raise InputError(f"{path}, line {line}: seven columns and no header. {_layout(scored)}")
            if columns is None or (len(columns) == 1 and not headed):
                columns = _unheaded(cells, scored)
            yield line, dict(zip(columns, [*cells, *[""] * len(columns)], strict=False))


def _is_title(cells: list[str]) -> bool:
    return sum(1 for cell in cells if _NUMBER.fullmatch(cell)) < 2 and not is_photo(cells[0])


def _unheaded(cells: list[str], scored: bool) -> list[str]:
    """The columns that the first row with a box implies. Labels may stand in for predictions, with a score of 1."""
    if len(cells) == 1:
        return ["image_name"]
    if scored and len(cells) == 7:
        return list(_PREDICTIONS)
    if scored and len(cells) == 6 and _NUMBER.fullmatch(cells[5]) and cells[5] != "0":
        return ["image_name", *_CORNERS, "score"]
    return list(_LABELS)


def _header(cells: list[str]) -> list[str] | None:
    keys, places = [heading(cell) for cell in cells], {}
    for column, spellings in _HEADINGS.items():
        if (spelling := next((known for known in spellings if known in keys), None)) is not None:
            places[keys.index(spelling)] = column
    if not {"image_name", *_CORNERS} <= set(places.values()):
        return None
    return [places.get(place, "") for place in range(len(cells))]


class _Numbers:
    """Reads decimal points and decimal commas, and refuses what may be a thousands separator."""

    def __init__(self) -> None:
        self._comma_is_decimal = False

    def of(self, row: dict[str, str], column: str) -> float:
        cell = row.get(column, "")
        if _GROUPED.fullmatch(cell):
            self._comma_is_decimal |= any(
                "," in n and _NUMBER.fullmatch(n) and not _GROUPED.fullmatch(n) for n in row.values()
            )
            if ("," in cell) != self._comma_is_decimal:
                raise ValueError(
                    f"{column} is '{cell}', which may have a thousands separator. Save the file without them"
                )
        else:
            self._comma_is_decimal |= "," in cell
        return number(cell.replace(",", "."), column)

    def size(self, row: dict[str, str]) -> Size | None:
        if not any(row.get(column) for column in _SIZE):
            return None
        width, height = (self.of(row, column) for column in _SIZE)
        if width % 1 or height % 1:
            raise ValueError(
                f"the size {width:g} x {height:g} is not whole pixels. Save it without thousands separators"
            )
        return Size(int(width), int(height))
