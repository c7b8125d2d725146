"""No command replaces or deletes what it did not write, or a verdict that stands. What is removed leaves nothing."""

import json
import os
import random
import shutil
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from densedet.storage.folders import content_key
from tests.datasets.layouts import BOXES, PHOTOS
from tests.driving import densedet, refusal, write_files
from tests.pipeline.grids import grid

pytestmark = pytest.mark.usefixtures("model")
LABELS = "image,x1,y1,x2,y2\n" + "".join(f"{name},{','.join(map(str, box))}\n" for name in BOXES for box in BOXES[name])


@pytest.fixture
def desk(tmp_path, monkeypatch):
    write_files(tmp_path / "photos", PHOTOS)
    monkeypatch.chdir(write_files(tmp_path, {"labels.csv": LABELS}))
    return tmp_path


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("command", "option", "name"),
    [
        (["audit", "photos"], "--metadata", "stores.csv"),
        (["audit", "photos"], "--planogram", "Compliance.csv"),
        (["audit", "photos"], "--catalog", "report_files/products"),
        (["eval", "photos"], "--labels", "classes.csv"),
        (["score", "--labels", "labels.csv", "--predictions", "labels.csv"], "--metadata", "photos.csv"),
    ],
)
def test_an_input_that_the_run_would_replace_is_refused(desk, command, option, name):
    densedet(*command, "--out", "a")
    write_files(desk / "a", {name: "image,store\neast/0.bmp,East\n"})
    (desk / "linked").symlink_to("a")
    before = contents(desk / "a")
    assert "would be replaced" in refusal(*command, "--out", "a", option, f"linked/../linked/{name}")
    assert contents(desk / "a") == before


@pytest.mark.parametrize(("command", "table"), [("audit", "stores.csv"), ("eval", "classes.csv")])
def test_the_users_files_in_a_run_outlast_its_next_command(desk, command, table):
    densedet(command, "photos", "--out", "a")
    mine = ["notes.txt", "junit.xml", "report_files/pictures/mine.jpg", "report_files/data/mine.js", "store/list.txt"]
    write_files(desk / "a", dict.fromkeys([*mine, table, "photos.csv"], "mine"))
    densedet(command, "photos", "--out", "a")
    kept = [*mine, table.replace(".", ".yours-1."), "photos.yours-1.csv"]
    assert {name for name, data in contents(desk / "a").items() if data == b"mine"} == set(kept)


def test_a_run_that_was_copied_knows_its_own_tables(desk):
    densedet("audit", "photos", "--out", "a")
    shutil.copytree("a", "b", copy_function=shutil.copy)
    densedet("audit", "photos", "--out", "b")
    assert not list(desk.glob("b/*yours*"))


def test_a_metadata_file_of_another_name_may_lie_in_the_run(desk):
    densedet("audit", "photos", "--out", "a")
    write_files(desk / "a", {"mine.csv": "folder,store\neast,East\n"})
    assert (
        densedet("audit", "photos", "--out", "a", "--metadata", "a/mine.csv")["understood"]["photos"]["with_metadata"]
        == 3
    )


def spoil(model):
    """Make it another model, which counts nothing."""
    model.fingerprint, model.count_thresholds = lambda: "spoilt", {"em": 0.999}


def test_a_nights_verdict_stands(desk, model):
    step = 'job = "nightly"\nset = "photos"\nlabels = "labels.csv"\nout = "nights"\nspeed_tolerance = 9'
    write_files(desk, {"night.toml": f"[[step]]\n{step}"})
    densedet("run", "night.toml")
    spoil(model)
    for _ in range(2):
        densedet("run", "night.toml", exits=1)
    _, second, third = (
        desk / "nights" / each["run"] for each in json.loads((desk / "nights/history.json").read_text())["nights"]
    )
    before = contents(third)
    compared = densedet("compare", second, third)
    assert compared["passed"]
    assert "Passed" in (desk / compared["report"]).read_text()
    assert "verdict stands" in refusal("eval", "photos", "--labels", "labels.csv", "--out", third)
    assert contents(third) == before


def test_a_verdict_against_another_baseline_stands_until_the_run_changes(desk, model):
    for run in ("good", "poor", "new"):
        densedet("eval", "photos", "--labels", "labels.csv", "--out", run)
        spoil(model)
    densedet("compare", "good", "new", exits=1)
    before = contents(desk / "new")
    assert densedet("compare", "poor", "new")["report"].startswith("new/comparisons/against-poor")
    assert before.items() < contents(desk / "new").items()
    densedet("eval", "photos", "--labels", "labels.csv", "--out", "new")
    assert not list(desk.glob("new/comparison*"))


@pytest.mark.parametrize("command", ["audit", "eval"])
def test_a_removed_photo_and_an_earlier_setting_leave_nothing(desk, model, command):
    def run(out, *options):
        densedet(command, "photos", "--out", out, *options)
        return contents(desk / out)

    run("a", "--count-threshold", 0.6)
    run("a", "--ignore-exif-rotation")
    run("a")
    (desk / "photos/east/1.bmp").unlink()
    model.seen.clear()
    after = run("a")
    assert not model.seen

    def rows(out):
        parts = (desk / out).glob("store/*/*.parquet")
        return sorted((part.parent.name, key) for part in parts for key in pq.read_table(part)["key"].to_pylist())

    fresh = run("fresh")
    assert rows("a") == rows("fresh")
    assert {name for name in after if "jpg" in name} == {name for name in fresh if "jpg" in name}
    assert not any(content_key(PHOTOS["east/1.bmp"])[:20] in name for name in after)


def test_a_catalogue_among_the_photos_is_no_shelf(desk):
    write_files(desk / "photos/products", {"cola.bmp": grid(50), "tea/1.bmp": grid(51)})
    assert densedet("audit", "photos", "--out", "a", "--catalog", "./photos/products")["images"]["expected"] == 6


@pytest.mark.slow
def test_no_flipped_bit_in_a_parts_footer_changes_or_fails_a_rerun(desk):
    command = ["eval", "photos", "--labels", "labels.csv", "--out", "a"]
    expected, rng = densedet(*command)["metrics"], random.Random(0)
    for _ in range(40):
        data = bytearray((part := rng.choice(sorted(desk.glob("a/store/*/*.parquet")))).read_bytes())
        data[-rng.randint(1, 8 + int.from_bytes(data[-8:-4], "little"))] ^= 1 << rng.randrange(8)
        part.write_bytes(data)
        assert densedet(*command)["metrics"] == expected


def test_paths_may_have_the_platforms_own_slashes(desk, monkeypatch):
    write_files(desk / "data/val", {"east/0.txt": "0 0.5 0.5 0.1 0.1"})
    monkeypatch.setattr("densedet.storage.location.os", SimpleNamespace(**vars(os) | {"sep": "\\"}))
    result = densedet("eval", "photos", "--labels", r"data\val", "--split", "val", "--out", r"runs\a")
    assert (result["report"], result["images"]["scored"] > 0) == ("runs/a/report.html", True)
