"""Tables, lists and lines of plain text."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from densedet.errors import some_of

if TYPE_CHECKING:
    from densedet.evaluation.summary import Coverage

LISTED = 10


def print_table(headings: Iterable[str], rows: Iterable[Iterable[str]], *, text: Container[int] = (0,)) -> None:
    """Columns are numbers, set right, except those in `text`."""
    cells = [list(row) for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join(f"{cell:{'<' if place in text else '>'}{widths[place]}}" for place, cell in enumerate(row)).rstrip()
        for row in cells
    ]
    print("", lines[0], "-" * max(map(len, lines)), *lines[1:], "", sep="\n")


def print_lines(lines: Mapping[str, object]) -> None:
    """Those with nothing to say are left out."""
    print(*(f"{title + ':':<10}{line}" for title, line in lines.items() if line), sep="\n")


def print_list(title: str, notes: Mapping[str, object]) -> None:
    if notes:
        print(f"{title} ({len(notes):,}):")
        for name, note in itertools.islice(notes.items(), LISTED):
            print(f"  {name}: {note}".replace("\n", "\\n"))
        if len(notes) > LISTED:
            print("  ... --json lists them all")


def coverage(images: Coverage) -> str:
    return f"{images.scored:,} of {images.expected:,} done, {images.failed:,} failed"


def reused(photos: int | None) -> str:
    return f"{photos:,}, whose content already had a result" if photos else ""


def skipped(files: Sequence[str]) -> str:
    return f"{some_of(files)} (in no format of photo)" if files else ""
