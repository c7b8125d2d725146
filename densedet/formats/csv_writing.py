"""Writing CSV files that a spreadsheet shows as they were written."""

import codecs
import csv
import io
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import BinaryIO, cast

from densedet.storage.location import Location

FORMULA_START = r"'*[-=+@\t\r]"
"""Text that a spreadsheet would run, or that looks like such text with a quote before it."""
_BLOCK_BYTES = 1 << 20


@contextmanager
def csv_file(place: Location) -> Iterator[BinaryIO]:
    """A sink for UTF-8, published whole when the block ends.

    Excel takes a file for UTF-8 only by its byte-order mark. Some programs trip over the mark, so ASCII gets none.
    """
    with tempfile.SpooledTemporaryFile(8 * _BLOCK_BYTES) as spool:
        yield cast(BinaryIO, spool)
        spool.seek(0)
        is_ascii = all(block.isascii() for block in iter(lambda: spool.read(_BLOCK_BYTES), b""))
        spool.seek(0)
        with place.writing() as file:
            file.write(b"" if is_ascii else codecs.BOM_UTF8)
            shutil.copyfileobj(spool, file)


def write_csv(
    place: Location, headings: Iterable[str], rows: Iterable[Iterable[object]], line_end: str = "\r\n"
) -> None:
    """Text stays text, and None is an empty cell."""
    text = io.StringIO()
    lines = ([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in chain([headings], rows))
    csv.writer(text, lineterminator=line_end).writerows(lines)
    with csv_file(place) as file:
        file.write(text.getvalue().encode())


def as_text(cell: str) -> str:
    """A cell that a spreadsheet shows as text and does not run."""
    return f"'{cell}" if re.match(FORMULA_START, cell) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell[:1] == "'" and re.match(FORMULA_START, cell[1:]) else cell
