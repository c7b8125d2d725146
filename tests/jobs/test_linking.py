"""Overlapping photos and repeated visits, on drawn shelves."""

import datetime
import pickle
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import ExifTags, Image, ImageDraw

from densedet.auditing.compare import Compare
from densedet.auditing.register import Register
from densedet.pipeline import visits as scheduling
from densedet.pipeline.visit_tasks import VisitTask
from densedet.retail.visits import roster
from densedet.storage.folders import content_key
from densedet.training.scenes import draw_scene
from tests.driving import densedet, encoded, invoke, write_files
from tests.jobs.visits import FULL, HOLED, OPTIONS, changes, rows, slot
from tests.retail import shots
from tests.retail.fixtures import PITCH, TOP, unit
from tests.retail.shots import rearranged, without

pytestmark = pytest.mark.slow

MOVED = ["#" * 20, "#" * 20, "###...##############", "#" * 20]
AISLE = unit(HOLED)


def stores(rng):
    def shot(photo, *strip):
        return shots.shot(photo, rng, *strip)

    hidden, other = unit(FULL), unit(FULL[:3], seed=5).resize((700, 600))
    ImageDraw.Draw(hidden).rectangle((400, 130, 640, 640), (35, 35, 45))
    scene, own = draw_scene(3).image, np.random.default_rng(0)
    return {
        "aisle": {1: [shot(AISLE, *strip) for strip in ((0.45, 1), (0, 0.6), (0.25, 0.8))]},
        "scene": {1: [scene]},
        "views": {1: [shot(scene, left, left + 0.46) for left in (0, 0.27, 0.54)]},
        "alike": {1: [shot(AISLE), shot(rearranged(AISLE, TOP + PITCH * np.arange(1, 4), rng))]},
        "flavours": {1: [shot(AISLE), shot(Image.merge("RGB", [AISLE.split()[at] for at in (1, 2, 0)]))]},
        "weeks": {day: [shot(unit(plan))] for day, plan in enumerate((FULL, HOLED, HOLED, MOVED), 1)},
        "painted": {1: [shot(AISLE)], 2: [shot(without(AISLE, slot(0, 3), slot(3, 15)))]},
        "fewer": {1: [shot(AISLE), shot(other)], 2: [shot(other)], 3: [shot(AISLE), shot(other)]},
        "rolled": {
            1: [
                shots.shot(scene, np.random.default_rng(1)),
                scene.rotate(25, Image.Resampling.BICUBIC, expand=True),
                scene.rotate(90, expand=True),
            ]
        },
        "shopper": {1: [shots.shot(unit(FULL), own)], 2: [shots.shot(hidden, own)]},
    }


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("linking")
    files = {
        f"{store}/2026-03-0{day}/{number}.jpg": encoded(photo, quality=92)
        for store, visits in stores(np.random.default_rng(0)).items()
        for day, photos in visits.items()
        for number, photo in enumerate(photos)
    }
    densedet("audit", write_files(folder / "photos", files), "--out", folder / "audit", *OPTIONS)
    return folder / "audit"


@pytest.fixture
def again(audit, tmp_path):
    shutil.copytree(audit.parent, tmp_path, dirs_exist_ok=True)
    return ["audit", tmp_path / "photos", "--out", tmp_path / "audit", *OPTIONS]


def test_overlapping_photos_count_each_facing_and_hole_once(audit):
    [visit], [gap] = rows(audit, "visits", "aisle"), rows(audit, "gaps", "aisle")
    assert (visit["sections"], visit["facings"]) == (1, pytest.approx(76, abs=2))
    assert sum(photo["count"] for photo in rows(audit, "photos", "aisle")) > 115
    assert sum(row["counted"] for row in rows(audit, "detections", "aisle")) == visit["facings"]
    assert (gap["missing_facings"], gap["sightings"], gap["shelf"]) == (4, 3, 2)
    assert {row["shelf"] for row in rows(audit, "rows", "aisle")} == {1, 2, 3, 4}


@pytest.mark.parametrize("store", ["views", "rolled"])
def test_views_of_a_scene_give_its_count(audit, store):
    [whole], [views] = rows(audit, "visits", "scene"), rows(audit, "visits", store)
    assert (views["sections"], views["facings"]) == (1, pytest.approx(whole["facings"], rel=0.1))


@pytest.mark.parametrize("store", ["alike", "flavours"])
def test_shelves_that_only_look_alike_stay_apart(audit, store):
    [visit] = rows(audit, "visits", store)
    assert (visit["sections"], visit["facings"]) == (2, sum(photo["count"] for photo in rows(audit, "photos", store)))


