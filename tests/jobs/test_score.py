import csv
import json
import subprocess
import sys
from collections import defaultdict

import numpy as np
import pytest
from PIL import Image

from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet
from tests.driving import densedet, encoded, refusal, write_files
from tests.label_formats import LABEL_WRITERS, as_carpk, as_coco, as_csv, as_voc, as_yolo, split_of

SIZE = (200, 100)
TRUTH = {
    "a.jpg": (SIZE, [(10, 10, 50, 60, 0, 1), (60, 10, 110, 60, 1, 1), (120, 20, 150, 90, 1, 1)]),
    "b.jpg": (SIZE, [(20, 20, 80, 80, 0, 1)]),
    "empty.jpg": (SIZE, []),
}
FOUND = {
    "a.jpg": (SIZE, [(11.3, 10, 50, 57.1, 0, 0.9), (60, 13.3, 110, 60, 1, 0.8), (120, 20, 150, 90, 0, 0.7)]),
    "b.jpg": (SIZE, [(20, 20, 80, 71.1, 0, 0.6), (20, 22, 80, 80, 0, 0.55), (60, 20, 99, 80, 0, 0.52)]),
    "empty.jpg": (SIZE, [(5, 5, 20, 20, 1, 0.51), (5, 50, 20, 70, 1, 0.2)]),
}
ONE = "a.jpg,10,10,50,60,object,200,100\n"


def one_class(photos):
    return {name: (size, [(*row[:4], 0, row[5]) for row in rows]) for name, (size, rows) in photos.items()}


def score(labels, predictions, *options, exits=0):
    return densedet("score", "--labels", labels, "--predictions", predictions, *options, exits=exits)


@pytest.fixture
def texts(tmp_path):
    """Scores two texts as files."""

    def run(labels, predictions, *options, exits=0):
        names = [f"{n}.{'json' if text[:1] in ('[', '{') else 'csv'}" for n, text in enumerate((labels, predictions))]
        write_files(tmp_path, dict(zip(names, (labels, predictions), strict=True)))
        return score(*(tmp_path / name for name in names), *options, exits=exits)

    return run


def test_the_metrics_and_the_kinds_of_mistake(tmp_path):
    result = score(as_csv(tmp_path / "l", TRUTH), as_csv(tmp_path / "p", FOUND, True), "--verify")
    assert (result["metrics"]["mae"], result["protocol"]["count_threshold"]) == (1, 0.5)
    assert result["outcomes"] == {
        "found": 3,
        "missed": 1,
        "duplicate": 1,
        "wrong_class": 1,
        "badly_placed": 1,
        "background": 1,
    }


@pytest.mark.parametrize("predictions", [as_csv, as_yolo])
@pytest.mark.parametrize("labels", LABEL_WRITERS[:-1])
def test_every_pair_of_formats_gives_the_same_metrics(tmp_path, labels, predictions):
    expected = score(as_coco(tmp_path / "l", TRUTH), as_coco(tmp_path / "p", FOUND, True))["metrics"]
    write_files(tmp_path / "data/images", dict.fromkeys(TRUTH, encoded()))
    file = labels(tmp_path / "data", TRUTH)
    assert score(file, predictions(tmp_path / "q", FOUND, True), *split_of(labels))["metrics"] == pytest.approx(
        expected
    )


@pytest.mark.parametrize("writer", LABEL_WRITERS)
def test_every_format_packs_the_same_boxes(tmp_path, writer):
    write_files(tmp_path / "images", dict.fromkeys(TRUTH, encoded()))
    densedet(
        "pack", tmp_path / "images", "--labels", writer(tmp_path, TRUTH), *split_of(writer), "--out", tmp_path / "set"
    )
    for sample, (name, (_, rows)) in zip(PhotoSet.open(Location.of(tmp_path / "set")), TRUTH.items(), strict=True):
        assert sample.photo.id == name
        np.testing.assert_allclose(sample.photo.targets.boxes.ravel(), [corner for row in rows for corner in row[:4]])


