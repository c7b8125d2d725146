import csv
import datetime
import shutil
import subprocess

import pytest

from tests.driving import densedet
from tests.report.stores import ODD, OPTIONS, rows, sheets

pytestmark = pytest.mark.slow


def records(sheet):
    return [dict(zip(sheet[0], [None if cell == "" else cell for cell in row], strict=True)) for row in sheet[1:]]


def test_every_table_is_a_sheet_with_the_same_values_and_with_store_and_date(stores):
    book, tables = sheets(stores / "audit"), {file.stem for file in stores.glob("audit/*.parquet")}
    assert book.keys() == {"summary", "refill", *tables}
    for name in tables:
        assert records(book[name]) == rows(stores / "audit", name) != []
        assert {"store", "date"} <= set(book[name][0][:3])


def test_the_summary_and_the_refill_list_are_of_the_latest_visits(stores):
    book = sheets(stores / "audit")
    figures = {row[0]: row[1] for row in reversed(book["summary"])}
    assert figures["Facings"] == sum(store["facings"] for store in rows(stores / "audit", "stores"))
    assert [figures[name] for name in ("Gaps", "Newly empty", "Still empty", "Refilled")] == [2, 1, 1, 1]
    assert figures[ODD] == datetime.date(2026, 3, 7)
    refill = [(gap["priority"], gap["missing_facings"], gap["status"]) for gap in records(book["refill"])]
    assert refill == [(1, 4, "newly_empty"), (2, 2, "still_empty")]


def test_a_table_that_is_too_long_is_left_out_whole_and_the_workbook_says_where_it_is(stores, tmp_path, monkeypatch):
    monkeypatch.setattr("densedet.report.audit.workbook.MAX_ROWS", 100)
    out = shutil.copytree(stores / "audit", tmp_path / "audit")
    densedet("audit", stores / "photos", "--out", out, *OPTIONS)
    book = sheets(out)
    [[note]] = book["detections"]
    assert f"{len(rows(out, 'detections'))} rows" in note
    assert "detections.parquet" in note
    assert any(note in row for row in book["summary"])
    assert len(book["photos"]) == 1 + 5


def test_libreoffice_shows_names_as_text_and_dates_as_dates(stores, tmp_path):
    if not (program := shutil.which("soffice")):
        pytest.skip("LibreOffice is not installed")
    each_sheet_as_shown = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,true,false,false,-1"
    command = [program, f"-env:UserInstallation={tmp_path.as_uri()}/profile", "--headless", "--convert-to"]
    subprocess.run([*command, each_sheet_as_shown, stores / "audit/audit.xlsx"], cwd=tmp_path, check=True, timeout=300)
    shown = list(csv.DictReader((tmp_path / "audit-stores.csv").read_text().splitlines()))
    assert [(row["store"], row["date"], row["retake"]) for row in shown] == [
        ("North", "2026-03-08", "FALSE"),
        (ODD, "2026-03-07", "FALSE"),
    ]
    assert shown[0]["empty_share"] == f"{rows(stores / 'audit', 'stores')[0]['empty_share']:.1%}"
