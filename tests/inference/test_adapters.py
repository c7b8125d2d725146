"""Other people's detectors give here what they give in their own libraries."""

import argparse
import collections
import csv
import importlib
import json
import os
import pickle
import shutil
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image, ImageDraw
from torchvision.transforms.functional import to_tensor

import densedet as api
from densedet.errors import InputError
from densedet.inference.loading import open_model
from tests.driving import densedet, encoded, finish, launch, refusal, write_files
from tests.inference.small_detr import padding_yolos, small_detr

HERE = ("--workers", 0)
BLOBS = """
import numpy as np
from scipy import ndimage

CLASSES = ["red", "blue"]


def detect(picture):
    print("chatter")
    pixels = np.asarray(picture.resize((300, 200)))
    found = [
        (xs.start, ys.start, xs.stop, ys.stop, name)
        for name, channel in (("red", 0), ("blue", 2))
        for ys, xs in ndimage.find_objects(ndimage.label(pixels[..., channel] > 127)[0])
    ]
    scale = [picture.width / 300, picture.height / 200] * 2
    return [np.multiply(each[:4], scale) for each in found], [0.9] * len(found), [each[4] for each in found]
"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The current folder, with photos/a.png. What is imported from it is forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    picture = Image.new("RGB", (600, 400))
    for left, colour in ((40, "red"), (200, "red"), (400, "blue")):
        ImageDraw.Draw(picture).rectangle((left, 100, left + 59, 199), colour)
    labels = "image,x1,y1,x2,y2,class\na.png,40,100,100,200,red\na.png,200,100,260,200,red\na.png,400,100,460,200,blue"
    yield write_files(tmp_path, {"photos/a.png": encoded(picture, "PNG"), "labels.csv": labels})
    sys.modules.pop("mine", None)


@pytest.fixture(scope="module")
def photo(scenes, tmp_path_factory):
    """A folder with one photo that is stored on its side, and its upright picture."""
    picture = Image.open(scenes / "images/scene-000.jpg").crop((0, 100, 400, 400))
    stored = encoded(picture.rotate(90, expand=True), "PNG", orientation=6)
    return write_files(tmp_path_factory.mktemp("foreign"), {"a.png": stored}), picture


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    return small_detr(tmp_path_factory.mktemp("hub"), "shop/detr")


def exported(run):
    densedet("export", run, "--format", "csv", "--out", f"{run}.csv")
    rows = list(csv.reader(Path(f"{run}.csv").read_text().splitlines()))[1:]
    return np.array([[*row[1:5], row[6]] for row in rows], float), [row[5] for row in rows]


def assert_among(found, names, table, classes, size):
    """Each of a library's boxes, cut to the photo, is a row of the export, with its score and class."""
    assert len(found["boxes"])
    for box, score, label in zip(*(found[key].tolist() for key in ("boxes", "scores", "labels")), strict=True):
        same = (np.abs(table - [*np.clip(box, 0, size * 2), score]) < [0.02] * 4 + [1e-4]).all(axis=1)
        assert names[label] in np.array(classes)[same]


@pytest.mark.slow
def test_a_transformers_model_gives_its_own_boxes_on_ray(detr, photo, tmp_path):
    (folder, network, processor), (photos, picture) = detr, photo
    command = ("eval", photos, "--out", tmp_path / "run", "--model", "hf://shop/detr", "--workers", 1)
    finish(launch(*command, env=os.environ | {"HF_HUB_CACHE": str(folder.parents[2])}))
    with torch.inference_mode():
        outputs = network(**processor(images=picture, return_tensors="pt"))
    [found] = processor.post_process_object_detection(outputs, threshold=0.01, target_sizes=[(300, 400)])
    table, classes = exported(tmp_path / "run")
    assert len(table) == len(found["boxes"])
    assert_among(found, ["can", "box"], table, classes, picture.size)


