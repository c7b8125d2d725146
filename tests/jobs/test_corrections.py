"""corrections.csv, written by hand, and what audits, exports and trainings make of it."""

import csv
import shutil
from unittest.mock import ANY

import numpy as np
import pyarrow.parquet as pq
import pytest

from densedet.training.scenes import draw_scene
from tests.driving import densedet, encoded, refusal, write_files
from tests.jobs.visits import FULL, HOLED, OPTIONS, slot
from tests.packs import pack_shot, shelf, write_shelves
from tests.retail import shots
from tests.retail.fixtures import FACING, LEFT, unit

pytestmark = pytest.mark.slow

WHOLE, HOLE = unit(HOLED), [*slot(1, 8)[:2], *slot(1, 11)[2:]]
FIRST, SHIFT = "shop/2026-03-01", 290
VIEWS = {
    f"{FIRST}/left.jpg": encoded(WHOLE.crop((0, 0, 750, WHOLE.height)), quality=95),
    f"{FIRST}/right.jpg": encoded(WHOLE.crop((SHIFT, 0, *WHOLE.size)), quality=95),
}
LEFT_VIEW, RIGHT_VIEW = VIEWS


def in_right(box):
    return np.subtract(box, (SHIFT, 0, SHIFT, 0)).tolist()


def table(run, name, **wanted):
    return [row for row in pq.read_table(run / f"{name}.parquet").to_pylist() if wanted.items() <= row.items()]


def correct(run, *rows):
    """Each is an image, a box or None, an action and perhaps a value."""
    run.mkdir(exist_ok=True)
    with (run / "corrections.csv").open("w", newline="") as file:
        cells = ([image, *(box or [""] * 4), *rest] for image, box, *rest in rows)
        csv.writer(file).writerows([["image", "x1", "y1", "x2", "y2", "action", "value"], *cells])


def statuses(run):
    return [row["status"] for row in table(run, "decisions")]


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corrected")
    result = densedet("audit", write_files(folder / "photos", VIEWS), "--out", folder / "run", *OPTIONS)
    assert (result["facings"], result["gaps"], result["sections"], result["corrections"]) == (76, 1, 1, None)
    return folder


@pytest.fixture
def run(audited, tmp_path):
    shutil.copytree(audited, tmp_path, dirs_exist_ok=True)
    return tmp_path / "run"


def audit(run, *options):
    return densedet("audit", run.parent / "photos", "--out", run, *OPTIONS, *options)


def test_a_correction_holds_for_every_view_and_the_tables_say_so(run):
    ids = {row["facing"] for row in table(run, "detections")}
    correct(run, (LEFT_VIEW, slot(0, 9), "not_product"), (RIGHT_VIEW, in_right(slot(2, 9)), "name", "=Tea"))
    result = audit(run)
    assert (result["facings"], result["images"]["reused"], result["corrections"]["applied"]) == (75, 2, 2)
    decided = table(run, "detections", decided="name")
    assert [(row["image"], row["product"]) for row in decided] == [(LEFT_VIEW, "=Tea"), (RIGHT_VIEW, "=Tea")]
    assert len(ids - {row["facing"] for row in table(run, "detections")}) == 1
    assert sum(row["facings"] for row in table(run, "rows")) == len(table(run, "detections"))
    assert "'=Tea" in (run / "decisions.csv").read_text()


def test_an_added_facing_takes_its_room_from_the_gap_in_every_view(run):
    correct(run, (RIGHT_VIEW, in_right(slot(1, 8)), "add_product", "Tea"), (LEFT_VIEW, slot(0, 1), "add_product"))
    result = audit(run)
    assert (result["facings"], result["gaps"], result["missing_facings"]) == (77, 1, 3)
    assert [row["row"] for row in table(run, "detections", product="Tea", decided="add_product")] == [2]


def test_gaps_are_denied_and_added_and_the_later_word_holds(run):
    denial, addition = (RIGHT_VIEW, in_right(HOLE), "not_gap"), (LEFT_VIEW, HOLE, "add_gap")
    correct(run, addition, denial)
    assert (audit(run)["gaps"], statuses(run), table(run, "gap_sightings")) == (0, ["overruled", "applied"], [])
    assert {row["occupancy"] for row in table(run, "rows")} == {1}
    correct(run, denial, addition, (LEFT_VIEW, slot(3, 9), "not_product"), (LEFT_VIEW, slot(3, 9), "add_gap"))
    audit(run)
    found = sorted(
        (row["row"], row["missing_facings"], row["confidence"], row["decided"]) for row in table(run, "gaps")
    )
    assert found == [(2, 4, 1, "add_gap"), (4, 1, 1, "add_gap")]


