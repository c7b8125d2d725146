"""An exported model on plain ONNX Runtime, against densedet's own boxes."""

import json
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from PIL import Image

from densedet import load_model
from densedet.inference.file import Model
from densedet.inference.runtimes.onnx_network import onnx_runtime
from densedet.inference.scaling import Scaling
from densedet.media import images
from densedet.media.pixels import Pixels
from densedet.nets.architecture import Architecture
from densedet.nets.detector import Detector
from densedet.storage.location import Location
from densedet.training.scenes import draw_scene
from tests.driving import densedet, refusal

pytestmark = pytest.mark.slow

BUNDLED = Model.load()
SCENE = draw_scene(0).image.resize((704, 939))
PART = np.asarray(SCENE.crop((100, 300, 420, 590)))
UNSCALED = Scaling(short_side=290, smallest=1, largest=1000)


def saved(folder, model=BUNDLED, **changes):
    replace(model, card=model.card.model_copy(update=changes)).save(Location.of(folder / "model"))
    return folder / "model"


def variant(classes, **parts):
    """The bundled weights wherever they fit, and random ones elsewhere."""
    torch.manual_seed(0)
    architecture = Architecture.model_validate(BUNDLED.card.architecture.model_dump() | parts)
    card = BUNDLED.card.model_copy(update={"architecture": architecture, "classes": classes})
    fresh = Model.of(card, Detector(architecture, len(classes))).weights
    fitting = {name: old for name, old in BUNDLED.weights.items() if name in fresh and fresh[name].shape == old.shape}
    return Model(card, fresh | fitting)


def exported(model, folder, *options):
    densedet("export", model, "--format", "onnx", "--out", folder / "model.onnx", *options)
    return onnx_runtime().InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])


def assert_same(session, own, pixels, pixels_off=0.01):
    boxes, scores, labels = session.run(None, {"photo": pixels})
    assert len(boxes) == len(own) > 10
    nearest = np.abs(boxes[:, None] - own.boxes).max(axis=2).argmin(axis=1)
    np.testing.assert_allclose(boxes, own.boxes[nearest], atol=pixels_off)
    np.testing.assert_allclose(scores, own.scores[nearest], atol=2e-3)
    assert labels.tolist() == own.labels[nearest].tolist()
    assert (np.diff(scores) <= 0).all()


def test_the_file_stands_alone_and_describes_itself(tmp_path):
    session = exported("bundled", tmp_path, "--precision", "int8")
    onnx.checker.check_model(proto := onnx.load(tmp_path / "model.onnx"), full_check=True)
    assert [each.domain for each in proto.opset_import] == [""]
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == list(BUNDLED.classes)
    assert float(metadata["count_threshold"]) == BUNDLED.count_threshold()
    assert_same(session, load_model(device="cpu").predict(np.asarray(SCENE)), np.asarray(SCENE))
    for strip in np.asarray(SCENE)[:, :300], np.asarray(SCENE)[400:600]:
        [scores], own = session.run(["scores"], {"photo": strip}), load_model(device="cpu").predict(strip)
        np.testing.assert_allclose(scores[:10], own.scores[:10], atol=0.02)
    for size in ((1, 1), (900, 5), (300, 200)):
        blank = np.asarray(Image.new("RGB", size, "grey"))
        assert [each.shape for each in session.run(None, {"photo": blank})] == [(0, 4), (0,), (0,)]


def test_a_photo_is_resized_and_run_again_as_densedet_does(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "find_spec", lambda _: None)  # Pillow's rounding, which ONNX Runtime follows
    model = saved(tmp_path, scaling=Scaling(short_side=250, largest=25, ideal=24))
    sizes, at = [], Pixels.at
    monkeypatch.setattr(Pixels, "at", lambda pixels, size: sizes.append(size) or at(pixels, size))
    own = load_model(model, device="cpu", precision="fp32").predict(PART)
    assert len(sizes) > 1
    assert_same(exported(model, tmp_path), own, PART, pixels_off=0.1)