@pytest.mark.slow
@pytest.mark.parametrize("size", [(600, 400), (300, 600)])
def test_boxes_in_a_padded_picture_are_put_back_on_the_photo(tmp_path, size):
    padding_yolos(tmp_path, picture := Image.new("RGB", size), [100, 200, 60, 100])
    np.testing.assert_allclose(api.load_model(tmp_path).predict(picture).boxes, [[100, 200, 160, 300]], atol=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "cause"),
    [({"pad_size": {"height": 160, "width": 160}}, "pads photos"), ({"do_center_crop": True}, "whole photo")],
)
def test_a_processor_that_leaves_the_boxes_frame_in_doubt_is_refused(detr, here, setting, cause):
    file = shutil.copytree(detr[0], here / "detr") / "preprocessor_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | setting))
    assert cause in refusal("eval", "photos", "--out", "run", "--model", "detr")


@pytest.mark.slow
def test_no_code_runs_from_a_model(detr, here):
    config = json.loads((detr[0] / "config.json").read_text())
    config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModelForObjectDetection": "own.M"}}
    write_files(here, {"remote/config.json": json.dumps(config), "remote/own.py": "open('ran', 'w')"})
    assert "MODULE:FUNCTION" in refusal("eval", "photos", "--out", "run", "--model", "remote")

    class Writes:
        def __reduce__(self):
            return open, ("ran", "w")

    torch.save({"model": Writes()}, "w.pth")
    assert "no code is run" in refusal(
        "eval", "photos", "--out", "run", "--model", "torchvision://ssd300_vgg16,weights=w.pth"
    )
    assert not (here / "ran").exists()


@pytest.mark.slow
def test_a_torchvision_model_gives_its_own_boxes_and_those_past_its_cap(photo, here):
    name, (photos, picture) = "fasterrcnn_mobilenet_v3_large_320_fpn", photo
    torch.manual_seed(0)
    network = torchvision.models.get_model(name, weights_backbone=None, num_classes=4)
    with torch.no_grad():
        for _ in range(20):  # random weights give nothing until the batch norms have seen a picture
            network.backbone(to_tensor(picture)[None])
        [capped] = network.eval()([to_tensor(picture)])
        lifted = {f"rpn_{step}_nms_top_n_test": 3000 for step in ("pre", "post")}
        uncapped = torchvision.models.get_model(name, weights_backbone=None, num_classes=4, **lifted)
        uncapped.load_state_dict(network.state_dict())
        [found] = uncapped.eval()([to_tensor(picture)])
    torch.save(network.state_dict(), "w.pth")
    write_files(here, {"names.txt": "can\nbox\njar\n"})
    model = f"torchvision://{name},weights=w.pth,classes=names.txt"
    densedet("eval", photos, "--out", "run", "--model", model, *HERE)
    table, classes = exported("run")
    assert len(capped["boxes"]) == 100
    assert len(table) > 3 * 150  # what torchvision's 150 proposals could give
    assert_among(found, [None, "can", "box", "jar"], table[:100], classes[:100], picture.size)
    other = "torchvision://ssdlite320_mobilenet_v3_large,weights=w.pth"
    assert "does not hold weights of ssdlite" in refusal("eval", photos, "--out", "other", "--model", other)


class AttributeDict(dict):
    """As Lightning keeps its hyperparameters."""


@pytest.mark.slow
def test_weights_are_found_as_training_scripts_save_them(here, monkeypatch):
    ssdlite, name = torchvision.models.detection.ssdlite, "torchvision://ssdlite320_mobilenet_v3_large,weights=w.pth"
    with monkeypatch.context() as patch:  # the default backbone, without the download of its weights
        patch.setattr(
            ssdlite, "mobilenet_v3_large", lambda weights, **rest: torchvision.models.mobilenet_v3_large(**rest)
        )
        torch.manual_seed(0)
        network = ssdlite.ssdlite320_mobilenet_v3_large(num_classes=2, topk_candidates=5000, detections_per_img=5000)
    picture = Image.open("photos/a.png")
    with torch.no_grad():
        [found] = network.eval()([to_tensor(picture)])
    state = network.state_dict()

    def under(prefix):
        return {prefix + key: value for key, value in state.items()}

    torch.save(state, "w.pth")
    own = api.load_model(name).predict(picture, min_score=0)
    assert len(own) > 300
    np.testing.assert_allclose(own.scores, found["scores"][: len(own)], atol=1e-6)
    fingerprint, zeros = open_model(name).fingerprint(), {key: 0 * value for key, value in state.items()}
    for saved in (
        {"model_ema": zeros, "model": state, "args": argparse.Namespace(out=Path("runs")), "epoch": 3},
        {"model_state_dict": under("module."), "map": np.float64(0.4), "losses": collections.defaultdict(list, a=[1])},
        {"state_dict": under("model._orig_mod."), "hyper_parameters": AttributeDict(rate=np.ones(2))},
    ):
        torch.save(saved, "w.pth")
        assert open_model(name).fingerprint() == fingerprint
    for saved, cause in ({"teacher": state, "student": zeros}, "several networks"), (network, "whole pickled model"):
        torch.save(saved, "w.pth")
        with pytest.raises(InputError, match=cause):
            api.load_model(name)


