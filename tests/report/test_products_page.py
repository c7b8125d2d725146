"""Products, brands and the plan, in an audit's report and workbook."""

import shutil
from collections import Counter

import pytest

from tests.driving import densedet, encoded, wait_for, write_files
from tests.report.stores import FULL, OPTIONS, rows, sheets, slots, texts

pytestmark = pytest.mark.slow

NAMES = {(row, first): f"<b>{row}_{first}" for row in range(3) for first in range(0, 20, 4)}
GONE = NAMES[1, 8]


@pytest.fixture(scope="module")
def audit(stores, tmp_path_factory):
    """Each four places hold one product, and each shelf one brand. The plan is of North's full shelves."""
    folder, files = tmp_path_factory.mktemp("products"), {}
    for (row, first), name in NAMES.items():
        left, _, right, floor = slots(row, first, 1)
        files[f"catalog/{name}.png"] = encoded(FULL.crop((left, floor - 92, right, floor)), "PNG")
    brands = [f"{name},=Brand {row},00{row}{first:010}" for (row, first), name in NAMES.items()]
    plan = [f"North,{name},{row + 1},{first + 1},4" for (row, first), name in NAMES.items()]
    files["catalog/catalog.csv"] = "\n".join(["product,brand,gtin", *brands])
    files["plan.csv"] = "\n".join(["store,product,shelf,position,facings", *plan])
    write_files(folder, files)
    out = shutil.copytree(stores / "audit", folder / "audit")
    known = ("--catalog", folder / "catalog", "--planogram", folder / "plan.csv")
    densedet("audit", stores / "photos", "--out", out, *OPTIONS, *known)
    return out


def at_north(audit, table):
    return [row for row in rows(audit, table) if (row["store"], row["date"].day) == ("North", 8)]


def test_a_gap_names_its_product_and_how_that_is_known(visit, audit):
    page = visit(audit)
    assert texts(page, ".card .product")[0] == f"Probably {GONE} because it stood here at an earlier visit"
    assert sheets(audit)["refill"][1].count(GONE) == 1


def test_the_shares_of_all_stores_include_the_unknown_facings(visit, audit):
    latest = [row for row in rows(audit, "brands") if row["date"].day > 1]
    facings = Counter()
    for row in latest:
        facings[row["brand"] or "Unknown"] += row["facings"]
    shares, page = {brand: count / facings.total() for brand, count in facings.items() if count}, visit(audit)
    legend = dict(each.removesuffix("%").rsplit(maxsplit=1) for each in texts(page, ".legend span"))
    assert {brand: float(text) / 100 for brand, text in legend.items()} == pytest.approx(shares, abs=6e-4)
    assert len(texts(page, "tfoot tr:has-text('Unknown')")) == 2
    summary = {row[0].strip("()").title(): row[2] for row in sheets(audit)["summary"]}
    assert {brand: summary[brand] for brand in shares} == pytest.approx(shares)


@pytest.mark.parametrize("width", [1366, 375])
def test_plan_and_shelf_are_drawn_with_the_score(visit, audit, width):
    page, [bay] = visit(audit, width), at_north(audit, "planograms")
    page.click("a.store")
    page.wait_for_selector("polygon.planned")
    assert texts(page, "summary b") == [f"{bay['score']:.0%} as planned"]
    assert page.locator(".cell").count() == 60
    assert page.locator(".cell.empty").count() == bay["empty"] == 6
    assert page.locator("polygon.planned.ok").count() == bay["ok"] > 30
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_gtin_keeps_its_leading_zeros_in_the_workbook(audit):
    header, *products = sheets(audit)["products"]
    assert "0000000000004" in [row[header.index("gtin")] for row in products]


def test_a_phone_finds_where_a_product_is_out_and_since_when(visit, audit):
    page = visit(audit, 375)
    page.fill("input[type=search]", GONE.replace("_", " "))
    page.get_by_text("Out in 1 store").click()
    assert "North Out since 8 Mar 2026" in texts(page, "[data-title=Stores] tbody tr:has(.out)")[0]
    assert page.title() == f"{GONE} · Shelf audit"
    assert texts(page, ".chart figcaption")[0].startswith("In stock")
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_phone_shows_compliance_retakes_and_a_facings_name(visit, audit):
    page = visit(audit, 375, has_touch=True)
    for title in ("As planned", "In stock", "Take again"):
        assert page.locator(f"td[data-title='{title}']").first.is_visible()
    page.fill("input[type=search]", "whole.jpg")
    page.click(".results a")
    page.locator("dialog polygon.facing").first.tap()
    assert texts(page, ".told")[0].split(" · ")[0] in NAMES.values()


def test_a_search_says_how_many_more_it_found(visit, audit):
    page = visit(audit)
    page.fill("input[type=search]", "<b>")
    assert len(texts(page, ".results a")) == 8
    page.get_by_text(f"Show more products ({len(NAMES) - 8} left)").click()
    assert len(texts(page, ".results a")) == len(NAMES)


@pytest.mark.parametrize("way", ["back", "reload"])
def test_the_place_on_a_page_is_kept(visit, audit, way):
    page = visit(audit)
    page.click("[data-title='Share of shelf'] .more:visible")
    link = page.locator("[data-title='Share of shelf'] .product a").last
    link.scroll_into_view_if_needed()
    place, listed = page.evaluate("scrollY"), texts(page, "[data-title='Share of shelf'] .product")
    wait_for(lambda: page.evaluate("history.state?.scroll === scrollY"), 10)
    if way == "back":
        link.click()
        page.wait_for_selector(".subject")
    page.go_back() if way == "back" else page.reload()
    wait_for(lambda: page.evaluate("scrollY") == place, 10)
    assert (place > 500, texts(page, "[data-title='Share of shelf'] .product")) == (True, listed)


def test_a_print_has_all_and_a_product_that_fell_to_nothing_is_among_the_changes(visit, audit):
    page = visit(audit)
    page.click("a.store")
    page.wait_for_selector(".more:visible")
    page.evaluate(
        "window.print = () => (document.body.dataset.folded = document.querySelectorAll('.more:not([hidden])').length)"
    )
    page.get_by_role("button", name="Print").click()
    assert page.wait_for_selector("[data-folded]").get_attribute("data-folded") == "0"
    assert any(GONE in row and "0 \u22124" in row for row in texts(page, "[data-title='Share of shelf'] tr"))
    assert "2 position 9" in texts(page, "[data-title='Plan and shelf'] td")