@pytest.mark.slow
def test_supermarket_shelves_scores_alike_in_every_format(shelves, tmp_path):
    rows, rng = defaultdict(list), np.random.default_rng(0)
    for file in sorted(shelves.glob("annotations/*.csv")):
        for name, *box, _, _, _ in csv.reader(file.read_text().splitlines()):
            rows[name].append((*map(int, box), 0, 1))
    truth = {name: (Image.open(shelves / "images" / name).size, boxes) for name, boxes in rows.items()}
    found = {
        n: (s, [(*(np.array(r[:4]) + np.tile(rng.normal(0, 4, 2), 2)), 0, rng.random()) for r in b])
        for n, (s, b) in truth.items()
    }
    predictions, results = as_csv(tmp_path, found, True), []
    for writer in LABEL_WRITERS:
        (tmp_path / writer.__name__).mkdir()
        (tmp_path / writer.__name__ / "images").symlink_to(shelves / "images")
        results.append(score(writer(tmp_path / writer.__name__, truth), predictions, *split_of(writer))["metrics"])
    assert 0.3 < results[0]["ap"] < 0.9
    assert results == [pytest.approx(results[0], abs=1e-12)] * len(LABEL_WRITERS)


def test_yolo_boxes_are_on_the_upright_photo(tmp_path):
    write_files(tmp_path, {"a.jpg": encoded(orientation=6), "a.txt": "0 0.5 0.25 0.2 0.1"})
    densedet("pack", tmp_path, "--labels", tmp_path, "--out", tmp_path / "set")
    [sample] = PhotoSet.open(Location.of(tmp_path / "set"))
    assert sample.photo.targets.boxes.tolist() == [[40, 40, 60, 60]]


def test_yolo_against_yolo_needs_no_sizes_but_against_pixels_does(tmp_path):
    found = {name: FOUND[name] for name in ("a.jpg", "b.jpg")}
    labels = as_yolo(tmp_path, TRUTH)
    result = score(labels, as_yolo(tmp_path, found, True), "--verify", "--out", tmp_path / "run")
    assert result["metrics"]["ap"] == pytest.approx(score(as_voc(tmp_path, TRUTH), tmp_path / "found")["metrics"]["ap"])
    assert result["metrics"]["ap_small"] is None
    assert "size of a is unknown" in score(labels, as_csv(tmp_path, found, True), exits=2)["error"]


def test_carpk_splits_come_from_its_image_sets(tmp_path):
    as_carpk(tmp_path, TRUTH)
    write_files(tmp_path, {"ImageSets/test.txt": "b\r\n", "Images/a.png": encoded(), "Images/b.png": encoded()})
    packed = densedet("pack", tmp_path, "--labels", tmp_path, "--split", "test", "--out", tmp_path / "set")
    assert (packed["photos"], packed["boxes"], packed["classes"]) == (1, 1, ["car"])


def test_string_image_ids_have_no_effect(tmp_path):
    numbered, named = (
        score(as_coco(tmp_path / "l", TRUTH, image_id=ids), as_coco(tmp_path / "p", FOUND, True, ids))["metrics"]
        for ids in (int, lambda number: f"photo-{number}")
    )
    assert numbered == named


@pytest.mark.parametrize(
    "predictions",
    [
        "a.jpg,10,10,50,60,object,0.9",
        "a.jpg,10,10,50,60,0.9",
        "Confidence;extra;Y2;X2;Y1;X1;File name\r\n0,9;x;60;50;10;10;D:\\shots\\A.JPG",
        '[{"image_id": "a", "category_id": 1, "bbox": [10, 10, 40, 50], "score": 0.9}]',
    ],
)
def test_predictions_read_alike_however_they_are_written(texts, predictions):
    assert texts(ONE, predictions)["metrics"]["ap"] == pytest.approx(1)
    assert texts(ONE, predictions, "--count-threshold", 0.95)["objects"] == 0


@pytest.mark.parametrize("nothing", ["[]", "image_name,x1,y1,x2,y2,class,score"])
def test_no_detections_at_all(texts, nothing):
    result = texts(ONE, nothing)
    assert (result["metrics"]["ap"], result["metrics"]["mae"], result["without_predictions"]) == (0, 1, 1)


def test_a_photo_without_prediction_rows_is_scored_as_empty(texts):
    result = texts(ONE + ONE.replace("a.jpg", "b.jpg"), ONE)
    assert (result["metrics"]["ap"], result["without_predictions"]) == (pytest.approx(51 / 101), 1)


def test_predictions_for_an_unlabelled_photo_need_an_option(texts):
    predictions = ONE + ONE.replace("a.jpg", "other.jpg")
    message = texts(ONE, predictions, exits=2)["error"]
    assert "other.jpg" in message
    assert "--skip-unknown-photos" in message
    assert texts(ONE, predictions, "--skip-unknown-photos")["metrics"]["ap"] == pytest.approx(1)