def test_a_function_is_scored_by_its_classes(here):
    write_files(here, {"mine.py": BLOBS})
    result = densedet("eval", "photos", "--labels", "labels.csv", "--out", "run", "--model", "mine:detect", *HERE)
    assert (result["metrics"]["ap"], result["metrics"]["mae"]) == (1, 0)
    assert len(api.load_model("mine.py:detect").predict("photos/a.png")) == 3
    densedet("pack", "photos", "--labels", "labels.csv", "--out", "set")
    assert densedet("calibrate", "set", "--model", "mine:detect")["after"]["mae"] == 0
    assert "--count-threshold" in refusal("calibrate", "set", "--model", "mine:detect", "--out", "m")


@pytest.mark.slow
def test_a_function_and_its_helpers_go_along_to_a_node_that_lacks_their_files(here):
    write_files(here, {"mine.py": "from parts.blobs import *", "parts/blobs.py": BLOBS})
    write_files(here, {"sent": pickle.dumps(open_model("mine:detect"))})
    (here / "mine.py").unlink()
    shutil.rmtree(here / "parts")
    program = "import pickle; model = pickle.load(open('sent', 'rb')); data = open('photos/a.png', 'rb').read()"
    program += "; assert len(model.predictor().detect(data, model.default_merger)) == 3"
    subprocess.run([sys.executable, "-c", program], check=True)


RETURNS = "return [[0, 0, WIDTH, 50]], [0.9]"


@pytest.mark.parametrize(
    ("edited", "module"),
    [
        ("mine.py", None),
        ("helper.py", f"from helper import WIDTH\ndef detect(_): {RETURNS}"),
        ("parts/sizes.py", f"def detect(_):\n from parts import sizes\n WIDTH = sizes.WIDTH\n {RETURNS}"),
        ("package/sizes.py", f"from package import WIDTH\ndef detect(_): {RETURNS}"),
        (
            "lib/far.py",
            f"import os, sys\nsys.path.append(os.path.abspath('lib'))\nfrom far import *\ndef detect(_): {RETURNS}",
        ),
    ],
    ids=["itself", "a helper", "imported late", "through a package", "in another folder"],
)
def test_edited_code_is_another_model_and_is_what_runs(here, edited, module):
    def edit(width):
        """The size and time of the file stay, which is all that a .pyc file is checked by."""
        write_files(here, {edited: f"WIDTH = {width}\ndef detect(_): {RETURNS}"})
        os.utime(here / edited, (1e9, 1e9))

    write_files(here, {"mine.py": module or "", "package/__init__.py": "from .sizes import WIDTH"})
    edit(30)
    command = ("eval", "photos", "--model", "mine:detect", *HERE, "--out")
    densedet(*command, "old")
    old = api.load_model("mine:detect")
    edit(40)
    assert "model" in refusal(*command, "old")
    densedet(*command, "new")
    assert [exported("old")[0][0, 2], exported("new")[0][0, 2], old.predict("photos/a.png").boxes[0, 2]] == [30, 40, 30]


