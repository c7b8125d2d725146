import base64
import csv
import io
import json
import re
import shutil
from dataclasses import replace

import pytest
from PIL import ExifTags, Image
from pycocotools.coco import COCO

from densedet.evaluation.scorer import Scorer
from densedet.inference.file import Model
from densedet.storage.location import Location
from tests.driving import densedet, encoded, invoke, refusal, write_files

HERE = ("--workers", 0)
AWKWARD = ["=1+1.jpg", "<script>alert(1)<b>.jpg"]


@pytest.fixture
def rerun(scenes, clean_run, tmp_path):
    """The command that resumes a copy of the clean run."""
    shutil.copytree(scenes / "run", tmp_path / "run")
    return ["eval", scenes / "set", "--out", tmp_path / "run", *HERE]


@pytest.fixture(scope="module")
def messy(scenes, tmp_path_factory):
    """An unlabelled run on photos with awkward names, GPS data and faults."""
    folder, scene = tmp_path_factory.mktemp("messy"), Image.open(scenes / "images/scene-000.jpg")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] = "N"
    whole, turned = encoded(scene, quality=95), encoded(scene.rotate(90, expand=True), quality=95, exif=exif)
    files = {AWKWARD[0]: whole, AWKWARD[1]: turned, "cut.jpg": whole[:40_000], "empty.jpg": b"", "text.jpg": "hello"}
    densedet("pack", write_files(folder / "photos", files), "--out", folder / "set")
    return folder, densedet("eval", folder / "set", "--out", folder / "run", *HERE, exits=3)


def test_the_bundled_model_finds_generated_products(clean_run):
    assert clean_run["images"] == {"expected": 6, "scored": 6, "failed": 0, "reused": 0}
    assert clean_run["protocol"]["max_detections"] is None
    assert clean_run["metrics"]["ap50"] > 0.9


@pytest.mark.slow
def test_the_bundled_model_finds_real_products(shelves, tmp_path):
    densedet("pack", shelves, "--labels", shelves / "annotations/annotations_val.csv", "--out", tmp_path / "set")
    assert densedet("eval", tmp_path / "set", "--out", tmp_path / "run", *HERE)["metrics"]["ap50"] >= 0.6


@pytest.mark.slow
def test_another_protocol_needs_no_new_inference(rerun, clean_run, tmp_path):
    before = {file: file.read_bytes() for file in tmp_path.glob("run/store/detect-*/*")}
    result = densedet(*rerun, "--max-detections", 20, "--count-threshold", 1, "--class-agnostic", "--verify")
    assert (result["verified"], result["images"]["reused"]) == (True, 6)
    assert result["metrics"]["ap"] < clean_run["metrics"]["ap"] / 2
    assert (result["objects"], result["metrics"]["ar300"]) == (0, clean_run["metrics"]["ar300"])
    assert {file: file.read_bytes() for file in tmp_path.glob("run/store/detect-*/*")} == before != {}


@pytest.mark.slow
def test_verify_fails_on_a_difference(rerun, monkeypatch):
    result = Scorer.result
    monkeypatch.setattr(Scorer, "result", lambda *own: replace(s := result(*own), precision=s.precision * 0.999))
    assert "differ from pycocotools" in densedet(*rerun, "--verify", "--max-detections", 5, exits=5)["error"]


@pytest.mark.slow
def test_another_model_is_refused_but_a_calibrated_one_resumes(scenes, rerun, tmp_path):
    calibrated = densedet("calibrate", scenes / "set", "--out", tmp_path / "calibrated")
    assert calibrated["after"]["mae"] <= min(point["mae"] for point in calibrated["curve"]) + 2  # F1 has a say too
    result = densedet(*rerun, "--model", tmp_path / "calibrated")
    assert result["protocol"]["count_threshold"] == calibrated["after"]["threshold"]
    assert result["metrics"]["mae"] == calibrated["after"]["mae"]

    model = Model.load()
    replace(model, weights=model.weights | {"mean": model.weights["mean"] + 1}).save(Location.of(tmp_path / "other"))
    assert "model.sha256" in refusal(*rerun, "--model", tmp_path / "other")
    assert "already exists" in refusal("calibrate", scenes / "set", "--out", tmp_path / "other")


def test_the_table_names_the_threshold_and_has_no_colour_in_a_pipe(rerun, clean_run):
    text = invoke(*rerun).stdout
    assert re.search(rf"MAE +{clean_run['metrics']['mae']:.1f}", text)
    assert f"at least {clean_run['protocol']['count_threshold']}" in text
    assert "\x1b" not in text


def test_unreadable_photos_fail_by_name_and_the_rest_run(messy):
    folder, result = messy
    assert sorted(result["failures"]) == ["cut.jpg", "empty.jpg", "text.jpg"]
    assert result["images"] == {"expected": 5, "scored": 2, "failed": 3, "reused": 0}
    assert (result["metrics"]["mae"], result["undefined"]["mae"]) == (None, "the photos are not labelled")
    assert densedet("eval", folder / "set", "--out", folder / "run", *HERE, "--max-failed", 0.6)["complete"]


