"""Rows of a CSV file as people and spreadsheets save it."""

import csv
import io
import itertools
import re
from collections.abc import Iterator

from densedet.errors import InputError
from densedet.formats.text import read_text
from densedet.storage.location import Location

PHOTO_HEADINGS = ("imagename", "image", "filename", "file", "imagepath", "path", "photo", "imageid")
_SEPARATORS = ",;\t|"


def read_rows(path: Location, columns: int = 5) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank or a comment, with its line number. A table has at least `columns` columns."""
    text = read_text(path)
    reader = csv.reader(io.StringIO(text), delimiter=_separator(text, columns), skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not cells[0].startswith("# "):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Look for an unclosed quote above it.") from None


def _separator(text: str, columns: int) -> str:
    """The one that splits most lines into enough cells. Commas lose a tie: they may be decimal."""
    lines = list(itertools.islice(io.StringIO(text[:100_000]), 200))
    return max(reversed(_SEPARATORS), key=lambda separator: sum(line.count(separator) >= columns - 1 for line in lines))


def heading(cell: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", cell.casefold())
