import csv
import json
import re
from dataclasses import replace
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import numpy as np
import pytest

from densedet import Targets, score_arrays
from densedet.evaluation.reducer import Reducer
from densedet.inference.file import Model
from densedet.pipeline.reducing import Finished
from densedet.storage.location import Location
from tests.driving import densedet, invoke, write_files
from tests.label_formats import as_coco, as_csv
from tests.merge.crowds import shelf
from tests.simulated import detect

PHOTOS = 200
BOXES = shelf(8, 4)
NAMES = ["`<script>`.jpg", *(f"{number:03d}.jpg" for number in range(1, PHOTOS))]
TRUTH = {name: ((240, 200), [(*box, 0, 1) for box in BOXES.tolist()]) for name in NAMES}
NIGHTLY = Path(__file__).parents[2] / "workflows/nightly_sku110k.toml"


def detections(seed, **quality):
    rng = np.random.default_rng(seed)
    return {name: detect(BOXES, rng, **quality) for name in NAMES}


def scored(folder, found, *options, labels=None):
    rows = {
        n: ((0, 0), [(*box, 0, s) for box, s in zip(d.boxes.tolist(), d.scores, strict=True)]) for n, d in found.items()
    }
    labels = labels or as_csv(folder / "labels", TRUTH)
    densedet(
        "score", "--labels", labels, "--predictions", as_csv(folder, rows, True), "--out", folder / "run", *options
    )
    return folder / "run"


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return scored(tmp_path_factory.mktemp("baseline"), detections(0))


def failed_checks(baseline, run, *options, exits=1):
    return [
        check["metric"]
        for check in densedet("compare", baseline, run, *options, exits=exits)["checks"]
        if not check["passed"]
    ]


def test_an_equally_good_run_passes_with_labels_in_another_format(baseline, tmp_path):
    run = scored(tmp_path, detections(1), labels=as_coco(tmp_path / "labels", TRUTH))
    result = densedet("compare", baseline, run, "--out", tmp_path / "verdict")
    assert result["passed"]
    assert [change.split(":")[0] for change in result["changes"]] == ["model", "weights"]
    assert "Passed" in (tmp_path / "verdict/report.html").read_text()


def test_the_interval_is_paired(baseline):
    assert [check["interval"] for check in densedet("compare", baseline, baseline)["checks"][:3]] == [[0, 0]] * 3


@pytest.mark.slow
def test_the_interval_is_that_of_resampling_exactly(baseline):
    found, rng = list(detections(0).values()), np.random.default_rng(0)
    draws = ([found[at] for at in rng.integers(0, PHOTOS, PHOTOS)] for _ in range(150))
    exact = [score_arrays(draw, [Targets.of(BOXES)] * PHOTOS) for draw in draws]
    intervals = json.loads((baseline / "results.json").read_text())["intervals"]
    for metric in ("ap", "mae"):
        assert np.ptp(intervals[metric]) == pytest.approx(3.92 * np.std([getattr(m, metric) for m in exact]), rel=0.2)


def test_a_worse_run_fails_in_every_output(baseline, tmp_path):
    found = detections(1, jitter=0.07)
    run = scored(tmp_path, found | {NAMES[0]: found[NAMES[0]][:1]})
    assert "ap" in failed_checks(baseline, run)
    assert json.loads((run / "comparison.json").read_text())["worsened"][0]["image"] == NAMES[0]
    assert "`` `<script>`.jpg ``" in (run / "comparison.md").read_text()
    assert ElementTree.parse(run / "junit.xml").find("*/testcase[@name='ap']/failure") is not None
    page = (run / "report.html").read_text()
    assert re.search("<h1.*Regression in AP", page)
    assert "Most worsened" in page
    assert page.count("<script>") == 1
    assert re.search("AP .* FAIL", invoke("compare", baseline, run).stdout)
    tolerant = ["--ap-tolerance", 0.2, "--mae-tolerance", 9, "--rmse-tolerance", 9]
    assert failed_checks(baseline, run, *tolerant, exits=0) == []
    assert failed_checks(run, baseline, exits=0) == []


def test_lower_scores_fail_on_counts_though_ap_is_unchanged(baseline, tmp_path):
    found = {name: replace(each, scores=each.scores * 0.7) for name, each in detections(0).items()}
    assert failed_checks(baseline, scored(tmp_path, found)) == ["mae", "rmse"]


def test_losing_one_photo_in_200_fails_on_coverage(baseline, tmp_path):
    found = detections(0)
    del found["007.jpg"]
    run = scored(tmp_path, found)
    assert failed_checks(baseline, run) == ["coverage"]
    assert json.loads((run / "comparison.json").read_text())["lost"] == ["007.jpg"]