def test_a_failed_photos_labels_count_as_missed(tmp_path):
    write_files(tmp_path, {"bad.jpg": b"", "labels.csv": "bad.jpg,0,0,9,9\nbad.jpg,9,9,20,20"})
    densedet("pack", tmp_path, "--labels", tmp_path / "labels.csv", "--out", tmp_path / "set")
    metrics = densedet("eval", tmp_path / "set", "--out", tmp_path / "run", *HERE, exits=3)["metrics"]
    assert (metrics["ap"], metrics["bias"]) == (0, -2)


def test_a_class_for_each_brand_needs_class_agnostic(tmp_path):
    write_files(tmp_path, {"a.jpg": encoded(), "labels.csv": "a.jpg,0,0,9,9,cola\na.jpg,9,9,20,20,tea"})
    densedet("pack", tmp_path, "--labels", tmp_path / "labels.csv", "--out", tmp_path / "set")
    command = ["eval", tmp_path / "set", "--out", tmp_path / "run", *HERE]
    assert "--class-agnostic" in refusal(*command)
    assert densedet(*command, "--class-agnostic")["metrics"]["mae"] == 2


def test_the_report_keeps_names_as_text_and_pictures_free_of_exif(messy):
    page = (messy[0] / "run/report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "cut.jpg" in page
    assert not re.search(r"(src|href)=\"(?!data:|#)", page)
    pictures = [Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall(r'jpeg;base64,(.*?)["<]', page)]
    assert [round(picture.width / picture.height, 2) for picture in pictures] == [0.75] * 2
    assert not any(picture.getexif() for picture in pictures)


def test_csv_export_keeps_names_as_text_and_boxes_upright(messy):
    folder, result = messy
    command = ["export", folder / "run", "--format", "csv", "--out", folder / "found.csv"]
    densedet(*command, "--counted")
    header, *rows = csv.reader((folder / "found.csv").read_text().splitlines())
    assert header == ["image_name", "x1", "y1", "x2", "y2", "class", "score"]
    assert len(rows) == result["objects"]
    plain, turned = ([float(row[4]) for row in rows if row[0] == name] for name in ("'=1+1.jpg", AWKWARD[1]))
    assert len(turned) == pytest.approx(len(plain), rel=0.03)
    assert max(turned) == pytest.approx(max(plain), abs=3)
    assert "already exists" in refusal(*command)


def test_coco_export_opens_in_pycocotools(scenes, clean_run, tmp_path):
    exported = densedet("export", scenes / "run", "--format", "coco", "--out", tmp_path / "found.json")
    dataset = COCO(tmp_path / "found.json")
    assert [image["file_name"] for image in dataset.imgs.values()] == [f"scene-00{n}.jpg" for n in range(6)]
    assert len(dataset.loadRes(dataset.dataset["annotations"]).anns) == exported["detections"]
    threshold = clean_run["protocol"]["count_threshold"]
    assert sum(box["score"] >= threshold for box in dataset.anns.values()) == clean_run["objects"]


def test_a_run_from_a_newer_release_is_refused(rerun, tmp_path):
    spec = tmp_path / "run/run.json"
    spec.write_text(json.dumps(json.loads(spec.read_text()) | {"format_version": 3}))
    assert "Upgrade densedet" in refusal(*rerun)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--workers", -1], "workers"),
        (["--count-threshold", 2], "count_threshold"),
        (["--model", "absent"], "no model file at absent"),
        (["--model", __file__], "is not a model"),
        (["--model", "gs://bucket/model"], "neither a path nor an s3:// URI"),
    ],
)
def test_bad_options_exit_2(rerun, options, message):
    assert message in refusal(*rerun, *options)


@pytest.mark.slow
def test_photos_side_by_side_give_the_results_of_one_after_another(scenes, clean_run, tmp_path):
    result = densedet("eval", scenes / "set", "--out", tmp_path / "run", "--workers", 0, "--threads-per-worker", 2)
    assert result["metrics"] == clean_run["metrics"]


@pytest.mark.slow
def test_a_folder_with_labels_scores_as_its_set_does_and_follows_new_labels(scenes, clean_run, tmp_path):
    shutil.copytree(scenes / "run", tmp_path / "run")
    command = ["eval", scenes / "images", "--out", tmp_path / "run", "--labels"]
    result = densedet(*command, scenes / "labels.csv")
    assert (result["metrics"], result["images"]["reused"]) == (clean_run["metrics"], 6)
    assert result["understood"]["photos"]["labelled"] == 6
    assert densedet("compare", scenes / "run", tmp_path / "run")["passed"]

    rows = [row for row in (scenes / "labels.csv").read_text().splitlines(keepends=True) if row < "scene-002"]
    fewer = densedet(*command, write_files(tmp_path, {"two.csv": "".join(rows)}) / "two.csv")
    assert fewer["images"] == {"expected": 2, "scored": 2, "failed": 0, "reused": 2}
    assert not (tmp_path / "run/junit.xml").exists()


@pytest.mark.slow
def test_a_false_rotation_can_be_ignored(scenes, tmp_path):
    scene = Image.open(scenes / "images/scene-000.jpg")
    write_files(tmp_path, {"plain/a.jpg": encoded(scene), "tagged/a.jpg": encoded(scene, orientation=6)})
    plain = densedet("eval", tmp_path / "plain", "--out", tmp_path / "expected")
    command = ["eval", tmp_path / "tagged", "--out", tmp_path / "run"]
    densedet(*command)
    ignored = densedet(*command, "--ignore-exif-rotation")
    assert (ignored["objects"], ignored["images"]["reused"]) == (plain["objects"], 0)
