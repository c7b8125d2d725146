"""A store stands as each of its shelves was last seen, and what is hidden is not seen."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from densedet.auditing import compare
from densedet.retail.changes.sights import SIGHTS
from densedet.training.scenes import draw_scene
from tests.driving import densedet, encoded, write_files
from tests.jobs.visits import FULL, HOLED, OPTIONS, changes, rows, slot
from tests.report.stores import sheets
from tests.retail import shots
from tests.retail.fixtures import PITCH, TOP, unit

pytestmark = pytest.mark.slow

A, HOLED_A, B = unit(FULL), unit(HOLED), unit(FULL[:3], seed=5).resize((700, 600))
OBSTACLES = {
    "dark coat": ((250, 120, 480, 700), (25, 25, 30)),
    "light coat": ((520, 200, 760, 700), (190, 180, 160)),
    "notice": ((330, 150, 560, 330), (245, 245, 240)),
    "post": ((600, 0, 670, 700), (110, 110, 115)),
}


def behind(photo, box, colour):
    ImageDraw.Draw(photo := photo.copy()).rectangle(box, colour)
    return photo


def stores(rng):
    coat, mixed = behind(A, (400, 130, 640, 640), (35, 35, 45)), shots.rearranged(A, TOP + PITCH * np.arange(1, 4), rng)
    two_high = shots.without(HOLED_A, *(slot(0, place) for place in range(8, 12)))
    return {
        "missed": {"03-01": [A, B], "03-02": [B], "03-03": [HOLED_A, B]},
        "retaken": {"03-01": [HOLED_A, B], "03-02": [B]},
        "hidden": {"03-01": [A], "03-02": [coat], "03-03": [HOLED_A]},
        "hidden gap": {"03-01": [HOLED_A], "03-02": [behind(HOLED_A, (400, 130, 640, 640), (200, 30, 40))]},
        "rearranged": {"03-01": [A], "03-02": [mixed]},
        "removed": {"01-01": [A, B], **{f"0{month}-01": [B] for month in range(2, 7)}},
        "above": {"03-01": [HOLED_A], "03-02": [two_high]},
        **{kind: {"03-01": [A], "03-02": [behind(A, *own)]} for kind, own in OBSTACLES.items()},
    }


def photos_in(folder, visits, rng):
    files = {
        f"{store}/2026-{day}/{number}.jpg": encoded(shots.shot(photo, rng), quality=92)
        for store, own in visits.items()
        for day, photos in own.items()
        for number, photo in enumerate(photos)
    }
    return write_files(folder / "photos", files)


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("sights"), np.random.default_rng(0)
    densedet("audit", photos_in(folder, stores(rng), rng), "--out", folder / "audit", *OPTIONS)
    return folder / "audit"


@pytest.mark.parametrize("store", ["missed", "hidden"])
def test_a_change_is_against_the_last_time_that_its_place_was_seen(audit, store):
    [change] = rows(audit, "changes", store)
    assert (change["status"], change["date"].day, change["previous_date"].day) == ("newly_empty", 3, 1)


def test_one_retaken_photo_leaves_the_rest_of_its_store_standing(audit):
    (whole, retaken), [store] = rows(audit, "visits", "retaken"), rows(audit, "stores", "retaken")
    assert (retaken["gaps"], store["gaps"], store["date"].day, store["oldest_date"].day) == (0, 1, 2, 1)
    assert store["facings"] == retaken["facings"] + store["earlier_facings"] == pytest.approx(whole["facings"], abs=3)
    assert [(gap["date"].day, gap["current"]) for gap in rows(audit, "gaps", "retaken")] == [(1, True)]
    assert [row[1].day for row in sheets(audit)["refill"] if row[0] == "retaken"] == [1]


@pytest.mark.parametrize("store", ["rearranged", "removed", "missed"])
def test_shelves_that_were_rearranged_removed_or_seen_again_do_not_count_twice(audit, store):
    assert rows(audit, "stores", store)[0]["facings"] == rows(audit, "visits", store)[-1]["facings"]


@pytest.mark.parametrize("kind", OBSTACLES)
def test_a_half_hidden_facing_that_still_counts_does_not_also_stand_from_before(audit, kind):
    assert rows(audit, "stores", kind)[0]["facings"] == rows(audit, "visits", kind)[0]["facings"]


def test_a_hidden_gap_is_not_seen(audit):
    assert changes(audit, "hidden gap", 2) == [("not_seen", 4, 1)]


@pytest.mark.parametrize("kind", OBSTACLES)
def test_what_stands_in_the_way_is_no_sell_out(audit, kind):
    assert rows(audit, "changes", kind) == rows(audit, "gaps", kind) == []


def test_a_gap_above_an_old_one_is_a_gap_of_its_own(audit):
    assert changes(audit, "above", 2) == [("newly_empty", 4, 2), ("still_empty", 4, 1)]
    assert all(row["y2"] - row["y1"] < PITCH for row in rows(audit, "changes", "above"))


def test_a_much_hidden_photo_is_to_be_taken_again(tmp_path):
    glare = Image.radial_gradient("L").resize((700, 700)).point(lambda level: min(700 - 4 * level, 255))
    (photo := A.copy()).paste("white", (150, -30), glare)
    result = densedet(
        "audit", write_files(tmp_path / "in", {"a.jpg": encoded(photo)}), "--out", tmp_path / "out", "--workers", 0
    )
    assert ("hidden" in rows(tmp_path / "out", "photos", None)[0]["flags"], result["to_retake"], result["gaps"]) == (
        True,
        1,
        0,
    )


def test_photos_without_a_store_all_count_though_only_the_latest_are_sought(tmp_path, monkeypatch):
    monkeypatch.setattr(compare, "SIGHTS", SIGHTS._replace(most_photos_without_store=0))
    other = [draw_scene(3).image]
    photos = photos_in(
        tmp_path, {"any": {"03-01": [HOLED_A], "03-02": other, "03-03": other}}, np.random.default_rng(0)
    )
    result = densedet("audit", photos, "--out", tmp_path / "audit", "--pattern", "*/{date}/*", "--workers", 0)
    first, _, last = rows(tmp_path / "audit", "visits", None)
    assert (result["facings"], result["gaps"]) == (first["facings"] + last["facings"], 1 + last["gaps"])