def test_classes_must_pair_or_be_ignored(tmp_path, texts):
    labels, predictions = as_coco(tmp_path / "l", TRUTH), as_csv(tmp_path / "p", one_class(TRUTH), True)
    predictions.write_text(predictions.read_text().replace("tea", "object"))
    assert "--class-agnostic" in score(labels, predictions, exits=2)["error"]
    assert score(labels, predictions, "--class-agnostic")["metrics"]["ap"] == pytest.approx(1)
    assert "lack: can, tag" in texts(ONE, ONE.replace("object", "can") + ONE.replace("object", "tag"), exits=2)["error"]


def test_coco_crowds_and_areas_are_used(texts):
    boxes = [{"bbox": [0, 0, 100, 100], "area": 500}, {"bbox": [100, 0, 100, 100], "iscrowd": 1}]
    labels = {"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": [box | {"image_id": 1} for box in boxes]}
    metrics = texts(json.dumps(labels), "a.jpg,120,20,140,40,0.9\na.jpg,0,0,100,100,0.8", "--verify")["metrics"]
    assert (metrics["ap_small"], metrics["ap_large"]) == (pytest.approx(1), None)


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ('[{"image_id": "a", "bbox": [NaN, 1, 2, 3], "score": 1}]', "annotation 1: the box from nan,1 to nan,4"),
        (
            '[{"image_id": "a", "bbox": [9, 9, -2, 3], "score": 1}]',
            "annotation 1: the box from 9,9 to 7,12 has a negative",
        ),
        ('[{"image_id": "a", "bbox": [120, 20, 150, 90], "score": 1}]', "annotation 1: the boxes all look like"),
        ('[{"image_id": "a", "score": 1}]', "annotation 1: Object missing required field `bbox`"),
        ('[{"image_id": "a", "bbox": [1, 1, 2', "not valid JSON"),
        ("a.jpg,10,10,50,60,object,93", "line 1: the score 93 is not between 0 and 1"),
        ("image,x1,y1,x2,y2,sureness\na.jpg,10,10,50,60,0.9", "line 1: no column is named score"),
        ("image,x1,y1,x2,y2,score\na.jpg,10,10,50,60,", "line 2: score is ''"),
    ],
)
def test_bad_predictions_name_the_row_and_the_cause(texts, predictions, message):
    assert message in texts(ONE, predictions, exits=2)["error"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": "0 100 50 20 30"}, "a.txt, line 1: 100 is no share"),
        ({"a.txt": "\n0 0.5 0.5 0.1"}, "a.txt, line 2: a line needs"),
        ({"a.txt": "2 0.5 0.5 0.1 0.1", "classes.txt": "tea"}, "the class 2"),
        ({"a.xml": "<annotation><object></object></annotation>"}, "a.xml, object 1: xmin"),
        ({"a.xml": "<annotation>"}, "not valid XML"),
        ({"data.yaml": "train: a\nval: b"}, "--split"),
        ({"notes.md": ""}, "holds no boxes"),
    ],
)
def test_bad_label_folders_name_the_file_and_the_cause(tmp_path, files, message):
    assert message in refusal("score", "--labels", write_files(tmp_path, files), "--predictions", "unread")


@pytest.mark.parametrize("kind", ["coco", "csv"])
def test_an_export_scores_as_its_run_did(scenes, clean_run, tmp_path, kind):
    file = tmp_path / f"found.{'json' if kind == 'coco' else 'csv'}"
    densedet("export", scenes / "run", "--format", kind, "--out", file)
    result = score(scenes / "labels.csv", file, "--count-threshold", clean_run["protocol"]["count_threshold"])
    # Exported corners are rounded, which can move a box across one IoU threshold.
    assert result["metrics"] == pytest.approx(clean_run["metrics"], abs=4e-3)


def test_scoring_imports_neither_ray_nor_torch(tmp_path):
    labels = write_files(tmp_path, {"labels.csv": ONE}) / "labels.csv"
    command = ["-m", "densedet", "score", "--labels", labels, "--predictions", labels, "--out", tmp_path / "run"]
    result = subprocess.run([sys.executable, "-X", "importtime", *command], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"torch", "ray"}
