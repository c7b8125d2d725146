"""The int8 export: where it is kept, and when it is used."""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch

from densedet import load_model
from densedet.errors import InputError
from densedet.inference.export import quantization
from densedet.inference.file import Card, Model
from densedet.inference.scaling import Scaling
from densedet.media.pixels import Pixels
from densedet.nets.architecture import Architecture
from densedet.nets.detector import Detector
from densedet.recognition.embedder import BUNDLED
from densedet.storage.location import Location
from densedet.training.scenes import draw_scene
from tests.driving import densedet, encoded

pytestmark = pytest.mark.slow

PHOTO = encoded(draw_scene(0).image.crop((0, 300, 256, 556)))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def model():
    torch.manual_seed(0)
    architecture = Architecture(pyramid={"backbone": "resnet10t", "channels": 16, "top_stride": 16}, shelf={})
    card = Card(
        architecture=architecture, scaling=Scaling(short_side=256), classes=("tea",), count_thresholds={"em": 0.3}
    )
    return Model.of(card, Detector(architecture, 1))


def test_a_file_with_an_export_predicts_without_torch_and_caches_nothing(model, tmp_path, cache):
    model.with_export([b"no photo", PHOTO]).save(Location.of(tmp_path / "model"))
    (tmp_path / "photo.jpg").write_bytes(PHOTO)
    program = (
        "import sys, densedet; densedet.load_model('model', device='cpu').predict('photo.jpg'); print(*sys.modules)"
    )
    program = f"import os, densedet; os.chdir({str(tmp_path)!r}); {program}"
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "onnxruntime" in imported
    assert not {"torch", "timm", "ray"} & set(imported)
    assert not list(cache.rglob("*.export"))
    assert Model.load(Location.of(tmp_path / "model")).fingerprint() == model.fingerprint()


def test_a_model_without_one_is_exported_once_and_takes_it_to_its_workers(model, cache, monkeypatch):
    runtime = model.runtime("cpu")
    assert (runtime.engine, runtime.precision) == ("onnxruntime", "int8")
    monkeypatch.delattr(quantization, "int8_graph")
    assert replace(model, exports={}).runtime("cpu") == runtime

    monkeypatch.setenv("XDG_CACHE_HOME", str(cache / "of a worker"))
    shelf = pickle.loads(pickle.dumps(model)).predictor(runtime).propose(Pixels(PHOTO), 0.5).shelf
    expected = model.predictor(model.runtime("cpu", "fp32")).propose(Pixels(PHOTO), 0.5).shelf
    assert shelf.shape == (32, 32, 6)
    np.testing.assert_allclose(shelf, expected, atol=np.ptp(expected) / 10)


def test_a_failed_export_is_told_and_tried_again_and_so_is_a_damaged_one(model, tmp_path, cache, monkeypatch, capsys):
    def fail(*_, **__):
        raise RuntimeError("can't allocate memory")

    with monkeypatch.context() as patch:
        patch.setattr(torch.onnx, "export", fail)
        model.with_export([PHOTO]).save(Location.of(file := tmp_path / "model"))
        assert load_model(file, device="cpu").runtime.engine == "torch"
        assert capsys.readouterr().err.count("can't allocate memory") == 2
        assert (
            "allocate" in densedet("export", file, "--format", "onnx", "--out", tmp_path / "a.onnx", exits=3)["error"]
        )
    runtime = load_model(file, device="cpu").runtime
    assert runtime.precision == "int8"
    [cached] = cache.rglob("*.export")
    cached.write_bytes(b"")
    assert load_model(file, device="cpu").runtime == runtime


def test_changed_weights_never_run_on_the_old_export(model):
    exported = model.with_export([PHOTO])
    changed = replace(exported, weights=model.weights | {"head.objectness.bias": np.float32([3])})
    assert len(exported.predictor().propose(Pixels(PHOTO), 0.5).candidates) == 0
    assert len(changed.predictor().propose(Pixels(PHOTO), 0.5).candidates) > 100


def test_a_network_that_int8_would_change_stays_on_torch():
    model = Model.load()
    weights = {name: value.copy() for name, value in model.weights.items()}
    # One huge channel that nothing reads: harmless in floating point, but it takes up all of int8's range.
    weights[f"head.object_tower.{model.card.architecture.head.depth - 1}.1.bias"][0] = 1e4
    weights["head.objectness.weight"][:, 0] = 0
    assert replace(model, weights=weights).with_export([PHOTO]).runtime("cpu").engine == "torch"


def test_no_int8_graph_can_overflow_on_a_cpu_without_vnni(model):
    """Such a CPU adds two products of a byte and a weight in 16 bits."""
    shipped = BUNDLED.read_bytes()
    for graph in Model.load().int8_graph(), model.int8_graph(), shipped:
        tensors = map(onnx.numpy_helper.to_array, onnx.load_model_from_string(graph).graph.initializer)
        weights = [each.astype(int) for each in tensors if each.dtype == np.int8 and each.ndim > 1]
        assert 2 * 255 * max(np.abs(each).max() for each in weights) < 1 << 15


def test_a_damaged_export_is_named(model):
    with pytest.raises(InputError, match="export is damaged"):
        replace(model, exports={model._sha256(): b"cut"}).predictor()
