"""Arrow tables as the sheets of an Excel workbook.

XlsxWriter makes the workbook, with its styles, headers and filters. It spends microseconds of Python on each cell, so
the tables' rows are formatted by Arrow, a column at a time, and put into the sheets that it wrote.
"""

import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple
from xml.sax.saxutils import escape

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name

Style = dict[str, Any]

INK = "#17202b"
HEADER: Style = {"bold": True, "font_color": "white", "bg_color": INK, "valign": "vcenter"}
TEXT: Style = {"num_format": "@"}
"""Also after the user edits the cell, `007` and `=1+1` stay text."""
DATE: Style = {"num_format": "yyyy-mm-dd"}
COUNT: Style = {"num_format": "#,##0"}
SHARE: Style = {"num_format": "0.0%"}
CELL_CHARACTERS = 32_767
_UNIX_EPOCH = 25_569
"""1970-01-01, as Excel counts days."""
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_BATCH_ROWS = 2048
_WIDEST = 48


class _Rows(NamedTuple):
    batches: Iterable[pa.RecordBatch]
    styles: list[int]
    last_cell: str


class Workbook:
    def __init__(self, skeleton: BinaryIO) -> None:
        self.book = xlsxwriter.Workbook(skeleton, {"in_memory": True})
        self.rows: dict[str, _Rows] = {}
        """By the sheet's path in the archive."""

    def add_table(self, name: str, table: pa.Table, style_of: Callable[[pa.Field], Style], frozen: int = 0) -> None:
        """A sheet with filters, whose header and first `frozen` columns stay in view. It holds 1,048,575 rows."""
        sheet, last = self.book.add_worksheet(name), table.num_columns - 1
        formats = [self.book.add_format(style_of(field) | _alignment(field)) for field in table.schema]
        for column, field in enumerate(table.schema):
            sheet.write_string(0, column, field.name, self.book.add_format(HEADER | _alignment(field)))
            sheet.set_column(column, column, _width(field.name, table[column]), formats[column])
        sheet.set_row(0, 22)
        sheet.freeze_panes(1, frozen)
        sheet.autofilter(0, 0, len(table), last)
        sheet.repeat_rows(0)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        last_cell = f"{xl_col_to_name(last)}{len(table) + 1}"
        sheet.ignore_errors({"number_stored_as_text": f"A1:{last_cell}"})
        styles = [each._get_xf_index() for each in formats]  # `xf_index` stays None in a format that repeats another
        self.rows[f"xl/worksheets/sheet{sheet.index + 1}.xml"] = _Rows(table.to_batches(_BATCH_ROWS), styles, last_cell)


@contextmanager
def workbook(file: BinaryIO) -> Iterator[Workbook]:
    """It is written to the file when the block ends."""
    skeleton = io.BytesIO()
    yield (made := Workbook(skeleton))
    made.book.close()
    with zipfile.ZipFile(skeleton) as source, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as out:
        for path in source.namelist():
            with out.open(path, "w") as member:
                for piece in _filled(source.read(path), made.rows[path]) if path in made.rows else [source.read(path)]:
                    member.write(piece)


def _filled(sheet: bytes, rows: _Rows) -> Iterator[bytes]:
    start, tag, end = sheet.partition(b"</sheetData>")
    yield re.sub(rb'<dimension ref="[^"]*"', f'<dimension ref="A1:{rows.last_cell}"'.encode(), start, count=1)
    first = 2
    for batch in rows.batches:
        numbers = pa.array(np.arange(first, first := first + len(batch))).cast(pa.string())
        cells = [
            _cells(values, f'<c r="{xl_col_to_name(column)}', numbers, f'" s="{style}"')
            for column, (values, style) in enumerate(zip(batch.columns, rows.styles, strict=True))
        ]
        lines = pc.binary_join_element_wise('<row r="', numbers, '">', *cells, "</row>", "", null_handling="skip")
        yield "".join(lines.to_pylist()).encode()
    yield tag + end


def _cells(values: pa.Array, start: str, row_numbers: pa.Array, style: str) -> pa.Array:
    """Each value's XML, or null where there is no value."""
    if pa.types.is_string(values.type):
        coded = values.dictionary_encode()
        texts = pa.array(map(_as_xml, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)
        opening, closing = ' t="inlineStr"><is><t xml:space="preserve">', "</t></is></c>"
    else:
        opening, closing = ' t="b"><v>' if pa.types.is_boolean(values.type) else "><v>", "</v></c>"
        texts = _as_numbers(values).cast(pa.string())
    return pc.binary_join_element_wise(start, row_numbers, style + opening, texts, closing, "")


def _as_numbers(values: pa.Array) -> pa.Array:
    if pa.types.is_date32(values.type):
        return pc.add(values.cast(pa.int32()), _UNIX_EPOCH)
    if pa.types.is_floating(values.type):
        return pc.if_else(pc.is_finite(values), values, None)
    return values.cast(pa.int64())


def _as_xml(text: str) -> str:
    if len(text) > CELL_CHARACTERS:
        text = text[: CELL_CHARACTERS - 6] + " [cut]"
    return escape(_NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", text))


def _alignment(field: pa.Field) -> Style:
    """A heading stands over its values, and clear of its filter's button."""
    is_number = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
    return {"align": "right", "indent": 2} if is_number else {"align": "left"}


def _width(name: str, values: pa.ChunkedArray) -> int:
    """In characters, with room for the filter's button."""
    longest = pc.max(pc.utf8_length(values)).as_py() or 0 if pa.types.is_string(values.type) else 0
    longest = len(f"{pc.max(values).as_py() or 0}") + 2 if pa.types.is_integer(values.type) else longest
    return min(max(len(name) + 5, longest + 2, 12 if pa.types.is_date32(values.type) else 11), _WIDEST)