def test_a_hole_is_followed_from_its_first_day_until_it_is_refilled(audit):
    assert [changes(audit, "weeks", day) for day in (1, 2, 3, 4)] == [
        [],
        [("newly_empty", 4, 2)],
        [("still_empty", 4, 2)],
        [("newly_empty", 3, 4), ("refilled", 4, 2)],
    ]
    visits = rows(audit, "visits", "weeks")
    assert [(row["facings_change"], row["gaps_change"]) for row in visits] == [(None, None), (-4, 1), (0, 0), (1, 0)]


def test_a_single_product_that_has_gone_is_newly_empty(audit):
    assert changes(audit, "painted", 2) == [("newly_empty", 1, 2), ("newly_empty", 1, 2), ("still_empty", 4, 1)]


def test_a_visit_with_a_photo_fewer_has_lost_nothing_and_the_next_one_catches_up(audit):
    _, fewer, _ = rows(audit, "visits", "fewer")
    assert (fewer["facings_change"], fewer["gaps_change"], fewer["facings_not_seen"]) == (
        0,
        0,
        pytest.approx(76, abs=3),
    )
    assert [changes(audit, "fewer", day) for day in (2, 3)] == [[("not_seen", 4, 1)], [("still_empty", 4, 1)]]


def test_what_a_dark_coat_hides_is_not_empty(audit):
    _, visit = rows(audit, "visits", "shopper")
    assert (visit["facings_change"], visit["facings_not_seen"]) == (pytest.approx(0, abs=3), pytest.approx(20, abs=4))
    assert changes(audit, "shopper", 2) == []


@pytest.fixture
def registered(monkeypatch):
    """The pairs that are registered, by their content keys."""
    pairs, run = [], Register.run
    monkeypatch.setattr(
        Register, "run", lambda stage, *two: pairs.append({each.content for each in two}) or run(stage, *two)
    )
    return pairs


def test_an_audit_that_grows_works_only_on_its_new_visit(again, tmp_path, registered, monkeypatch):
    dates, run = [], Compare.run
    monkeypatch.setattr(Compare, "run", lambda stage, visit: dates.append(visit.facts.date.day) or run(stage, visit))
    write_files(tmp_path / "photos", {"weeks/2026-03-05/a.jpg": encoded(unit(FULL), quality=90)})
    assert densedet(*again)["changes"]["refilled"] == 1
    assert (len(registered), dates, changes(tmp_path / "audit", "weeks", 5)) == (1, [5], [("refilled", 3, 4)])


@pytest.mark.parametrize("seed", range(2))
def test_a_new_photo_registers_only_its_own_pairs_and_changes_no_id(again, audit, tmp_path, registered, seed):
    def ids(folder, table, column):
        return {
            (row["image"], row["x1"], row["y1"]): row[column] for row in rows(folder, table, "aisle") if row[column]
        }

    photo = encoded(shots.shot(AISLE, np.random.default_rng(seed), 0.2, 0.7), quality=92)
    write_files(tmp_path / "photos", {"aisle/2026-03-01/-first.jpg": photo})
    densedet(*again)
    assert registered
    assert all(content_key(photo) in pair for pair in registered)
    for table, column in (("detections", "facing"), ("gap_sightings", "gap")):
        before, after = ids(audit, table, column), ids(tmp_path / "audit", table, column)
        assert before.items() <= after.items()
        assert len(after) > len(before)
        assert len(set(after.values())) <= len(set(before.values())) + 1  # it shows nothing new


def test_a_renamed_photo_and_a_removed_visit_need_no_work(again, audit, tmp_path):
    (tmp_path / "photos/aisle/2026-03-01/0.jpg").rename(tmp_path / "photos/aisle/2026-03-01/0 again.jpg")
    (tmp_path / "photos/weeks/2026-03-04/0.jpg").unlink()
    assert densedet(*again)["worker_seconds"] == {}
    assert rows(tmp_path / "audit", "detections", "fewer") == rows(audit, "detections", "fewer")
    for stage in ("revisit", "compare"):
        before, after = (
            len(pq.read_table(next(each.glob(f"store/{stage}-*")))) for each in (audit, tmp_path / "audit")
        )
        assert after == before - 1


def test_a_visit_whose_photos_all_failed_does_not_end_a_holes_history(again, tmp_path):
    files = {
        "weeks/2026-03-05/cut.jpg": encoded(AISLE)[:9000],
        "weeks/2026-03-06/a.jpg": encoded(unit(MOVED), quality=90),
    }
    write_files(tmp_path / "photos", files)
    densedet(*again, "--max-failed", 0.5)
    found = [changes(tmp_path / "audit", "weeks", day) for day in (5, 6)]
    assert found == [[("not_seen", 3, 4)], [("still_empty", 3, 4)]]


