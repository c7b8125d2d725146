"""audit.xlsx: a summary, a list of what to refill, and the audit's tables."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from densedet.analytics.tables import AuditTables
from densedet.report.audit.overview import Overview
from densedet.report.audit.sheets import COUNT, DATE, HEADER, INK, SHARE, TEXT, Style, Workbook, workbook
from densedet.storage.location import Location

WORKBOOK = "audit.xlsx"
MAX_ROWS = 200_000
"""A longer table is left to its Parquet file. A sheet could hold five times as many, but would take minutes to open."""
TABLES = {
    "refill": "Each store's gaps as last seen, in the order in which to refill them",
    "stores": "Each store as it stands now, the emptiest first",
    "visits": "Every visit, with its changes since its shelves were last seen",
    "changes": "Places that are newly empty, still empty, refilled or not seen",
    "gaps": "The gaps of all visits, each once",
    "products": "Facings and share of shelf, by visit and product",
    "availability": "Whether each product is in stock, and since when it is out, by visit",
    "brands": "Facings and share of shelf, by visit and brand",
    "planograms": "Compliance with the plan, by visit and bay",
    "compliance": "Every planned facing, with its status",
    "unplanned": "Facings that the plan has no place for",
    "decisions": "Each of a person's corrections, and what became of it",
    "ignored": "The regions of each photo in which nothing counts",
    "photos": "Every file, with its count or the reason why it has none",
    "rows": "The shelves in each photo",
    "detections": "The facings in each photo. Filter by 'counted' to have each once",
    "gap_sightings": "The gaps in each photo, also those that a linked photo shows better",
    "sections": "Which photos are linked, and where each lies among the others",
}
_SUMMARY_ROWS = 15
_LEADING = ("rank", "store", "date")
_SOFT: Style = {"font_color": "#5b6573"}


def write_workbook(file: Location, tables: AuditTables, overview: Overview, notices: Sequence[str]) -> None:
    lengths = {name: tables.length(name) for name in TABLES if name in ("refill", *tables.names)}
    with file.writing() as stream, workbook(stream) as book:
        _write_summary(_Summary(book), overview, notices, lengths)
        for name, length in lengths.items():
            if length > MAX_ROWS:
                book.book.add_worksheet(name).write_string(0, 0, _left_out(name, length))
            else:
                table = pa.concat_tables(read() for read in tables.slices(name))
                leading = [column for column in _LEADING if column in table.column_names]
                rest = [column for column in table.column_names if column not in leading]
                rest = [column for column in rest if name != "refill" or table[column].null_count < max(length, 1)]
                book.add_table(name, table.select(leading + rest), _style, frozen=len(leading))


def _left_out(name: str, length: int) -> str:
    source = "gaps" if name == "refill" else name
    return f"Not in this workbook: {length:,} rows are too many. All are in {source}.parquet and {source}.csv."


def _style(field: pa.Field) -> Style:
    if pa.types.is_string(field.type):
        return TEXT
    if pa.types.is_date(field.type):
        return DATE
    if pa.types.is_integer(field.type):
        return {"num_format": "0"} if field.name in ("facing", "gap", "before_gap") else COUNT
    is_share = "share" in field.name or field.name in ("confidence", "occupancy", "score", "compliance", "availability")
    return SHARE if is_share else {}


class _Summary:
    """The first sheet, written from the top down."""

    def __init__(self, book: Workbook) -> None:
        self._book, self.sheet, self.row = book.book, book.book.add_worksheet("summary"), 0
        self.sheet.hide_gridlines(2)
        self.sheet.set_column(0, 0, 44)
        self.sheet.set_column(1, 9, 15)
        self.sheet.fit_to_pages(1, 0)

    def line(self, *cells: tuple[Any, Style]) -> None:
        for column, (value, style) in enumerate(cells):
            write = self.sheet.write_string if isinstance(value, str) else self.sheet.write
            write(self.row, column, value, self._book.add_format(style))
        self.row += 1

    def link(self, sheet: str) -> None:
        """Makes the first cell of the line above lead to a sheet."""
        self.sheet.write_url(self.row - 1, 0, f"internal:'{sheet}'!A1", string=sheet)

    def heading(self, text: str) -> None:
        self.row += 1
        self.line((text, {"bold": True, "font_size": 13, "font_color": INK}))

    def table(self, title: str, rows: pa.Table, headings: dict[str, str], sheet: str) -> None:
        """The first rows, in those of the columns that have any value."""
        fields = [rows.field(name) for name in headings if name in rows.column_names and rows[name].drop_null()]
        styles = [_style(field) | {"align": "right" if place else "left"} for place, field in enumerate(fields)]
        self.heading(title)
        self.line(*((headings[field.name], HEADER | own) for field, own in zip(fields, styles, strict=True)))
        for row in rows.slice(0, _SUMMARY_ROWS).to_pylist():
            self.line(*((row[field.name], own) for field, own in zip(fields, styles, strict=True)))
        if len(rows) > _SUMMARY_ROWS:
            self.line((f"And {len(rows) - _SUMMARY_ROWS:,} more: see the sheet {sheet}.", _SOFT))


def _write_summary(summary: _Summary, overview: Overview, notices: Sequence[str], lengths: dict[str, int]) -> None:
    summary.line((overview.headline, {"bold": True, "font_size": 18, "font_color": INK}))
    summary.line((overview.scope, _SOFT))
    for notice in notices:
        summary.line((notice, {"font_color": "#9a5b00"}))
    summary.row += 1
    for label, value, meaning in overview.figures:
        style = (SHARE if isinstance(value, float) else COUNT) | {"bold": True}
        summary.line((label, {}), (value, style), (meaning, _SOFT | {"indent": 1}))

    if overview.latest["store"].drop_null():
        stores = {"store": "Store", "date": "Visit", "empty_share": "Looks empty", "facings": "Facings", "gaps": "Gaps"}
        stores |= {
            "newly_empty": "Newly empty",
            "refilled": "Refilled",
            "availability": "In stock",
            "compliance": "As planned",
        }
        summary.table("Stores, the emptiest first", overview.latest, stores | {"to_retake": "To take again"}, "stores")
    if overview.products and (out := _with_any(overview.products, "stores_out")):
        summary.table("Out of stock", out, {"product": "Product", "stores_out": "Stores"}, "availability")
    if overview.products and (missing := _with_any(overview.products, "missing_facings")):
        headings = {
            "product": "Product",
            "stores_with_gaps": "Stores",
            "missing_facings": "Missing",
            "facings": "On the shelf",
        }
        summary.table("Probably missing from the gaps", missing, headings, "refill")
    shares = {"facings": "Facings", "share": "Share", "width_share": "By width", "missing_facings": "Missing"}
    for name, rows in (("brand", overview.brands), ("product", overview.products)):
        if rows:
            headings = {name: name.title()} | shares
            summary.table(f"Share of shelf by {name}", _unknown_first(rows, name), headings, f"{name}s")

    summary.heading("Every file accounted for")
    for label, count in overview.files:
        summary.line((label, {}), (count, COUNT))
    summary.line(("Files, of all visits", {"top": 1}), (sum(count for _, count in overview.files), COUNT | {"top": 1}))

    summary.heading("Sheets")
    for name, length in lengths.items():
        note = _left_out(name, length) if length > MAX_ROWS else TABLES[name]
        summary.line((name, {}), (length, {"num_format": '[=1]0 "row";#,##0 "rows"'}), (note, _SOFT | {"indent": 1}))
        summary.link(name)


def _with_any(products: pa.Table, column: str) -> pa.Table:
    """The named ones, those with the most first."""
    named = pc.and_(products["product"].is_valid(), pc.greater(products[column], 0))
    return products.filter(named).sort_by([(column, "descending")])


def _unknown_first(shares: pa.Table, name: str) -> pa.Table:
    """So that it is never among the rows left off. Of the others, only those with facings are kept."""
    unknown = pc.invert(shares["known"]) if name == "brand" else shares[name].is_null()
    labels = pc.if_else(unknown, "(unknown)", shares[name].fill_null("(no brand given)"))
    labelled = shares.set_column(shares.column_names.index(name), name, labels)
    found = pc.and_not(pc.greater(shares["facings"], 0), unknown)
    return pa.concat_tables([labelled.filter(unknown), labelled.filter(found)])