@pytest.mark.slow
@pytest.mark.parametrize("options", [["--max-detections", 300], ["--count-threshold", 0.4], ["--class-agnostic"]])
def test_another_protocol_cannot_be_compared(baseline, tmp_path, options):
    message = densedet("compare", baseline, scored(tmp_path, detections(0), *options), exits=4)["error"]
    assert options[0][2:].replace("-", "_") in message


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"new.jpg": TRUTH["001.jpg"]}, "only in one: new"),
        ({"001.jpg": ((240, 200), [(1, 0, 30, 50, 0, 1), *TRUTH["001.jpg"][1][1:]])}, "labels of 001.jpg differ"),
    ],
)
def test_other_data_cannot_be_compared(baseline, tmp_path, change, message):
    run = scored(tmp_path, detections(0), labels=as_csv(tmp_path / "labels", TRUTH | change))
    assert message in densedet("compare", baseline, run, exits=4)["error"]


@pytest.mark.slow
def test_the_report_slices_by_metadata(tmp_path):
    rows = "".join(f"{name};{'<north>' if number % 4 else 'south'}\n" for number, name in enumerate(NAMES))
    write_files(tmp_path, {"visits.csv": f"Visits\nImage;Region\n{rows}"})
    page = (scored(tmp_path, detections(0), "--metadata", tmp_path / "visits.csv") / "report.html").read_text()
    assert re.search(r"&lt;north&gt;</td><td[^>]*>150<", page)


@pytest.mark.slow
def test_nights_give_a_baseline_a_pass_and_a_regression_that_is_never_pinned(scenes, tmp_path):
    rows = (scenes / "labels.csv").read_text().splitlines(keepends=True)
    labels = "".join(row.replace("scene-00", "test_") for row in rows if row < "scene-002")
    photos = {
        f"images/test_{number}.jpg": (scenes / f"images/scene-00{number}.jpg").read_bytes() for number in range(2)
    }
    write_files(
        tmp_path,
        photos | {"annotations/annotations_test.csv": labels},
    )
    model = Model.load()
    replace(model, weights=model.weights | {"head.offsets.bias": model.weights["head.offsets.bias"] + 0.2}).save(
        Location.of(tmp_path / "worse")
    )

    def night(*variables, exits=0):
        settings = [
            f"--var={setting}"
            for setting in (f"data={tmp_path}", f"out={tmp_path}/out", "speed_tolerance=9", *variables)
        ]
        return densedet("run", NIGHTLY, "--workers", 0, *settings, exits=exits)["steps"][-1]

    first = night()
    with mock.patch.object(Reducer, "result", autospec=True, side_effect=Reducer.result) as reductions:
        second = night()
    assert reductions.call_count == 2  # tonight and the baseline, once each
    third = night(f"model={tmp_path}/worse", "pin=true", exits=1)
    assert first["baseline"] == second["baseline"] == third["baseline"]
    assert "not the 2,936" in first["run"]["paper"]["not_comparable"]
    assert "Night by night" in Path(third["comparison"]["report"]).read_text()
    assert night("pin=true")["baseline"] != first["baseline"]
    history = csv.DictReader((tmp_path / "out/nights/history.csv").read_text().splitlines())
    assert [row["verdict"] for row in history] == ["baseline", "passed", "regression", "passed"]


def test_an_incomplete_night_is_no_baseline(tmp_path):
    step = f"[[step]]\njob = 'nightly'\nset = '{tmp_path}/set'\nout = '{tmp_path}/nights'\nworkers = 0"
    write_files(tmp_path, {"bad.jpg": b"", "labels.csv": "bad.jpg,0,0,9,9", "night.toml": step})
    densedet("pack", tmp_path, "--labels", tmp_path / "labels.csv", "--out", tmp_path / "set")
    [night] = densedet("run", tmp_path / "night.toml", exits=3)["steps"]
    assert (night["verdict"], night["baseline"]) == ("incomplete", None)


def test_photos_in_another_order_are_paired_by_name(baseline, tmp_path):
    run = scored(tmp_path, detections(0), labels=as_coco(tmp_path / "labels", dict(reversed(TRUTH.items()))))
    assert Finished.open(Location.of(run)).reduction.ids != Finished.open(Location.of(baseline)).reduction.ids
    for check in densedet("compare", baseline, run)["checks"][:3]:
        assert np.ptp(check["interval"]) < 0.001  # not quite 0, since equal scores rank in the files' order


def test_several_runs_are_ranked_with_paired_intervals(baseline, tmp_path):
    equal, worse = scored(tmp_path / "equal", detections(1)), scored(tmp_path / "worse", detections(2, jitter=0.12))
    result = densedet("compare", worse, baseline, equal, "--out", tmp_path / "ranking")
    first, second, third = result["ranking"]
    assert {first["run"], second["run"]} == {str(baseline), str(equal)}
    assert [(each["rank"], each["is_behind"]) for each in result["ranking"]] == [(1, False), (2, False), (3, True)]
    paired = densedet("compare", first["run"], worse, "--out", tmp_path / "pair", exits=1)["checks"][0]
    assert third["metrics"]["ap"]["interval"] == paired["interval"]
    assert "3, behind" in (tmp_path / "ranking/ranking.html").read_text()
    assert not (equal / "comparison.json").exists()

    other = scored(tmp_path / "other", detections(0), "--max-detections", 5)
    assert "max_detections" in densedet("compare", baseline, equal, other, exits=4)["error"]