@pytest.mark.parametrize("lost", ["features", "register", "revisit", "link", "fuse", "compare"])
def test_damage_and_small_tasks_change_no_table(again, audit, tmp_path, monkeypatch, lost):
    monkeypatch.setattr(scheduling, "TASK_FRAMES", 1)
    for part in tmp_path.glob(f"audit/store/{lost}-*/*"):
        part.write_bytes(part.read_bytes()[:-50])
    shutil.rmtree(next(tmp_path.glob("audit/store/compare-*")))
    densedet(*again)
    for table in ("changes", "visits", "gaps"):
        assert (tmp_path / f"audit/{table}.csv").read_text() == (audit / f"{table}.csv").read_text()


def test_a_very_large_visit_is_linked_in_parts_and_says_so(again, tmp_path, monkeypatch):
    monkeypatch.setattr(roster, "MOST_LINKED", 12)
    assert "is linked in" in invoke(*again[:4], "--workers", 0).stderr
    [visit], facings = rows(tmp_path / "audit", "visits", None), rows(tmp_path / "audit", "detections", None)
    assert len({row["facing"] for row in facings if row["counted"]}) == visit["facings"]
    assert {row["section"] for row in facings} == set(range(1, visit["sections"] + 1))


def test_without_a_given_date_the_photos_own_orders_the_visits(tmp_path):
    def dated(photo, day):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2026:03:0{day} 10:00:00"
        return encoded(photo, quality=92, exif=exif)

    photos = write_files(tmp_path / "photos", {"a.jpg": dated(AISLE, 8), "b.jpg": dated(unit(FULL), 1)})
    result = densedet("audit", photos, "--out", tmp_path / "audit", "--workers", 0)
    [change] = rows(tmp_path / "audit", "changes", None)
    assert (change["status"], change["previous_date"]) == ("newly_empty", datetime.date(2026, 3, 1))
    assert (result["facings"], result["gaps"]) == (76, 1)


def test_a_visits_links_do_not_depend_on_how_many_threads_find_them(audit, tmp_path, monkeypatch):
    folders = sorted((audit.parent / "photos").glob("[afw]*/2026-03-0[12]"))
    files = {
        f"s/{folder.name}/{folder.parent.name}{file.name}": file.read_bytes()
        for folder in folders
        for file in folder.iterdir()
    }
    photos, tables = write_files(tmp_path / "photos", files), []
    for count in (1, 8):
        monkeypatch.setattr(scheduling, "cores", lambda count=count: count)
        densedet("audit", photos, "--out", out := tmp_path / str(count), *OPTIONS)
        tables.append(sorted(pq.read_table(next(out.glob("store/link-*"))).to_pylist(), key=lambda row: row["key"]))
    assert tables[0] == tables[1]
    assert sum(len(row["within"] + row["between"]) for row in tables[0]) > 5


def test_visits_give_the_same_tables_on_workers_that_cannot_see_the_run(again, audit, tmp_path, monkeypatch):
    """The store `fewer` needs the features of a photo from before the visit before."""
    monkeypatch.setattr(scheduling, "TASK_FRAMES", 1)
    tasks = scheduling.VisitDriver._tasks

    def carried(*arguments):
        return (pickle.loads(pickle.dumps(task.portable())) for task in tasks(*arguments))

    def unreadable(task, worker):
        assert all(selection.table is not None for selection in task.stored.values())
        assert not task.older
        return run(task, worker)

    run = VisitTask.run
    monkeypatch.setattr(scheduling.VisitDriver, "_tasks", carried)
    monkeypatch.setattr(VisitTask, "run", unreadable)
    for stage in ("revisit", "link", "compare"):
        shutil.rmtree(next(tmp_path.glob(f"audit/store/{stage}-*")))
    densedet(*again)
    assert (tmp_path / "audit/changes.csv").read_text() == (audit / "changes.csv").read_text()


def test_visits_run_on_ray(again, audit, tmp_path, monkeypatch):
    monkeypatch.setattr(scheduling, "_FRAMES_FOR_A_PHOTO", 1)
    monkeypatch.setattr(Compare, "run", None)  # an actor has its own
    shutil.rmtree(next(tmp_path.glob("audit/store/compare-*")))
    assert "compare" in densedet(*again[:-1], 2)["worker_seconds"]
    assert (tmp_path / "audit/changes.csv").read_text() == (audit / "changes.csv").read_text()
