import gc
import itertools
import json
import signal
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageDraw
from safetensors.numpy import load_file

from densedet import inference
from densedet.inference.file import Model
from densedet.inference.runtimes.torch_network import for_inference
from densedet.storage.location import Location
from densedet.training.trainer import Trainer
from tests.driving import densedet, encoded, refusal, write_files
from tests.pipeline.namespaces import isolated
from tests.retail.fixtures import FACING, LEFT, PITCH, TOP, unit

pytestmark = pytest.mark.slow

WORKFLOW = """
[vars]
out = ""
steps = "6"

[[step]]
job = "pack"
images = "{scenes}/images"
labels = "{folder}/one.csv"
out = "{folder}/set"

[[step]]
job = "train"
set = "{folder}/set"
val = "{folder}/set"
out = "{folder}/${{out}}"
checkpoint_every = 2
validate_every = 4
scaling = {{short_side = 192, smallest = 1, largest = 1000}}
architecture.pyramid = {{backbone = "resnet10t", channels = 16}}
recipe = {{steps = "${{steps}}", batch_size = 2, crop = 96, pretrained = false, scenes = 1}}
"""


@pytest.fixture
def workflow(scenes, tmp_path):
    rows = [row for row in (scenes / "labels.csv").read_text().splitlines() if row.startswith("scene-000")]
    files = {"one.csv": "\n".join(rows), "train.toml": WORKFLOW.format(scenes=scenes, folder=tmp_path)}
    return write_files(tmp_path, files) / "train.toml"


def test_interrupted_training_resumes_to_the_same_model(workflow, tmp_path, monkeypatch):
    unbroken = densedet("run", workflow, "--var", "out=unbroken")["steps"][1]
    assert sorted(unbroken["count_thresholds"]) == ["em", "em-paper", "nms", "soft-nms"]

    step, taken = Trainer.step, []

    def step_until_ctrl_c(trainer, batch):
        taken.append(trainer.done)
        if len(taken) == 4:
            raise KeyboardInterrupt
        return step(trainer, batch)

    monkeypatch.setattr(Trainer, "step", step_until_ctrl_c)
    densedet("run", workflow, "--var", "out=resumed", exits=130)
    assert "recipe.steps: 6 -> 7" in refusal("run", workflow, "--var", "out=resumed", "--var", "steps=7")
    densedet("run", workflow, "--var", "out=resumed")
    densedet("run", workflow, "--var", "out=resumed")
    assert taken == [0, 1, 2, 3, 2, 3, 4, 5]
    assert not (tmp_path / "resumed.checkpoint").exists()

    first, second = (Model.load(Location.of(tmp_path / name)) for name in ("unbroken", "resumed"))
    assert first.fingerprint() == second.fingerprint()
    run = densedet("eval", tmp_path / "set", "--out", tmp_path / "run", "--model", tmp_path / "resumed", "--workers", 0)
    assert run["protocol"]["count_threshold"] == unbroken["count_thresholds"]["em"]


def test_ctrl_c_waits_for_the_step_and_loses_none(workflow, monkeypatch):
    step, taken = Trainer.step, []

    def step_with_ctrl_c(trainer, batch):
        taken.append(trainer.done)
        if len(taken) == 3:
            signal.raise_signal(signal.SIGINT)
        return step(trainer, batch)

    monkeypatch.setattr(Trainer, "step", step_with_ctrl_c)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    try:
        densedet("run", workflow, "--var", "out=model", exits=130)
    finally:
        signal.signal(signal.SIGINT, before)
    densedet("run", workflow, "--var", "out=model")
    assert taken == [0, 1, 2, 3, 4, 5]


def test_a_validation_frees_its_network_without_the_garbage_collector(workflow, monkeypatch):
    """On a GPU, that copy would hold its memory while the training goes on."""
    step, copies, alive = Trainer.step, [], []

    def noting(detector):
        copies.append(weakref.ref(copy := for_inference(detector)))
        return copy

    def counting(trainer, batch):
        alive.append([each() is not None for each in copies])
        return step(trainer, batch)

    monkeypatch.setattr("densedet.inference.runtimes.torch_network.for_inference", noting)
    monkeypatch.setattr(Trainer, "step", counting)
    gc.disable()
    try:
        densedet("run", workflow, "--var", "out=model")
    finally:
        gc.enable()
    assert alive[-1] == [False]


