"""Training on photos that have no labels. The small model stands in for the large one, which needs a download."""

import shutil

import pytest

from densedet.inference.predictor import Predictor
from densedet.training.trainer import Trainer
from tests.driving import densedet, encoded, invoke, refusal, write_files
from tests.retail.fixtures import unit

pytestmark = pytest.mark.slow

BRIEFLY = ("--init", "bundled", "--steps", 2, "--batch-size", 2)


@pytest.fixture
def boxed(monkeypatch):
    """Grows by one for each photo that the labeller sees from its second view."""
    views, candidates = [], Predictor.candidates
    monkeypatch.setattr("densedet.jobs.train.material.LARGE_NAME", "bundled")
    monkeypatch.setattr(Predictor, "candidates", lambda *given: views.append(1) or candidates(*given))
    return views


@pytest.fixture
def few(scenes, tmp_path):
    """One labelled photo, two without labels, and one that is named as a test photo."""
    (photos := tmp_path / "photos").mkdir()
    for number, name in enumerate(("scene-000.jpg", "a.jpg", "b.jpg", "test_7.jpg")):
        shutil.copy(scenes / f"images/scene-{number:03d}.jpg", photos / name)
    rows = (scenes / "labels.csv").read_text().splitlines(keepends=True)
    write_files(tmp_path, {"labels.csv": "".join(row for row in rows if "scene-000" in row)})
    return "train", photos, "--labels", tmp_path / "labels.csv", *BRIEFLY, "--out", tmp_path / "mine"


def test_it_counts_as_the_labeller_does_and_boxes_no_photo_twice(scenes, tmp_path, boxed, monkeypatch):
    command, step = ("train", scenes / "images", *BRIEFLY, "--out", tmp_path / "mine"), Trainer.step

    def second_step_is_interrupted(trainer, batch):
        if trainer.done:
            raise KeyboardInterrupt
        return step(trainer, batch)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", second_step_is_interrupted)
        densedet(*command, exits=130)
    trained = densedet(*command)
    assert (len(boxed), len(trained["held_out"])) == (4, 1)
    assert "boxed 4 of the 6 photos" in trained["notes"][0]
    assert trained["before"]["one_class"]["ap50"] > 0.9  # a mirrored view that was put back wrongly would halve it
    assert abs(trained["after"]["one_class"]["bias"]) < 12
    assert sorted(file.name for file in tmp_path.iterdir()) == ["mine", "mine.training.html"]
    run = densedet("eval", scenes / "set", "--model", tmp_path / "mine", "--out", tmp_path / "run")
    assert run["metrics"]["ap50"] > 0.6


def test_the_photos_beside_a_few_labelled_ones_are_learnt_from_but_not_those_for_a_test(few, boxed):
    assert "boxed 2 of the 2 photos" in densedet(*few)["notes"][0]


def test_only_labelled_leaves_them_out(few, boxed):
    densedet(*few, "--only-labelled")
    assert not boxed


def test_they_are_left_out_where_the_labels_mean_something_else(few, boxed, tmp_path):
    write_files(tmp_path, {"labels.csv": "scene-000.jpg,100,100,500,400,bay,768,1024"})
    assert "not what a shelf model would box" in invoke(*few).stderr
    assert not boxed


def test_without_the_large_model_labels_still_train_and_no_labels_are_refused(few, tmp_path, monkeypatch):
    monkeypatch.setenv("DENSEDET_DINOV2", str(tmp_path))
    assert "DENSEDET_DINOV2" in refusal("train", tmp_path / "photos", *BRIEFLY, "--out", tmp_path / "other")
    result = invoke(*few)
    assert (result.exit_code, "The photos without labels are left out" in result.stderr) == (0, True)


def test_photos_without_products_are_refused(tmp_path, boxed):
    write_files(tmp_path, {"photos/a.png": encoded(unit(["." * 10] * 4), "PNG"), "photos/b.jpg": b"no photo"})
    assert "finds no product" in refusal("train", tmp_path / "photos", *BRIEFLY, "--out", tmp_path / "mine")
    assert not (tmp_path / "mine.checkpoint").exists()