def test_a_gap_that_only_a_comparison_finds_can_be_denied(tmp_path):
    full = unit(FULL)
    files = {f"{FIRST}/a.jpg": full, "shop/2026-03-08/a.jpg": shots.without(full, slot(1, 5))}
    write_files(tmp_path / "photos", {name: encoded(photo, quality=95) for name, photo in files.items()})
    run = tmp_path / "run"
    assert audit(run, "--gap-threshold", 1)["changes"]["newly_empty"] == 1
    correct(run, ("shop/2026-03-08/a.jpg", slot(1, 5), "not_gap"))
    assert (audit(run, "--gap-threshold", 1)["gaps"], table(run, "changes"), statuses(run)) == (0, [], ["applied"])


def test_it_outlasts_a_new_name_new_photos_another_threshold_and_another_merger(run):
    correct(run, (LEFT_VIEW, slot(0, 1), "name", "Tea"), (LEFT_VIEW, slot(0, 2), "not_product"))
    written, photos = (run / "corrections.csv").read_bytes(), run.parent / "photos"
    (photos / LEFT_VIEW).rename(photos / FIRST / "renamed.jpg")
    assert audit(run)["facings"] == 75
    write_files(photos, {LEFT_VIEW: encoded(WHOLE.resize((900, 650)), quality=95)})
    assert (audit(run)["facings"], statuses(run)) == (75, ["applied"] * 2)
    assert {row["image"] for row in table(run, "decisions")} == {f"{FIRST}/renamed.jpg"}
    assert (audit(run, "--count-threshold", 0.999)["facings"], statuses(run)) == (1, ["applied", "unfit"])
    assert (audit(run, "--merger", "nms")["images"]["reused"], statuses(run)) == (0, ["applied"] * 2)
    assert (run / "corrections.csv").read_bytes() == written


def test_one_that_fits_nothing_is_listed_with_the_reason(run):
    rows = [
        ("gone.jpg", slot(0, 0), "not_product"),
        ("left.jpg", slot(1, 9), "name", "Tea"),
        (LEFT_VIEW, slot(0, 0), "not_gap"),
        (LEFT_VIEW, [5000, 0, 5100, 100], "add_product"),
    ]
    correct(run, *rows)
    result = audit(run)
    assert (result["facings"], result["gaps"], result["corrections"]["unfit"]) == (76, 1, 4)
    reasons = [
        "the audit has no photo gone.jpg",
        "no facing is found there",
        "no gap is found there",
        "its box lies outside the photo",
    ]
    assert [(row["line"], row["reason"]) for row in table(run, "decisions")] == list(enumerate(reasons, 2))
    assert "Corrections that fit nothing now: 4" in (run / "report.html").read_text()


@pytest.mark.parametrize("workers", [0, 2])
def test_an_ignored_region_carries_over_also_past_a_visit_that_missed_it(tmp_path, workers):
    rng, photos, other = np.random.default_rng(0), tmp_path / "photos", draw_scene(0).image
    emptied = shots.without(WHOLE, slot(0, 15), slot(0, 16))
    later = {"03-08": other, "03-15": shots.shot(emptied, rng), "03-22": shots.shot(emptied, rng)}
    write_files(
        photos,
        {f"shop/2026-{day}/a.jpg": encoded(photo, quality=92) for day, photo in {"03-01": WHOLE, **later}.items()},
    )
    correct(run := tmp_path / "run", (f"{FIRST}/a.jpg", [LEFT + 8 * FACING, 0, *WHOLE.size], "ignore"))
    audit(run, "--workers", workers)
    assert [(row["facings"], row["gaps"]) for row in table(run, "visits")] == [(32, 0), ANY, (32, 0), (32, 0)]
    assert {row["before_image"] for row in table(run, "changes")} <= {"shop/2026-03-08/a.jpg"}
    assert [row["date"].day for row in table(run, "ignored")] == [1, 15, 22]


def test_a_region_that_is_ignored_later_leaves_the_stores_state(tmp_path):
    files = {f"{FIRST}/a.jpg": encoded(WHOLE, quality=95), "shop/2026-03-08/a.jpg": encoded(WHOLE, quality=90)}
    write_files(tmp_path / "photos", files)
    correct(run := tmp_path / "run", ("shop/2026-03-08/a.jpg", [LEFT + 8 * FACING, 0, *WHOLE.size], "ignore"))
    result = audit(run)
    assert (result["facings"], result["gaps"], table(run, "changes")) == (32, 0, [])


def test_photos_are_parted_also_through_a_third_and_joined(run):
    write_files(run.parent / "photos", {f"{FIRST}/whole.jpg": encoded(WHOLE, quality=95)})
    correct(run, (RIGHT_VIEW, None, "other_shelves", LEFT_VIEW))
    result = audit(run)
    assert (result["sections"], result["doubtful_links"], statuses(run)) == (2, 0, ["applied"])
    correct(run, (RIGHT_VIEW, None, "other_shelves", LEFT_VIEW), (LEFT_VIEW, None, "same_shelves", RIGHT_VIEW))
    assert (audit(run)["sections"], statuses(run)) == (1, ["overruled", "applied"])


