"""An --out that follows its folder, with a stand-in for the network."""

import csv
import json
import os
import re
import shutil
import sys
import time
from dataclasses import replace

import pytest

from densedet.pipeline.detect import Detect
from densedet.pipeline.run import Run
from densedet.storage.location import UNFINISHED, Location
from tests.driving import densedet, invoke, refusal, write_files
from tests.pipeline.grids import grid

pytestmark = pytest.mark.usefixtures("model")


@pytest.fixture
def photos(tmp_path):
    return write_files(tmp_path / "photos", {f"{n}.bmp": grid(n, (80 + 8 * n, 60)) for n in range(4)})


@pytest.fixture
def audit(photos, tmp_path):
    return lambda *options, **checks: densedet("audit", photos, "--out", tmp_path / "out", *options, **checks)


def rows(tmp_path):
    return list(csv.DictReader((tmp_path / "out/photos.csv").read_text("utf-8-sig").splitlines()))


def test_only_new_files_are_read_and_each_just_once(audit, photos, model, monkeypatch):
    audit("--overlays")
    opened = []
    for name in ("open", "read_bytes"):
        plain = getattr(Location, name)
        monkeypatch.setattr(Location, name, lambda self, *more, f=plain: opened.append(self.uri) or f(self, *more))
    write_files(photos, {"new.bmp": grid(9)})
    assert audit()["images"]["reused"] == 4
    assert [uri for uri in opened if uri.endswith(".bmp")] == [str(photos / "new.bmp")]
    assert len(model.seen) == 5


def test_a_renamed_photo_a_packed_one_and_a_new_threshold_need_no_network(audit, photos, model, tmp_path):
    before = audit()
    (photos / "0.bmp").rename(photos / "renamed.bmp")
    stricter = audit("--count-threshold", 0.6)
    assert (stricter["images"]["reused"], stricter["facings"] < before["facings"]) == (4, True)
    densedet("pack", photos, "--out", tmp_path / "set")
    assert densedet("audit", tmp_path / "set", "--out", tmp_path / "out")["facings"] == before["facings"]
    assert len(model.seen) == 4


def test_another_precision_or_version_is_recorded_and_computed_anew(audit, model, tmp_path, monkeypatch):
    audit()
    model.precision = "int8"
    assert (audit()["images"]["reused"], audit()["runtime"]["precision"]) == (0, "int8")
    monkeypatch.setattr(Detect, "version", 99)
    assert audit()["images"]["reused"] == 0
    assert json.loads((tmp_path / "out/attempt.json").read_text())["stages"]["detect"]["version"] == 99


def test_photos_that_were_away_are_tried_again(audit, photos, model, tmp_path, monkeypatch):
    def leave(*_, **__):
        if photos.exists():
            photos.rename(tmp_path / "away")
        return model

    with monkeypatch.context() as patch:
        patch.setattr(model, "predictor", leave)
        assert set(audit(exits=3)["failures"].values()) == {"the file is gone"}
    (tmp_path / "away").rename(photos)
    assert audit()["images"]["ok"] == 4


def test_a_bug_that_one_photo_meets_fails_it_alone_and_only_for_now(audit, photos, model, monkeypatch):
    propose = model.propose
    with monkeypatch.context() as patch:
        patch.setattr(model, "propose", lambda photo, least: propose(photo, 1 / (photo.data != grid(0, (80, 60)))))
        assert "ZeroDivisionError" in audit(exits=3)["failures"]["0.bmp"]
    assert audit()["images"] == {"expected": 4, "ok": 4, "duplicate": 0, "failed": 0, "reused": 3}


def test_links_that_lead_nowhere_and_pipes_fail_by_name(audit, photos):
    for name in ("loop", "loop.jpg"):
        (photos / name).symlink_to(name)
    (photos / "up").symlink_to(".")
    os.mkfifo(photos / "pipe.jpg")
    result = audit(exits=3)
    assert result["failures"] == {
        "loop.jpg": "too many levels of symbolic links",
        "pipe.jpg": "it is not a regular file",
    }
    assert result["images"]["ok"] == 4


def test_each_photo_behind_links_is_found_once(audit, photos, tmp_path):
    hidden = ("photos/.weeks/12", "photos/own", "share/north", "share/south", "disk", "unlinked")
    write_files(tmp_path, {f"{folder}/a.bmp": grid(10 + n) for n, folder in enumerate(hidden)})
    links = {
        "latest": ".weeks/12",
        "again": "own",
        "north": "../share/north",
        "share": "../share",
        ".weeks/disk": "../../disk",
        "usb": "../disk",
        "up": "..",
        "usb/up": "..",
    }
    for link, target in links.items():
        (photos / link).symlink_to(target)
    audit()
    folders = [row["image"].removesuffix("/a.bmp") for row in rows(tmp_path)[4:]]
    assert folders == ["latest", "north", "own", "share/south", "usb"]


