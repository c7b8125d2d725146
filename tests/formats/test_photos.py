"""Which photo a label or a prediction means, and in which frame its box was drawn."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from densedet.media.images import decode
from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet
from tests.driving import densedet, encoded, refusal, write_files
from tests.formats.scoring import LEFT, RIGHT, SIZE, YOLO_LEFT, ap, packed, refused, score
from tests.label_formats import as_coco, as_csv, as_json, as_ultralytics, as_yolo, coco_document

ODD_NAMES = ["b", "sum", "Total", "# 12/a.jpg", "'=q/a.jpg", "-1.jpg", "x/A.jpg", "x/a.jpg", "y/a.jpg", "image"]


def one_box_each(names):
    """In ten different places."""
    return {name: (SIZE, [(19 * n + 2, 10, 19 * n + 18, 60, n % 2, 0.9)]) for n, name in enumerate(names)}


@given(names=st.lists(st.sampled_from(ODD_NAMES), min_size=1, unique=True))
def test_no_name_makes_a_photo_vanish_or_merge(tmp_path_factory, names):
    photos, folder = one_box_each(names), tmp_path_factory.mktemp("names")
    result = score(as_csv(folder / "l", photos), as_csv(folder / "p", photos, True))
    assert (result["images"]["scored"], result["metrics"]["ap"]) == (len(names), pytest.approx(1))


@pytest.mark.slow
def test_odd_names_survive_an_export(tmp_path):
    photos = one_box_each([*ODD_NAMES[:5], "=q/a.jpg", "café.jpg"])
    labels = as_coco(tmp_path, photos)
    score(labels, as_coco(tmp_path / "p", photos, True), "--out", tmp_path / "run")
    densedet("export", tmp_path / "run", "--format", "csv", "--out", tmp_path / "exported.csv")
    assert ap(labels, tmp_path / "exported.csv") == 1
    assert (tmp_path / "exported.csv").read_bytes().startswith(b"\xef\xbb\xbfimage_name,")


def test_a_photo_may_be_named_with_a_quote(tmp_path):
    write_files(tmp_path, {"'=q/a.jpg": encoded(), "a.jpg": encoded(), "labels.csv": "'=q/a.jpg,20,10,60,50"})
    assert list(packed(tmp_path, tmp_path / "labels.csv", tmp_path / "set")) == ["'=q/a.jpg"]


@pytest.mark.parametrize("digits", [1, 3])
@pytest.mark.parametrize("writer", [as_csv, as_yolo, lambda *given: as_coco(*given, image_id=lambda n: n + 1)])
def test_ultralytics_results_pair_by_name(tmp_path, writer, digits):
    photos = one_box_each(sorted(f"{number:0{digits}}.jpg" for number in range(1, 11)))
    write_files(tmp_path / "data/images", dict.fromkeys(photos, encoded()))
    options = ["--class-map", "1=tea,2=cola"] if writer is as_csv else []
    assert ap(writer(tmp_path / "data", photos), as_ultralytics(tmp_path, photos), *options) == 1


def test_ids_that_fit_better_as_names_are_refused_with_both_options(tmp_path):
    photos = one_box_each(sorted(f"{number}.jpg" for number in range(1, 11)))
    labels = as_coco(tmp_path, photos, image_id=lambda n: n + 1, classes={1: "tea", 2: "cola"})
    predictions = as_ultralytics(tmp_path, photos, file_names=False)
    assert "--prediction-format coco" in refused(labels, predictions)
    assert ap(labels, predictions, "--prediction-format", "ultralytics") == 1
    assert score(labels, predictions, "--prediction-format", "coco", "--verify")["metrics"]["ap"] < 0.2


def test_two_coco_images_with_one_file_name_are_two_photos(tmp_path):
    document = coco_document({"a.jpg": (SIZE, [(*LEFT, 0, 1)]), "b.jpg": (SIZE, [(*RIGHT, 0, 1)])})
    document["images"][1]["file_name"] = "a.jpg"
    labels = as_json(tmp_path, document)
    crossed = as_coco(tmp_path / "p", {"a.jpg": (SIZE, [(*RIGHT, 0, 0.9)]), "b.jpg": (SIZE, [(*LEFT, 0, 0.8)])}, True)
    result = score(labels, crossed, "--verify")
    assert (result["images"]["scored"], result["metrics"]["ap"]) == (2, 0)
    write_files(tmp_path, {"a.jpg": encoded()})
    assert "look like two photos" in refusal("pack", tmp_path, "--labels", labels, "--out", tmp_path / "set")


def test_equal_scores_rank_by_coco_image_id_as_in_pycocotools(tmp_path):
    truth = {name: (SIZE, [(*LEFT, 0, 1)]) for name in ("a.jpg", "b.jpg")}
    predicted = {"a.jpg": (SIZE, [(*RIGHT, 0, 0.5)]), "b.jpg": (SIZE, [(*LEFT, 0, 0.5)])}
    assert ap(as_coco(tmp_path / "l", truth), as_coco(tmp_path / "p", predicted, True), "--verify") == 51 / 101


def test_verify_catches_a_fault_in_reading(tmp_path, monkeypatch):
    monkeypatch.setattr("densedet.formats.labels.classes._by_number", lambda *_: [1, 0])
    photos = one_box_each(["a.jpg", "b.jpg"])
    result = score(as_coco(tmp_path / "l", photos), as_coco(tmp_path / "p", photos, True), "--verify", exits=5)
    assert "pycocotools" in result["error"]


def test_labels_for_more_photos_need_an_option(tmp_path):
    write_files(tmp_path, {"test/a.jpg": encoded(), "labels.csv": "train/a.jpg,1,2,3,4\ntest/a.jpg,20,10,60,50"})
    command = tmp_path / "test", tmp_path / "labels.csv", tmp_path / "set"
    assert "--only-present" in refusal("pack", command[0], "--labels", command[1], "--out", command[2])
    assert packed(*command, "--only-present") == {"a.jpg": [(*LEFT, "object")]}


def test_a_folder_column_tells_photos_apart(tmp_path):
    table = "folder,file,x1,y1,x2,y2\nx,a.jpg,20,10,60,50\ny,a.jpg,120,40,180,90"
    write_files(tmp_path, {"x/a.jpg": encoded(), "y/a.jpg": encoded(), "labels.csv": table})
    assert packed(tmp_path, tmp_path / "labels.csv", tmp_path / "set") == {
        "x/a.jpg": [(*LEFT, "object")],
        "y/a.jpg": [(*RIGHT, "object")],
    }


@pytest.mark.slow
@settings(max_examples=40)
@given(
    orientation=st.integers(1, 8),
    frame=st.sampled_from(["upright", "stored"]),
    ignored=st.booleans(),
    yolo=st.booleans(),
    kind=st.sampled_from(["JPEG", "PNG"]),
)
def test_a_box_stays_on_its_object_in_any_frame(tmp_path_factory, orientation, frame, ignored, yolo, kind):
    def bright(picture):
        return picture.convert("L").point(lambda level: 255 * (level > 128)).getbbox()

    stored, folder = Image.new("RGB", SIZE), tmp_path_factory.mktemp("frames")
    stored.paste("white", LEFT)
    data = encoded(stored, kind, orientation=orientation)
    drawn_on = stored if frame == "stored" else decode(data)
    photos = {"a.jpg": (drawn_on.size, [(*bright(drawn_on), 0, 1)])}
    labels = (
        as_yolo(folder, photos)
        if yolo
        else write_files(folder, {"l.csv": f"a.jpg,{str(bright(drawn_on))[1:-1]}"}) / "l.csv"
    )
    options = ["--label-frame", frame, *["--ignore-exif-rotation"] * ignored]
    packed(write_files(folder / "images", {"a.jpg": data}), labels, folder / "set", *options)

    [sample] = PhotoSet.open(Location.of(folder / "set"))
    seen = decode(sample.readable())
    assert (sample.photo.size, bright(seen)) == (seen.size, bright(stored if ignored else decode(data)))
    np.testing.assert_allclose(sample.photo.targets.boxes, [bright(seen)])


def test_a_false_rotation_is_ignored_with_one_option(tmp_path):
    write_files(tmp_path, {"a.jpg": encoded(orientation=3), "a.txt": f"0 {YOLO_LEFT}"})
    assert packed(tmp_path, tmp_path, tmp_path / "set", "--ignore-exif-rotation") == {"a.jpg": [(*LEFT, "0")]}


@pytest.mark.slow
def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    write_files(tmp_path, {"a.jpg": encoded(), "labels.csv": "a.jpg,20,10,60,50,café"})
    command = [
        sys.executable,
        "-m",
        "densedet",
        "pack",
        tmp_path,
        "--labels",
        tmp_path / "labels.csv",
        "--out",
        tmp_path / "set",
    ]
    narrow = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert rb"caf\xe9" in subprocess.run(command, env=narrow, capture_output=True, check=True).stdout


@pytest.mark.parametrize("first", [0, 1])
def test_results_that_were_made_without_the_labels_may_count_classes_from_0_or_1(tmp_path, first):
    photos = one_box_each(["a.jpg", "b.jpg"])
    results = as_coco(tmp_path / "p", photos, True, "ab".__getitem__, {first: "", first + 1: ""})
    assert ap(as_coco(tmp_path, photos), results) == 1
