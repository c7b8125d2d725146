"""Products, brands and the plan, in an audit's report and workbook."""

import shutil
from collections import Counter

import pytest

from tests.driving import densedet, encoded, write_files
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