def test_two_folders_whose_files_have_one_size_and_time_may_swap(audit, photos, tmp_path):
    def times(folder):
        status = (photos / folder / "a.bmp").stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    for _ in range(100):
        write_files(photos, {"x/a.bmp": grid(8, (80, 60)), "y/a.bmp": grid(9, (80, 60))})
        for folder in "xy":
            os.utime(photos / folder / "a.bmp", (0, 0))
        if times("x") == times("y"):
            break
    else:
        pytest.skip("this file system gives no two files one time")
    audit()
    before = Run.open(Location.of(tmp_path / "out")).contents()[4:]
    for old, new in ("xz", "yx", "zy"):
        (photos / old).rename(photos / new)
    audit()
    assert Run.open(Location.of(tmp_path / "out")).contents()[4:] == before[::-1] != before


def test_a_folder_that_stood_in_for_a_moment_is_not_remembered(audit, photos, model, tmp_path, monkeypatch):
    write_files(tmp_path, {f"other/{n}.bmp": grid(9, (40, 60)) for n in range(4)})
    fresh = densedet("audit", photos, "--out", tmp_path / "fresh")

    def swap(*_, **__):
        if (tmp_path / "other").exists():
            photos.rename(tmp_path / "away")
            (tmp_path / "other").rename(photos)
        return model

    with monkeypatch.context() as patch:
        patch.setattr(model, "predictor", swap)
        assert audit()["facings"] != fresh["facings"]
    shutil.rmtree(photos)
    (tmp_path / "away").rename(photos)
    assert audit()["facings"] == fresh["facings"]


def test_a_subfolder_that_cannot_be_listed_fails_by_name(audit, photos, monkeypatch):
    write_files(photos, {"locked/a.bmp": grid(9)})
    scandir = os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: scandir(f"{path}/a.bmp" if str(path).endswith("locked") else path))
    assert audit("--max-failed", 0.9, exits=3)["failures"] == {"locked/": "not a directory"}


def test_other_files_are_neither_counted_nor_passed_over_in_silence(audit, photos, tmp_path):
    densedet("audit", photos, "--out", photos / "last week", "--overlays")
    write_files(photos, {"manifest.json": '{"format_version": 3}', "aisle.AVI": "", "a/b.gif": "", "notes.txt": ""})
    result = audit()
    assert (result["images"]["expected"], result["skipped"]) == (4, ["a/b.gif", "aisle.AVI"])
    assert "aisle.AVI" in (tmp_path / "out/report.html").read_text()
    write_files(photos, {"aisle.MOV": ""})
    assert "aisle.MOV" in invoke("eval", photos, "--out", tmp_path / "run").stdout


def test_overlays_follow_the_folder_and_take_the_longest_names(audit, photos, tmp_path):
    write_files(photos, {f"{'é' * 125}{end}.bmp": grid(9) for end in "ab"})
    audit("--overlays")
    write_files(tmp_path, {"out/overlays/mine.jpg": ""})
    (photos / "0.bmp").unlink()
    audit()
    names = {file.name[:5] for file in (tmp_path / "out/overlays").iterdir()}
    assert names == {"1.bmp", "2.bmp", "3.bmp", "ééééé", "mine."}
    assert len(list(tmp_path.glob("out/overlays/é*"))) == 2


def test_an_overlay_whose_name_a_folder_has_costs_only_itself(audit, photos, tmp_path):
    write_files(photos, {"0.bmp.jpg/a.bmp": grid(9)})
    audit("--overlays")
    assert len([path for path in (tmp_path / "out/overlays").rglob("*") if path.is_file()]) == 4
    shutil.rmtree(photos / "0.bmp.jpg")
    audit("--overlays")
    assert [path.is_file() for path in (tmp_path / "out/overlays").iterdir()] == [True] * 4


@pytest.mark.parametrize("kept", [None, 0, 90])
def test_a_lost_spec_forfeits_no_work_and_makes_no_overlay_a_photo(photos, kept):
    spec, command = photos / "out/run.json", ("audit", photos, "--out", photos / "out", "--overlays")
    densedet(*command)
    spec.unlink() if kept is None else os.truncate(spec, kept)
    assert densedet(*command)["images"] == {"expected": 4, "ok": 4, "duplicate": 0, "failed": 0, "reused": 4}