def test_two_processes_train_one_model(workflow, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [*isolated(), "env", "GLOO_SOCKET_IFNAME=lo", *torchrun, "-m", "densedet", "--", "run", workflow]
    result = subprocess.run([*command, "--var", "out=model", "--json"], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert [step["job"] for step in json.loads(result.stdout)["steps"]] == ["pack", "train"]
    # The first process draws the same crops as a lone one, so only the second's gradients can make the weights differ.
    densedet("run", workflow, "--var", "out=alone")
    together, alone = (Model.load(Location.of(tmp_path / name)) for name in ("model", "alone"))
    assert together.card.training["spec"]["processes"] == 2
    assert np.abs(together.weights["head.offsets.weight"] - alone.weights["head.offsets.weight"]).max() > 1e-4


def test_a_model_is_trained_further_from_its_own_weights(workflow, scenes, tmp_path):
    densedet("pack", scenes / "images", "--labels", tmp_path / "one.csv", "--out", tmp_path / "set")
    command = ("train", tmp_path / "set", "--val", tmp_path / "set", "--out", tmp_path / "mine", "--steps", 1)
    trained = densedet(*command, "--batch-size", 1, "--init", "bundled")
    assert trained["metrics"]["ap50"] > 0.7
    assert "It trained on 1 of them" in trained["notes"][1]
    mine, bundled = Model.load(Location.of(tmp_path / "mine")), Model.load()
    assert mine.card.scaling == bundled.card.scaling
    assert mine.fingerprint() != bundled.fingerprint()
    assert "init: " in refusal(*command, "--batch-size", 1, "--init", tmp_path / "mine")
    assert "Leave out `detector`" in refusal(*command, "--init", "bundled", "--detector", "fsaf")


def test_gaps_are_learnt_from_a_users_own_boxes(tmp_path):
    """Its user calls a red card in a lane a gap, which the bundled model takes for a product."""
    photo, rows = unit(["#" * 10] * 4), []
    for level, place in itertools.product(range(4), range(10)):
        x, y = LEFT + FACING * place, TOP + PITCH * (level + 1) - 22
        box, empty = (x, y - 92, x + FACING, y), place in (2 + level, 3 + level)
        if empty:
            ImageDraw.Draw(photo).rectangle(box, "red", "white", 3)
        rows.append(f"a.png,{','.join(map(str, box))},{'gap' if empty else 'tea'},{photo.width},{photo.height}")
    write_files(tmp_path, {"photos/a.png": encoded(photo, "PNG"), "labels.csv": "\n".join(rows)})
    densedet("pack", tmp_path / "photos", "--labels", tmp_path / "labels.csv", "--out", tmp_path / "set")
    command = ("train", tmp_path / "set", "--val", tmp_path / "set", "--init", "bundled", "--out", tmp_path / "mine")
    assert "is no class of" in refusal(*command, "--gap-class", "hole")
    densedet(*command, "--gap-class", "gap", "--steps", 60, "--batch-size", 4)

    before = densedet("audit", tmp_path / "photos", "--out", tmp_path / "before")
    after = densedet("audit", tmp_path / "photos", "--out", tmp_path / "after", "--model", tmp_path / "mine")
    assert before["gaps"] < 3
    assert (after["gaps"], after["facings"]) == (4, 32)
    assert Model.load(Location.of(tmp_path / "mine")).classes == ("tea",)


def test_training_never_replaces_another_file(scenes, tmp_path):
    write_files(tmp_path, {"notes": "mine"})
    assert "already exists" in refusal("train", scenes / "set", "--val", scenes / "set", "--out", tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


def test_training_needs_labels(scenes, tmp_path):
    densedet("pack", scenes / "images", "--out", tmp_path / "bare")
    assert "has no labels" in refusal("train", tmp_path / "bare", "--val", scenes / "set", "--out", tmp_path / "model")


def test_a_shelf_head_can_be_replaced_and_trained_alone(scenes, tmp_path):
    step = f"""
        [[step]]
        job = "train"
        set = "{scenes}/set"
        val = "{scenes}/set"
        out = "{tmp_path}/mine"
        init = "bundled"
        class_agnostic = true
        shelf = {{dilations = [3]}}
        recipe = {{steps = 3, batch_size = 2, crop = 96, scenes = 1, only_shelf_head = true}}
    """
    densedet("run", write_files(tmp_path, {"train.toml": step}) / "train.toml")
    before, after = load_file(Path(inference.__file__).with_name("shelves.safetensors")), load_file(tmp_path / "mine")
    changed = {name.split(".")[0] for name in before if not np.array_equal(before[name], after.get(name))}
    assert {"pyramid", "head"} & changed == set()
    assert {"pyramid", "head"} < {name.split(".")[0] for name in before}
    assert "shelf" in changed