def test_a_heads_classes_do_not_compete(tmp_path):
    model = variant(("tea", "cola"))
    model.weights["head.objectness.weight"] = BUNDLED.weights["head.objectness.weight"].repeat(2, axis=0)
    model.weights["head.objectness.bias"] = BUNDLED.weights["head.objectness.bias"] + np.float32([0, -0.5])
    file, least = saved(tmp_path, model, scaling=UNSCALED), 0.15  # below, slivers count that `em`'s grid passes over
    own = load_model(file, device="cpu", precision="fp32").predict(PART, least)
    assert set(own.labels) == {0, 1}
    assert_same(exported(file, tmp_path, "--count-threshold", least), own, PART)


def with_classifier():
    model = variant(("tea", "cola", "milk"), classifier={})
    noise = np.random.default_rng(0).normal(size=model.weights["classifier.weights"].shape)
    upper = noise[: len(noise) // 2]
    noise[:-1] = np.concatenate([upper, -upper])  # what all boxes share cancels
    model.weights["classifier.weights"] = np.float32(noise)
    return model


@pytest.fixture
def openvino(monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino_telemetry", None)  # it then uses its own stub
    return pytest.importorskip("openvino", reason="OpenVINO is not installed")


def test_openvino_refuses_the_int8_file_which_it_would_compute_wrongly(tmp_path, openvino):
    exported("bundled", tmp_path, "--precision", "int8")
    with pytest.raises(RuntimeError):
        openvino.Core().compile_model(tmp_path / "model.onnx", "CPU")


@pytest.mark.parametrize("model", [lambda: BUNDLED, with_classifier], ids=["one class", "named classes"])
def test_openvino_gives_the_same_boxes(tmp_path, openvino, model):
    own = load_model(file := saved(tmp_path, model(), scaling=UNSCALED), device="cpu", precision="fp32").predict(PART)
    exported(file, tmp_path)
    network = openvino.Core().compile_model(tmp_path / "model.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert len(network(PART * 0)["boxes"]) == 0
    assert_same(SimpleNamespace(run=lambda _, inputs: network(inputs).to_tuple()), own, PART)


def test_a_classifier_names_the_boxes(tmp_path):
    model = with_classifier()
    own = load_model(file := saved(tmp_path, model, scaling=UNSCALED), device="cpu", precision="fp32").predict(PART)
    assert len(set(own.labels)) > 1
    assert_same(session := exported(file, tmp_path), own, PART)
    assert len(session.run(["boxes"], {"photo": PART * 0})[0]) == 0


def test_a_head_without_soft_iou_is_exported(tmp_path):
    model = variant(("tea",), head={"name": "fsaf", "anchors": False, "depth": 1})
    for name, value in model.weights.items():
        if name.startswith("head.") and value.shape == (1, BUNDLED.card.architecture.pyramid.channels):
            value *= 100
            model.weights[name.replace("weight", "bias")][:] = -1
    own = load_model(file := saved(tmp_path, model, scaling=UNSCALED), device="cpu", precision="fp32").predict(
        PART, 0.02
    )
    assert_same(exported(file, tmp_path, "--count-threshold", 0.02), own, PART)


def test_what_cannot_be_exported_is_refused_and_nothing_is_lost(tmp_path):
    model, out = saved(tmp_path, variant(("tea",), head={"name": "cornernet"})), tmp_path / "model.onnx"
    assert "soft-iou or fsaf" in refusal("export", model, "--format", "onnx", "--out", out)
    pyramid = BUNDLED.card.architecture.pyramid.model_dump() | {"foundation": {}}
    large = saved(tmp_path, architecture=Architecture(pyramid=pyramid))
    assert "only in torch" in refusal("export", large, "--format", "onnx", "--out", out)
    assert "no model file" in refusal("export", tmp_path, "--format", "onnx", "--out", out)
    assert ".onnx" in refusal("export", model, "--format", "onnx", "--out", model, "--overwrite")
    assert "--format onnx" in refusal("export", tmp_path, "--format", "csv", "--out", out, "--count-threshold", 0.2)
    out.write_text("mine")
    assert "already exists" in refusal("export", "bundled", "--format", "onnx", "--out", out)
    assert out.read_text() == "mine"