def test_the_programs_own_copy_of_a_module_is_neither_run_nor_replaced(here):
    write_files(here, {"mine.py": f"WIDTH = 30\ndef detect(_): {RETURNS}"})
    sys.path.append(str(here))
    theirs, finders = importlib.import_module("mine"), [*sys.meta_path]
    write_files(here, {"mine.py": f"WIDTH = 40\ndef detect(_): {RETURNS}"})
    assert api.load_model("mine:detect").predict("photos/a.png").boxes[0, 2] == 40
    assert (sys.modules["mine"], sys.meta_path) == (theirs, finders)


def test_a_notebooks_function_is_never_taken_for_an_earlier_one(here, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", notebook := types.ModuleType("__main__"))
    command = ("eval", "photos", "--model", "__main__:detect", *HERE, "--out", "run")
    notebook.detect = lambda _: ([[0, 0, 30, 50]], [0.9])
    densedet(*command)
    notebook.detect = lambda _: ([[0, 0, 40, 50]], [0.9])
    assert "model" in refusal(*command)


def test_new_weights_behind_a_function_make_another_model(here):
    write_files(here, {"mine.py": BLOBS + "WEIGHTS = 'best.pt'", "best.pt": "one"})
    command = ("eval", "photos", "--out", "run", "--model", "mine:detect", *HERE)
    densedet(*command)
    assert densedet(*command)["images"]["reused"] == 1
    write_files(here, {"best.pt": "two"})
    assert "model" in refusal(*command)


def test_tiles_find_once_each_object_that_is_too_small_for_one_pass(here):
    write_files(here, {"mine.py": BLOBS})
    pixels = np.zeros((1500, 2400, 3), np.uint8)
    pixels[(np.arange(1500) % 12 < 6)[:, None] & (np.arange(2400) % 12 < 6), 0] = 255
    assert len(api.load_model("mine:detect").predict(pixels)) < 2500
    assert len(api.load_model("mine:detect,tile=300").predict(pixels)) == 125 * 200


def test_a_merger_joins_the_duplicates_of_a_function(here):
    write_files(here, {"mine.py": "detect = lambda _: ([[0, 0, 50, 50], [1, 1, 51, 51]], [0.9, 0.8])"})
    counts = [len(api.load_model("mine:detect", merger=merger).predict("photos/a.png")) for merger in (None, "em")]
    assert counts == [2, 1]


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        ("None", "NoneType"),
        ("[[0.1, 0.1, 0.3, 0.3]], [0.9]", "shares"),
        ("[[50, 50, 10, 10]], [0.9]", "ends before it starts"),
        ("[[0, 0, 10, 10]], [90]", "from 0 to 1"),
        ("[[0, 0, 10, 10]], [0.9], [3]", "CLASSES"),
    ],
)
def test_a_wrong_result_is_refused(here, returned, cause):
    write_files(here, {"mine.py": f"def detect(picture):\n    return {returned}"})
    assert cause in refusal("eval", "photos", "--out", "run", "--model", "mine:detect", *HERE)


def test_an_exception_fails_its_photo_until_the_next_command(here):
    code = "import os\ndef detect(picture):\n    return [[0, 0, 9, 9]], [1 / os.path.exists('mended')]"
    write_files(here, {"mine.py": code})
    command = ("eval", "photos", "--out", "run", "--model", "mine:detect", *HERE)
    assert "ZeroDivisionError: division by zero (mine.py, line 3)" in densedet(*command, exits=3)["failures"]["a.png"]
    write_files(here, {"mended": ""})
    assert not densedet(*command)["failures"]


@pytest.mark.parametrize(
    ("name", "mend"),
    [
        ("facebook/detr-resnet-50", "hf://facebook/detr-resnet-50"),
        ("torchvision://yolo", "retinanet_resnet50_fpn"),
        ("absent:detect", "No module named 'absent'"),
        ("json:detect", "no function detect"),
        ("json:loads,tile=ten", "number of pixels"),
        ("json:loads,weights=w.pt", "takes no `weights`"),
    ],
)
def test_a_wrong_name_gets_its_mend(here, name, mend):
    assert mend in refusal("eval", "photos", "--out", "run", "--model", name)