def test_a_persons_word_links_what_was_doubtful(run, monkeypatch):
    monkeypatch.setattr("densedet.multiview.pairs.is_proven", lambda *_, **__: False)
    correct(run, (LEFT_VIEW, slot(0, 0), "add_product"))
    assert audit(run)["doubtful_links"] == 2
    correct(run, (RIGHT_VIEW, None, "same_shelves", LEFT_VIEW))
    assert (audit(run)["facings"], statuses(run)) == (76, ["applied"])


def test_two_visits_photos_can_be_said_to_show_other_shelves(tmp_path):
    files = {f"{FIRST}/a.jpg": encoded(unit(FULL), quality=95), "shop/2026-03-08/a.jpg": encoded(WHOLE, quality=95)}
    write_files(tmp_path / "photos", files)
    run = tmp_path / "run"
    assert audit(run)["changes"]["newly_empty"] == 1
    correct(run, (f"{FIRST}/a.jpg", None, "other_shelves", "shop/2026-03-08/a.jpg"))
    assert (audit(run)["changes"], statuses(run)) == (None, ["applied"])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("image,x1,y1,x2,y2,action,value\na.jpg,1,1,9,9,delete,", "line 2: 'delete' is no action"),
        ("image,x1,y1,x2,y2,action,value\na.jpg,9,1,1,9,not_gap,", "line 2: not_gap needs a box"),
        ("image,x1,y1,x2,y2,action,value\n\na.jpg,1,1,9,9,name,", "line 3: name needs the product"),
        ("a.jpg,1,1,9,9,name,Tea", "the headings must be"),
    ],
)
def test_a_bad_row_stops_the_audit_and_loses_nothing(run, text, said):
    (run / "corrections.csv").write_text(text)
    assert said in refusal("audit", run.parent / "photos", "--out", run, *OPTIONS)
    assert ((run / "corrections.csv").read_text(), (run / "results.json").exists()) == (text, True)


def test_one_named_facing_names_its_like_and_takes_no_other_products(tmp_path):
    photo = shelf("cola cola tea tea water", "tea water water cola cola")
    images, _ = write_shelves(
        tmp_path, {"a.jpg": photo, "b.jpg": shelf("tea " * 7, "cola " * 5, "water " * 4, light=0.8)}
    )
    catalog = write_files(tmp_path / "catalog", {"Cola.jpg": pack_shot("cola")})
    (tmp_path / "range.csv").write_text("product\ncola\ntea\n")
    correct(
        run := tmp_path / "run", ("a.jpg", photo[1][2][0], "name", "Tea"), ("a.jpg", photo[1][0][0], "name", "COLA")
    )
    densedet(
        "audit", images, "--out", run, "--workers", 0, "--catalog", catalog, "--must-stock", tmp_path / "range.csv"
    )
    assert {row["product"]: row["facings"] for row in table(run, "products")} == {"Cola": 9, "Tea": 10, None: 7}
    assert {row["status"] for row in table(run, "availability")} == {"in_stock"}


def test_an_export_has_names_gaps_and_corrections(run):
    def classes(*options):
        densedet("export", run, "--format", "csv", "--out", out := run.parent / "boxes.csv", "--overwrite", *options)
        return [row["class"] for row in csv.DictReader(out.read_text().splitlines())]

    correct(run, (LEFT_VIEW, slot(0, 0), "name", "Tea"), (LEFT_VIEW, slot(3, 0), "not_product"))
    audit(run)
    assert (set(classes()), classes().count("gap")) == ({"Tea", "object", "gap"}, 2)
    assert classes("--raw", "--counted") == ["object"] * (len(classes()) - 2 + 1)


def test_corrected_photos_are_labels(run):
    assert "no corrections" in refusal("calibrate", run)
    correct(
        run,
        (LEFT_VIEW, slot(0, 0), "not_product"),
        (RIGHT_VIEW, in_right(slot(0, 19)), "name", "Tea"),
        (LEFT_VIEW, [LEFT + 12 * FACING, 0, *WHOLE.size], "ignore"),
    )
    assert "has not taken in" in densedet("calibrate", run, exits=3)["error"]
    audit(run)
    calibrated = densedet("calibrate", run.parent / "photos", "--labels", run / "corrections.csv")
    assert (calibrated["photos"], calibrated["before"]["mae"]) == (1, 1)
    densedet("train", run, "--init", "bundled", "--steps", 2, "--out", model := run.parent / "mine.safetensors")
    assert (audit(run, "--model", model)["images"]["reused"], statuses(run)[0]) == (0, "applied")
