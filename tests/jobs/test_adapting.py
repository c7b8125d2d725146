"""From a folder of labelled photos to a model of one's own."""

import itertools
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
from PIL import ImageDraw

from densedet.inference.file import Model
from densedet.inference.scaling import Scaling
from densedet.storage.location import Location
from densedet.training.trainer import Trainer
from tests.driving import densedet, encoded, invoke, refusal, write_files
from tests.retail.fixtures import FACING, LEFT, PITCH, TOP, unit

pytestmark = pytest.mark.slow

BADGES = {"cola": "red", "tea": "green", "water": "blue"}


def write_shop(folder, seeds):
    """Products that only a badge tells apart. Returns the arguments that name the photos and their labels."""
    rows = []
    for seed in seeds:
        photo, random = unit(["#" * 10] * 4), Random(seed)
        for level, place in itertools.product(range(4), range(10)):
            x, y, name = LEFT + FACING * place, TOP + PITCH * (level + 1) - 22, random.choice(list(BADGES))
            ImageDraw.Draw(photo).ellipse((x + 8, y - 60, x + FACING - 8, y - 30), BADGES[name])
            rows.append(f"{seed}.png,{x},{y - 92},{x + FACING},{y},{name},{photo.width},{photo.height}")
        write_files(folder, {f"photos/{seed}.png": encoded(photo, "PNG")})
    write_files(folder, {"labels.csv": "\n".join(rows)})
    return folder / "photos", "--labels", folder / "labels.csv"


def test_the_bundled_model_learns_new_classes_and_keeps_its_shelves(tmp_path):
    shop, model = write_shop(tmp_path / "old", range(4)), tmp_path / "mine"
    command = ("train", *shop, "--init", "bundled", "--steps", 2, "--batch-size", 2, "--out", model)
    trained = densedet(*command)
    assert (sorted(trained["classes"]), len(trained["held_out"])) == (list(BADGES), 1)
    assert trained["before"]["by_class"] is None
    assert trained["after"]["one_class"]["ap50"] > trained["before"]["one_class"]["ap50"] - 0.05
    assert Path(trained["report"]).read_text().count("data:image/svg+xml") >= 3
    assert "AP50 by class" in invoke(*command).stdout

    later = write_shop(tmp_path / "new", [9])
    assert densedet("eval", *later, "--model", model, "--out", tmp_path / "run")["metrics"]["ap50"] > 0.85
    write_files(tmp_path, {"gap/a.png": encoded(unit(["#" * 10, "###..#####", "#" * 10, "#" * 10]), "PNG")})
    assert densedet("audit", tmp_path / "gap", "--model", model, "--out", tmp_path / "audit")["gaps"] == 1


def test_minutes_are_shared_by_a_training_and_its_resumption(tmp_path, monkeypatch):
    """On a clock that only steps move, by ten seconds each."""
    step, taken = Trainer.step, []

    def slow_step(trainer, batch):
        taken.append(trainer.done)
        if len(taken) == 4:
            raise KeyboardInterrupt
        return step(trainer, batch)

    monkeypatch.setattr(Trainer, "step", slow_step)
    monkeypatch.setattr("time.monotonic", lambda: 10.0 * len(taken))
    monkeypatch.setattr("densedet.training.budget._timed", lambda _: 0.001)
    shop, bundled, wide = write_shop(tmp_path, [0]), Model.load(), tmp_path / "wide"
    card = bundled.card.model_copy(update={"scaling": Scaling(largest=120, ideal=48)})
    replace(bundled, card=card).save(Location.of(wide))
    command = ("train", *shop, "--init", wide, "--class-agnostic", "--minutes", 1, "--out", tmp_path / "mine")
    densedet(*command, exits=130)
    trained = densedet(*command)
    assert (trained["steps"], trained["classes"], trained["held_out"]) == (6, ["object"], [])
    assert len(taken) < 9
    assert Model.load(Location.of(tmp_path / "mine")).card.scaling.largest == 64
    assert "that it trained on" in trained["notes"][0]


def test_a_new_model_needs_labels_and_a_set_takes_none(scenes, tmp_path):
    out = ("--init", "bundled", "--out", tmp_path / "mine")
    assert "give --labels" in refusal("train", scenes / "images", *out[2:])
    assert "give --labels" in refusal("train", scenes / "images", "--only-labelled", *out)
    assert "Leave out --labels" in refusal("train", scenes / "set", "--labels", scenes / "labels.csv", *out)
    assert "give --val-labels" in refusal("train", scenes / "set", "--val", scenes / "images", *out)
