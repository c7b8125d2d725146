"""An audit's report, used in a real browser."""

import base64
import io
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.driving import densedet, encoded, invoke, write_files
from tests.report.stores import ODD, OPTIONS, rows, slots, texts, without

pytestmark = pytest.mark.slow


def middle_brightness(element):
    picture = Image.open(io.BytesIO(element.screenshot())).convert("L").resize((5, 5), Image.Resampling.BOX)
    return np.asarray(picture)[2, 2]


@pytest.mark.parametrize("width", [1366, 375])
def test_it_leads_from_the_latest_visits_to_what_to_refill_first(visit, stores, width):
    page = visit(stores / "audit", width)
    assert texts(page, "a.store, td .day") == ["North", "8 Mar 2026", ODD, "7 Mar 2026"]
    assert texts(page, "h1") == ["2 gaps to refill in 1 of 2 stores"]
    assert page.evaluate("document.documentElement.scrollWidth") == width

    page.click("a.store")
    assert texts(page, "[data-title='Refill first'] h3:has(.priority)") == [
        "1 Room for 4 Newly empty",
        "2 Room for 2 Empty since 1 Mar 2026",
    ]
    assert texts(page, "[data-title=Refilled] h3") == ["Had room for 2 Refilled"]
    assert texts(page, ".when")[:2] == ["Before · 1 Mar 2026", "Now · 8 Mar 2026"]
    before, now = page.locator(".crops .scene").all()[:2]
    assert middle_brightness(before) > middle_brightness(now) + 50
    assert page.evaluate("document.documentElement.scrollWidth") == width

    page.select_option("select", label="1 Mar 2026")
    page.get_by_text("This is not the latest visit.").wait_for()


def test_linked_photos_show_as_one_aisle_with_the_visits_totals(visit, stores):
    page, [north, _] = visit(stores / "audit"), rows(stores / "audit", "stores")
    page.click("a.store")
    shelves = texts(page, ".aisle .row b")
    assert (len(shelves), sum(map(int, shelves))) == (3, north["facings"])
    assert texts(page, ".aisle h3") == [f"2 linked photos {north['facings']} facings and 2 gaps, each counted once"]


def test_every_photo_can_be_found_and_has_its_rows_and_counts_drawn(visit, stores):
    page, shelves = visit(stores / "audit"), rows(stores / "audit", "rows")
    for photo in rows(stores / "audit", "photos"):
        page.fill("input[type=search]", photo["image"].upper())
        page.click(".results a")
        page.locator("dialog[open] h2", has_text=photo["image"].rpartition("/")[2]).wait_for()
        if photo["status"] == "ok":
            own = [f"Row {row['row']} {row['facings']}" for row in shelves if row["image"] == photo["image"]]
            assert texts(page, "dialog .row") == own
            assert page.locator("dialog polygon.facing").count() == photo["count"] > 30
        else:
            assert photo["reason"] in page.inner_text("dialog")
        page.keyboard.press("Escape")
        page.wait_for_url(lambda url: "photo=" not in url)


@pytest.mark.parametrize(
    ("name", "headline"), [("full.jpg", "No gap was found"), ("cut.jpg", "No shelf could be assessed")]
)
def test_a_lone_photo_without_gaps_is_shown_too(visit, stores, tmp_path, name, headline):
    photos = write_files(tmp_path / "photos", {name: (stores / "photos" / ODD / "2026-03-07" / name).read_bytes()})
    invoke("audit", photos, "--out", tmp_path / "audit", "--workers", 0)
    page = visit(tmp_path / "audit")
    assert name in texts(page, "[data-title=Photos]:has(.aisle, .card)")[0]
    assert texts(page, "h1") == [headline]


def test_a_viewer_without_scripts_gets_the_summary_and_crops(visit, stores):
    page = visit(stores / "audit", java_script_enabled=False)
    assert page.locator("main td:first-child").all_inner_texts() == ["North", ODD]
    assert page.locator("figcaption b").all_inner_texts() == ["Room for 4", "Room for 2"]


def test_a_small_report_is_whole_without_its_folder(visit, stores, tmp_path):
    shutil.copy(stores / "audit/report.html", tmp_path)
    page = visit(tmp_path)
    page.click("a.store")
    assert texts(page, ".aisle .row")
    assert page.locator(".absent, .notice").count() == 0
    pictures = re.findall(r"data:image/jpeg;base64,([\w+/=]+)", (tmp_path / "report.html").read_text())
    assert len(pictures) >= 4
    assert not any(Image.open(io.BytesIO(base64.b64decode(each))).getexif() for each in pictures)


def test_a_large_report_loads_from_its_folder_and_says_so_if_parted_from_it(visit, stores, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "densedet.report.audit.page.EMBEDDED_DATA_BYTES", {"lists": 0, "boxes": 0, "subjects": 0, "names": 0}
    )
    monkeypatch.setattr("densedet.report.audit.pictures.EMBEDDED_BYTES", 0)
    monkeypatch.setattr("densedet.report.audit.parts.PART_PHOTOS", 1)
    out = shutil.copytree(stores / "audit", tmp_path / "audit", ignore=shutil.ignore_patterns("report_files"))
    densedet("audit", stores / "photos", "--out", out, *OPTIONS)
    assert "data:image/jpeg;base64" not in (out / "report.html").read_text()
    seen = []
    for folder in (stores / "audit", out):
        page = visit(folder)
        page.click("a.store")
        texts(page, ".aisle .row")
        seen.append(texts(page, "main"))
    assert seen[0] == seen[1]

    shutil.rmtree(out / "report_files")
    page = visit(out)
    page.click("a.store")
    page.get_by_text("This visit's gaps and photos are not in this file").wait_for()
    assert "report_files" in texts(page, "main > :first-child.notice")[0]


def test_the_workbook_is_linked_only_from_its_own_folder(visit, stores, tmp_path):
    visit(stores / "audit").wait_for_selector("a[href='audit.xlsx']")
    page = visit(Path(shutil.copy(stores / "audit/report.html", tmp_path)).parent)
    page.evaluate("hasFolder()")
    assert page.locator("a[href='audit.xlsx']").count() == 0


def test_a_bookmark_opens_the_same_photo_after_the_next_audit(visit, stores, tmp_path):
    page = visit(stores / "audit")
    page.fill("input[type=search]", "right.jpg")
    page.click(".results a")
    page.wait_for_selector("dialog[open]")
    bookmark, title = page.evaluate("location.hash"), page.title()
    assert title == "right.jpg · North · 8\xa0Mar\xa02026 · Shelf audit"

    shutil.copytree(stores, tmp_path, dirs_exist_ok=True)
    write_files(tmp_path / "photos", {"Zürich/2026-03-09/a.jpg": encoded(without(slots(0, 0, 9), slots(1, 5, 9)))})
    densedet("audit", tmp_path / "photos", "--out", tmp_path / "audit", *OPTIONS)
    page = visit(tmp_path / "audit")
    page.goto(page.url + bookmark)
    assert "right.jpg" in texts(page, "dialog[open] h2")[0]
    page.goto(page.url.replace("right", "lost"))
    page.get_by_text("lost.jpg is not in this audit").wait_for()
    page.keyboard.press("Escape")
    page.fill("input[type=search]", "zurich")
    assert texts(page, ".results b") == ["Zürich"]
