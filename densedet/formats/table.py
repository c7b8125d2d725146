"""The cells of a CSV file or a workbook as people and spreadsheets save it, by column."""

import csv
import io
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from densedet.boxes import Floats, Ints
from densedet.errors import InputError
from densedet.formats.text import read_utf8
from densedet.storage.location import Location

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEPARATORS = ",;\t|"
_SAMPLE_BYTES = 100_000
_ARROW_BYTES = 1_000_000
"""From this size, Arrow's parser repays the time that it takes to import."""
_MOST_COLUMNS, _MOST_PADDING = 16_384, 10_000_000
"""Excel's own limit; and the empty cells that may be added to short rows, beyond one for each byte of the file."""
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Table:
    file: Location
    columns: list[Any]
    """Sequences of strings, all as long as `lines`."""
    lines: Ints
    """Each row's line in the file."""
    sheet: str | None = None
    """Its name, in a workbook."""
    separator: str = ","

    def __len__(self) -> int:
        return len(self.lines)

    def origin(self, row: int) -> str:
        sheet = "" if self.sheet is None else f", sheet {self.sheet}"
        return f"{self.file}{sheet}, line {self.lines[row]}"

    def row(self, row: int) -> list[str]:
        """Its cells, stripped."""
        return [column[row].strip() for column in self.columns]

    def rows(self) -> Iterator[list[str]]:
        return map(self.row, range(len(self)))

    def after(self, row: int) -> Self:
        return replace(self, columns=[column[row + 1 :] for column in self.columns], lines=self.lines[row + 1 :])

    def texts(self, place: int | None) -> tuple[list[str], Ints]:
        """A column's distinct cells, stripped, and each row's place among them. A column that is absent is empty."""
        if place is None or place >= len(self.columns):
            return [""], np.zeros(len(self), np.int64)
        cells, codes = self._encoded(place)
        distinct: dict[str, int] = {}
        places = np.array([distinct.setdefault(cell.strip(), len(distinct)) for cell in cells], np.int64)
        return list(distinct), places[codes]

    def numbers(self, places: Sequence[int]) -> Floats:
        """Rows x places, with NaN for what is no number. One that may have a thousands separator is refused."""
        with suppress(ValueError, IndexError):  # a note or a decimal comma
            return np.stack([self._floats(self.columns[place]) for place in places]).T
        columns = [self.texts(place) for place in places]
        commas = [cell for cells, _ in columns for cell in cells if "," in cell and _NUMBER.fullmatch(cell)]
        decimal_comma = not all(map(_GROUPED.fullmatch, commas))
        for cells, codes in columns:
            for code, cell in enumerate(cells):
                if _GROUPED.fullmatch(cell) and ("," in cell) != decimal_comma:
                    raise InputError(
                        f"{self.origin(int((codes == code).argmax()))}: '{cell}' may have a thousands separator. "
                        "Save the file without them."
                    )
        return np.stack([np.array([as_number(cell) for cell in cells])[codes] for cells, codes in columns], axis=1)

    def _encoded(self, place: int) -> tuple[Sequence[str], Ints]:
        return self.columns[place], np.arange(len(self))

    def _floats(self, column: Any) -> Floats:
        return np.array([cell or "nan" for cell in column], float)


class _ArrowTable(Table):
    """Arrays leave Arrow by DLPack, since `to_numpy` imports pandas where that is installed."""

    def row(self, row: int) -> list[str]:
        return [(column[row].as_py() or "").strip() for column in self.columns]

    def _encoded(self, place: int) -> tuple[Sequence[str], Ints]:
        encoded = self.columns[place].dictionary_encode(null_encoding="encode")
        return [cell or "" for cell in encoded.dictionary.to_pylist()], np.asarray(
            np.from_dlpack(encoded.indices), np.int64
        )

    def _floats(self, column: Any) -> Floats:
        numbers = column.cast("float64")
        values = np.frombuffer(numbers.buffers()[1], float, len(numbers), 8 * numbers.offset)
        return (
            np.where(np.from_dlpack(numbers.is_null().cast("uint8")), np.nan, values) if numbers.null_count else values
        )


def read_table(file: Location, encoding: str | None, least_columns: int) -> Table:
    """Of a workbook, the first sheet with so many columns."""
    tables = read_sheets(file, encoding, least_columns)
    return next((table for table in tables if len(table.columns) >= least_columns), tables[0])


def read_sheets(file: Location, encoding: str | None, least_columns: int) -> list[Table]:
    """A workbook's visible sheets, or a CSV file as the only one."""
    if str(file).lower().endswith(WORKBOOKS):
        return _read_workbook(file)
    return [_read_csv(file, encoding, least_columns)]


def _read_csv(file: Location, encoding: str | None, least_columns: int) -> Table:
    data = read_utf8(file, encoding)
    sample = data[:_SAMPLE_BYTES].decode(errors="ignore").split("\n")
    # Commas lose a tie: they may be decimal.
    separator = max(reversed(_SEPARATORS), key=lambda s: sum(line.count(s) >= least_columns - 1 for line in sample))
    quotes = data.count(b'"') if b'"' in data else 0
    width = sample[0].count(separator) + 1
    if len(data) > _ARROW_BYTES and width <= _MOST_COLUMNS and not (quotes and (quotes % 2 or b' "' in data)):
        with suppress(ValueError):  # Arrow takes only rows of one length
            return _read_with_arrow(file, data, separator, width)

    reader = csv.reader(io.StringIO(data.decode()), delimiter=separator, skipinitialspace=True, strict=quotes % 2 > 0)
    try:
        rows = [(reader.line_num, row) for row in reader]
    except csv.Error as error:
        raise InputError(f"{file}, line {reader.line_num}: {error}. Look for an unclosed quote above it.") from None
    line, widest = max(rows, key=lambda row: len(row[1]), default=(0, []))
    if len(widest) > _MOST_COLUMNS or len(widest) * len(rows) > _MOST_PADDING + len(data):
        raise InputError(f"{file}, line {line} has {len(widest):,} cells, which is too many. Remove the stray ones.")
    columns = itertools.zip_longest(*(row for _, row in rows), fillvalue="")
    return Table(file, list(columns), np.array([line for line, _ in rows], np.int64), separator=separator)


def as_number(cell: str) -> float:
    """NaN for what is none."""
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else math.nan


def _read_with_arrow(file: Location, data: bytes, separator: str, width: int) -> Table:
    import pyarrow as pa
    import pyarrow.csv

    names = [str(place) for place in range(width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names),
        pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        ),
    )
    columns = [column.combine_chunks() for column in table.columns]
    return _ArrowTable(file, columns, np.arange(1, len(table) + 1), separator=separator)


def _read_workbook(file: Location) -> list[Table]:
    from densedet.formats.workbook import read_workbook

    try:
        sheets = read_workbook(file.read_bytes())
    except ValueError as error:
        raise InputError(f"{file} cannot be read as a workbook: {error}. Save it again as .xlsx or CSV.") from None
    return [
        Table(file, list(zip(*rows.values(), strict=True)), np.array(list(rows), np.int64), name)
        for name, rows in (sheets or {"1": {}}).items()
    ]
