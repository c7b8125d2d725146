import datetime
import io
import zipfile

import pyarrow as pa
from lxml import etree
from python_calamine import CalamineWorkbook

from densedet.report.audit import sheets


def written(table):
    file = io.BytesIO()
    with sheets.workbook(file) as book:
        book.add_table("table", table, lambda field: sheets.DATE if field.type == pa.date32() else {})
    file.seek(0)
    return file


def sheet_xml(table):
    return etree.fromstring(zipfile.ZipFile(written(table)).read("xl/worksheets/sheet1.xml"))


def read_back(table):
    book = CalamineWorkbook.from_filelike(written(table))
    return book.get_sheet_by_name("table", load_merged_cells=False).to_python()


def test_text_comes_back_as_it_was_and_is_never_a_formula():
    texts = ["=1+1", "007", "+41 44", "@SUM(A1)", "<b>&amp;", " a  b ", "1e5", "2026-03-01", "a\nb", "店 🛒", "TRUE"]
    texts += ["bell\x07", "a\rb", "_x0041_"]
    table = pa.table({"=text": texts})
    assert [cell for [cell] in read_back(table)] == ["=text", *texts]
    sheet = sheet_xml(table)
    assert not sheet.findall(".//{*}f")


def test_values_keep_their_types_and_what_was_not_measured_stays_empty():
    day = datetime.date(2026, 3, 8)
    columns = {"date": [day, None], "since": [None, day], "count": [None, 0], "share": [1e-7, float("nan")]}
    columns["latest"] = [True, False]
    assert read_back(pa.table(columns))[1:] == [[day, "", "", 1e-7, True], ["", day, 0, "", False]]


def test_every_row_of_a_long_table_is_under_a_frozen_header_and_its_filter():
    table = pa.table({"n": range(20_000), "name": ["a", None] * 10_000})
    assert [row[0] for row in read_back(table)[1:]] == list(range(20_000))
    sheet = sheet_xml(table)
    assert sheet.find(".//{*}pane").get("state") == "frozen"
    assert {sheet.find(f".//{{*}}{name}").get("ref") for name in ("autoFilter", "dimension")} == {"A1:B20001"}


def test_text_too_long_for_a_cell_says_that_it_is_cut():
    [_, [cell]] = read_back(pa.table({"text": ["x" * 40_000]}))
    assert (len(cell), cell[-6:]) == (32_767, " [cut]")
