"""Which products are out, where and since when."""

import shutil

import numpy as np
import pytest

from tests.driving import densedet, encoded, invoke, refusal, write_files
from tests.report.stores import FULL, OPTIONS, rows, slots, without
from tests.retail.shots import shot

pytestmark = pytest.mark.slow

NAMES = {(row, first): f"P{row}-{first}" for row in range(3) for first in range(0, 20, 4)}
WENT, NEXT, CAME, NEVER = (0, 8), (0, 12), (0, 0), (1, 0)
"""Each has a colour of its own. Some of the other cartons differ only in small print."""


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """North's third visit shows only its left end. South never has one product."""
    folder, rng = tmp_path_factory.mktemp("chain"), np.random.default_rng(0)

    def lacking(*products):
        return without(*(slots(*each, 4) for each in products))

    photos = {
        "North/2026-03-01": shot(lacking(CAME), rng),
        "North/2026-03-08": shot(lacking(WENT, NEXT), rng),
        "North/2026-03-15": shot(lacking(WENT, NEXT), rng, 0, 0.4),
        "North/2026-03-22": shot(lacking(WENT), rng),
        "South/2026-03-01": shot(lacking(NEVER), rng),
    }
    files = {f"photos/{name}/a.jpg": encoded(photo, quality=95) for name, photo in photos.items()}
    for place, name in NAMES.items():
        left, _, right, floor = slots(*place, 1)
        files[f"catalog/{name}.png"] = encoded(FULL.crop((left, floor - 92, right, floor)), "PNG")
    write_files(folder, files | {"list.csv": f"product,store\n{NAMES[NEVER]},South\nLiquorice,\n"})
    command = ["audit", folder / "photos", "--catalog", folder / "catalog", *OPTIONS]
    densedet(*command, "--out", folder / "audit", "--must-stock", folder / "list.csv", "--overlays")
    return folder, command


def history(audit, store, product):
    own = (row for row in rows(audit, "availability") if (row["store"], row["product"]) == (store, product))
    return [(row["status"], row["facings"], row["out_since"] and row["out_since"].day) for row in own]


def test_a_product_is_out_from_the_visit_that_missed_it_until_it_is_back(chain):
    stocked, unseen, out = ("in_stock", 4, None), ("not_seen", None, None), ("out", 0, 8)
    assert history(chain[0] / "audit", "North", NAMES[WENT]) == [stocked, out, unseen, out]
    assert history(chain[0] / "audit", "North", NAMES[NEXT]) == [stocked, out, unseen, stocked]
    assert [each[0] for each in history(chain[0] / "audit", "North", NAMES[CAME])] == ["in_stock"] * 3
    assert history(chain[0] / "audit", "North", NAMES[0, 16]) == [stocked, stocked, unseen, stocked]


def test_a_listed_product_is_out_though_it_never_was_there_unless_it_has_no_picture(chain):
    assert history(chain[0] / "audit", "South", NAMES[NEVER]) == [("out", 0, 1)]
    assert history(chain[0] / "audit", "South", "Liquorice") == [("unsure", None, None)]


def test_a_gap_of_two_products_names_both_and_they_have_gone(chain):
    gaps = [row for row in rows(chain[0] / "audit", "gaps") if row["date"].day == 8]
    gap = max(gaps, key=lambda row: row["missing_facings"])
    assert sum(row["missing_facings"] for row in gaps) == 8
    assert set(gap["products"].split("; ")) == {NAMES[WENT], NAMES[NEXT]}
    assert [row["products"] for row in rows(chain[0] / "audit", "gaps") if row["date"].day == 22] == [NAMES[WENT]]
    moved = {row["product"]: row["status"] for row in rows(chain[0] / "audit", "products") if row["date"].day == 8}
    assert {name: status for name, status in moved.items() if status} == {
        NAMES[WENT]: "gone",
        NAMES[NEXT]: "gone",
        NAMES[CAME]: "new",
    }


@pytest.fixture
def listed(chain, tmp_path):
    shutil.copytree(chain[0] / "audit", tmp_path / "audit")

    def command(text):
        return *chain[1], "--out", tmp_path / "audit", "--must-stock", write_files(tmp_path, {"l.csv": text}) / "l.csv"

    return command


@pytest.mark.parametrize(
    "text",
    [
        "Core range, week 9\n\nStore Name;Product Name;Note\nSOUTH ;p1-0;new\n;;\n;Liquorice;\n",
        "\ufeffproduct\tstore\r\nP1-0\tSouth\r\nproduct\tstore\r\nLiquorice\r\nP1-0\tSouth\r\n",
    ],
)
def test_a_list_reads_alike_however_it_was_saved_and_needs_no_other_work(chain, listed, tmp_path, text):
    assert densedet(*listed(text))["worker_seconds"] == {}
    assert rows(tmp_path / "audit", "availability") == rows(chain[0] / "audit", "availability")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("P1-0\nP1-8\n", "no column named product"),
        ("product\n", "lists no product"),
        ("product\nTea\n", "there is no product Tea"),
        ("product,store\nP1-0,East\n", "no photo is of those"),
    ],
)
def test_a_list_that_cannot_be_meant_is_refused(listed, text, cause):
    assert cause in refusal(*listed(text))


def test_a_list_needs_names_and_says_which_stores_have_no_photos(chain, listed, tmp_path):
    assert "no photo: East" in invoke(*listed("product,store\nP1-0,East\nP1-0,South\n")).stderr
    assert "Add --catalog" in refusal(*chain[1][:2], "--out", tmp_path / "other", "--must-stock", tmp_path / "l.csv")


def test_overlays_are_drawn_again_with_names(chain, tmp_path):
    overlay = "overlays/South/2026-03-01/a.jpg.jpg"
    out = shutil.copytree(chain[0] / "audit", tmp_path / "audit")
    densedet(*chain[1][:2], *OPTIONS, "--out", out, "--overlays")
    assert (out / overlay).read_bytes() != (chain[0] / "audit" / overlay).read_bytes()
