"""The other heads through the commands, and the polygons that ExtremeNet learns from."""

import json

import numpy as np
import pytest
from PIL import Image

from densedet.inference.file import Model
from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet
from tests.driving import densedet, encoded, refusal, write_files

pytestmark = pytest.mark.slow

KITE = [20, 30, 90, 20, 120, 55, 60, 70]
TRAIN = """
[[step]]
job = "train"
set = "{set}"
val = "{set}"
out = "{out}"
detector = "{detector}"
scaling = {{short_side = 96, smallest = 1, largest = 1000}}
architecture = {{pyramid = {{backbone = "resnet10t", channels = 16}}, head = {{{head}}}}}
recipe = {{steps = 2, batch_size = 2, crop = 64, pretrained = false}}
"""


def packed(folder, *segmentations, orientation=None):
    boxes = [{"image_id": 1, "bbox": [20, 20, 100, 50], "segmentation": each} for each in segmentations]
    labels = {"images": [{"id": 1, "file_name": "a.jpg", "width": 200, "height": 100}], "annotations": boxes}
    photo = encoded(Image.new("RGB", (200, 100), "grey"), orientation=orientation)
    write_files(folder, {"images/a.jpg": photo, "labels.json": json.dumps(labels)})
    densedet("pack", folder / "images", "--labels", folder / "labels.json", "--out", folder / "set")
    return folder / "set"


def workflow(folder, photos, detector, head=""):
    text = TRAIN.format(set=photos, out=folder / "model", detector=detector, head=head)
    return write_files(folder, {"train.toml": text}) / "train.toml"


def extremes(photos):
    return next(iter(PhotoSet.open(Location.of(photos)))).photo.targets.extremes


def test_polygons_give_extreme_points_and_masks_give_midpoints(tmp_path):
    found = extremes(packed(tmp_path, [KITE], {"counts": "abc", "size": [100, 200]}, [], None))
    np.testing.assert_allclose(found, [[0.2, 0.7, 0.7, 0.4]] + [[0.5] * 4] * 3)


def test_extreme_points_turn_with_their_photo(tmp_path):
    np.testing.assert_allclose(extremes(packed(tmp_path, [KITE], orientation=6)), [[0.4, 0.8, 0.7, 0.3]])


@pytest.mark.parametrize(
    ("polygon", "points"), [(KITE, "polygons"), ([20, 20, 120, 20, 120, 70, 20, 70, 20, 20], "edge-midpoints")]
)
def test_the_model_records_where_its_points_came_from(tmp_path, polygon, points):
    densedet("run", workflow(tmp_path, packed(tmp_path, [polygon]), "extremenet"))
    assert Model.load(Location.of(tmp_path / "model")).card.architecture.head.points == points


@pytest.mark.parametrize(
    ("detector", "head", "message"),
    [
        ("extremenet", "points = 'polygons'", "has no polygons"),
        ("fsaf", "name = 'cornernet'", "Name the head in `detector` alone"),
        ("fsaf", "pooling = 'near'", "pooling: unknown key"),
    ],
)
def test_settings_that_do_not_fit_are_refused(tmp_path, detector, head, message):
    assert message in refusal("run", workflow(tmp_path, packed(tmp_path, []), detector, head))


@pytest.mark.parametrize("detector", ["fsaf", "cornernet", "extremenet"])
def test_a_head_trains_evaluates_and_audits(tmp_path, detector):
    photos, model = packed(tmp_path, []), ("--model", tmp_path / "model", "--workers", 0)
    densedet("run", workflow(tmp_path, photos, detector))
    assert Model.load(Location.of(tmp_path / "model")).card.architecture.head.name == detector
    assert densedet("eval", photos, "--out", tmp_path / "run", *model)["images"]["scored"] == 1
    assert densedet("audit", photos, "--out", tmp_path / "audit", *model)["images"]["ok"] == 1


def test_the_leaderboard_sets_models_and_groupings_side_by_side(scenes, tmp_path):
    rows = [row for row in (scenes / "labels.csv").read_text().splitlines() if row.startswith("scene-000")]
    write_files(tmp_path, {"one.csv": "\n".join(rows)})
    densedet("pack", scenes / "images", "--labels", tmp_path / "one.csv", "--out", tmp_path / "set")
    densedet("run", workflow(tmp_path, tmp_path / "set", "cornernet"))
    step = f"""[[step]]
        job = "leaderboard"
        set = "{tmp_path}/set"
        val = "{tmp_path}/set"
        out = "{tmp_path}/board.json"
        models.good = "bundled"
        models.raw = {{model = "{tmp_path}/model", head.grouping = "published"}}"""
    write_files(tmp_path, {"board.toml": step, "wrong.toml": step.replace("head.grouping", "head.pooling")})
    assert "cannot change `pooling`" in refusal("run", tmp_path / "wrong.toml")
    [board] = densedet("run", tmp_path / "board.toml")["steps"]
    ap = {(row["name"], row["merger"]["name"]): row["metrics"]["ap"] for row in board["entries"]}
    assert list(ap) == [("good", "nms"), ("good", "em"), ("raw", "nms"), ("raw", "em")]
    assert ap["good", "em"] > 0.5 > 0.1 > ap["raw", "em"]
    assert densedet("run", tmp_path / "board.toml")["steps"] == [board]  # to the times, so nothing ran again

    model = Model.load(Location.of(tmp_path / "model"))
    assert model.fingerprint() != model.decoding_with({"grouping": "published"}).fingerprint()