def test_a_cut_spec_of_another_job_is_not_written_over(audit, photos, tmp_path):
    audit()
    os.truncate(tmp_path / "out/run.json", 90)
    assert "damaged" in refusal("eval", photos, "--out", tmp_path / "out")


def test_a_runs_own_pictures_are_no_photos(audit, tmp_path):
    audit("--overlays")
    assert "holds no photos" in refusal("audit", tmp_path / "out", "--out", tmp_path / "again")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_path_that_is_not_utf_8_is_refused_by_name(photos, tmp_path):
    assert "caf\\xe9 is not UTF-8" in refusal("audit", photos, "--out", tmp_path / os.fsdecode(b"caf\xe9"))


@pytest.mark.parametrize("file", ["results.json", "report.html", "gaps.csv", "photos.csv", "rows.parquet"])
def test_a_run_that_lacks_an_output_is_not_finished(audit, tmp_path, file):
    audit()
    assert densedet("status", tmp_path / "out")["state"] == "finished"
    path = tmp_path / "out" / file
    path.unlink() if file == "gaps.csv" else path.write_bytes(path.read_bytes()[:-9])
    assert densedet("status", tmp_path / "out")["state"] == "stopped"
    audit()
    assert densedet("status", tmp_path / "out")["state"] == "finished"


def test_part_files_of_a_killed_command_are_removed_and_a_live_one_is_left(audit, tmp_path):
    audit()
    write_files(tmp_path / "out", {f".a{UNFINISHED}": "", f"store/files/.b{UNFINISHED}": ""})
    with Location.of(tmp_path / "out/other.txt").writing():
        audit()
        assert len(list(tmp_path.rglob(f"*{UNFINISHED}"))) == 1
    assert (tmp_path / "out/other.txt").is_file()


def test_control_characters_in_a_name_do_not_reach_the_terminal(photos, tmp_path):
    write_files(photos, {"\x1b]0;title\x07\r.jpg": "", "\x9b2J\nforged.mov": ""})
    for result in (invoke("audit", photos, "--out", tmp_path / "out"), invoke("audit", "\x1b[2J", "--out", tmp_path)):
        assert "\\x1b" in result.output
        assert not re.search("[\x00-\x09\x0b-\x1f\x9b]|\nforged", result.output)


def test_a_file_in_the_clocks_present_tick_is_not_read_until_that_has_passed(audit, monkeypatch):
    """On FAT and S3, a file that changed again within the same second or two would keep its stamp."""
    walk, waits = Location.walk, []
    second = time.time_ns() // 10**9 * 10**9
    monkeypatch.setattr(Location, "walk", lambda *given: (file._replace(changed_ns=second) for file in walk(*given)))
    monkeypatch.setattr("densedet.pipeline.sources.time.sleep", waits.append)
    audit()
    assert 0 < waits[0] <= 2


def test_the_gate_does_not_blame_a_model_for_its_precision(photos, model, tmp_path, monkeypatch):
    cells = [(10 * x, 20 * y + 4, 10 * x + 9.5, 20 * y + 18) for y in range(3) for x in range(8)]
    shutil.rmtree(photos)
    write_files(photos, {f"{n}.bmp": grid(n, (80, 60)) for n in range(12)})
    labels = "".join(f"{n}.bmp,{','.join(map(str, cell))}\n" for n in range(12) for cell in cells)
    densedet("pack", photos, "--labels", write_files(tmp_path, {"l.csv": labels}) / "l.csv", "--out", tmp_path / "set")

    def compared(name, exits):
        densedet("eval", tmp_path / "set", "--out", tmp_path / name)
        return densedet("compare", tmp_path / "fp32", tmp_path / name, exits=exits)

    assert compared("fp32", 0)["checks"][0]["tolerance"] == 0.005
    model.precision = "int8"
    passed = compared("int8", 0)
    assert (passed["changes"], passed["checks"][0]["tolerance"]) == (["precision: 'fp32' -> 'int8'"], 0.01)

    propose = model.propose
    monkeypatch.setattr(model, "propose", lambda *own: replace(p := propose(*own), candidates=p.candidates[:12]))
    assert "--precision fp32" in compared("broken", 4)["error"]
    monkeypatch.setattr(model, "fingerprint", lambda: "other")
    assert not compared("other", 1)["passed"]
    assert "model.sha256" in refusal("eval", tmp_path / "set", "--out", tmp_path / "fp32")
