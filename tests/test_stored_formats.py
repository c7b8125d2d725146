"""Sets, runs and models of every released format version must open. Never remake stored/: add a version."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch

from densedet import load_model
from densedet.runs.finished import Finished
from densedet.runs.folder import Run
from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet
from tests.driving import densedet

VERSIONS = sorted((Path(__file__).parent / "stored").iterdir())


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_a_set_opens_whole(stored):
    [sample] = PhotoSet.open(Location.of(stored / "set"))
    photo = sample.photo
    assert (photo.id, photo.size, photo.targets.count, photo.metadata) == (
        "shelf.jpg",
        (396, 360),
        11,
        {"store": "North"},
    )
    assert sample.readable().startswith(b"\xff\xd8")


def test_a_run_gives_the_metrics_that_it_stored(stored):
    run = Finished.open(Location.of(stored / "run"))
    assert run.reduction.scores.metrics == run.summary.metrics
    assert run.summary.metrics.ap50 > 0.9
    assert densedet("compare", stored / "run", stored / "run")["passed"]


def test_an_audit_keeps_its_rows_and_gaps(stored):
    [result] = Run.open(Location.of(stored / "audit")).results()
    assert (result.survey.levels, len(result.survey.gaps)) == (2, 1)


def test_a_model_opens(stored):
    """Its card and the shapes of its weights are stored; the weights themselves would add nothing."""
    outline = json.loads((stored / "model.json").read_text())
    weights = {name: torch.ones(shape) for name, shape in outline["shapes"].items()}
    safetensors.torch.save_file(weights, stored / "model", {"densedet": json.dumps(outline["card"])})
    assert load_model(stored / "model").count_threshold == outline["card"]["count_thresholds"]["em"]
