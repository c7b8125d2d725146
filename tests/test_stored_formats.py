"""Sets, runs and models of every released format version must open. Never remake stored/: add a version."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from densedet import load_model
from densedet.inference.file import Model
from densedet.inference.scaling import Scaling
from densedet.jobs.audit import audit
from densedet.merge import Em
from densedet.options.audits import AuditJob
from densedet.pipeline.reducing import Finished
from densedet.pipeline.run import Run
from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet
from tests.driving import densedet, invoke, refusal, write_files
from tests.made_up import GridModel
from tests.pipeline.grids import grid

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


@pytest.mark.parametrize("name", ["run", "scored"])
def test_a_run_gives_the_metrics_that_it_stored(stored, name):
    run = Finished.open(Location.of(stored / name))
    assert dict(run.reduction.scores.metrics) == pytest.approx(dict(run.summary.metrics), abs=1e-12)
    assert run.summary.metrics.ap50 > 0.9
    assert densedet("compare", stored / name, stored / name)["passed"]
    assert densedet("status", stored / name)["state"] == "finished"
    exported = densedet("export", stored / name, "--format", "csv", "--counted", "--out", stored / "boxes.csv")
    assert exported["detections"] == run.summary.objects


def test_an_audit_keeps_its_detections(stored):
    [result] = Run.open(Location.of(stored / "audit")).results()
    summary = json.loads((stored / "audit/results.json").read_text())
    assert len(result.detections.counted(summary["count_threshold"])) == summary["facings"]
    assert densedet("status", stored / "audit")["images"] == {"expected": 1, "scored": 1, "failed": 0}


def test_a_night_serves_as_the_baseline_of_a_new_one(stored):
    loose = (
        "ap_tolerance = 0.5\nmae_tolerance = 9\nrmse_tolerance = 9\nspeed_tolerance = 9"  # the model has changed since
    )
    (stored / "night.toml").write_text(
        f"[[step]]\njob = 'nightly'\nset = '{stored}/set'\nout = '{stored}/nights'\n{loose}"
    )
    [night] = densedet("run", stored / "night.toml")["steps"]
    first = json.loads((stored / "nights/history.json").read_text())["nights"][0]
    assert (night["verdict"], night["baseline"]) == ("passed", first["run"])
    assert night["comparison"]["checks"][0]["baseline"] == pytest.approx(first["ap"], abs=1e-12)


@pytest.fixture
def its_model(stored, monkeypatch):
    """A stand-in under the name of the weights that made the stored runs."""
    model = GridModel()
    model.fingerprint = lambda: json.loads((stored / "run/run.json").read_text())["model"]["sha256"]
    for job in ("audit", "evaluate"):
        monkeypatch.setattr(f"densedet.jobs.{job}.open_model", lambda _: model)
    return model


@pytest.mark.parametrize("stored", VERSIONS[:1], indirect=True)
def test_a_run_of_version_1_is_converted_once_and_still_tells_other_photos(stored, its_model):
    assert densedet("status", stored / "run")["images"]["scored"] == 1
    converted = {file: file.read_bytes() for file in (stored / "run").rglob("*") if file.is_file()}
    run = Run.open(Location.of(stored / "run"))
    assert converted == {file: file.read_bytes() for file in (stored / "run").rglob("*") if file.is_file()}
    assert (run.spec.format_version, run.spec.merger.rounds) == (2, 1)
    assert run.pixels_sha256() == PhotoSet.open(Location.of(stored / "set")).manifest.pixels_sha256


@pytest.mark.parametrize("stored", VERSIONS[:1], indirect=True)
def test_a_run_of_version_1_that_cannot_be_written_serves_as_a_baseline(stored, its_model, monkeypatch):
    def writing(place, **options):
        if place.path_below(Location.of(stored / "run")) is not None:
            raise PermissionError
        return usual(place, **options)

    usual, other = Location.writing, shutil.copytree(stored / "run", stored / "other")
    monkeypatch.setattr(Location, "writing", writing)
    assert densedet("compare", stored / "run", other)["passed"]
    assert json.loads((stored / "run/run.json").read_text())["format_version"] == 1
    assert invoke("eval", stored / "set", "--out", stored / "run").exit_code  # its results would go to the copy
    assert not its_model.seen


@pytest.mark.parametrize("stored", VERSIONS[:1], indirect=True)
def test_new_work_in_a_folder_of_version_1_keeps_the_old_run_whole(stored, its_model):
    [before] = Run.open(Location.of(stored / "audit")).results()
    write_files(stored, {"audit/overlays/north/removed.jpg.jpg": "old"})
    assert [densedet("audit", stored / "set", "--out", stored / "audit")["images"]["reused"] for _ in "12"] == [0, 1]
    assert Run.open(Location.of(stored / "audit")).spec.merger.rounds == 0
    [kept] = Run.open(Location.of(stored / "audit/before-0.4")).results()
    assert kept.detections.tobytes() == before.detections.tobytes()
    shard = "predictions/shard-000000.parquet"
    assert (stored / "audit/before-0.4" / shard).read_bytes() == (VERSIONS[0] / "audit" / shard).read_bytes()
    assert list(stored.rglob("removed.*")) == [stored / "audit/before-0.4/overlays/north/removed.jpg.jpg"]


@pytest.mark.parametrize("stored", VERSIONS[:1], indirect=True)
def test_a_run_of_version_1_with_a_damaged_page_is_made_again(stored, its_model):
    shard = stored / "run/predictions/shard-000000.parquet"
    data = shard.read_bytes()
    shard.write_bytes(data[:500] + bytes(300) + data[800:])
    assert densedet("eval", stored / "set", "--out", stored / "run")["images"]["reused"] == 0


@pytest.mark.slow
def test_an_audit_goes_on_growing(stored, its_model):
    [sample] = PhotoSet.open(Location.of(stored / "set"))
    photos = write_files(stored / "photos", {"shelf.jpg": sample.data, "new.bmp": grid(0)})
    assert audit(AuditJob(images=photos, out=stored / "audit", merger=Em(rounds=1), count_threshold=0.2)).images.ok == 2
    stages = json.loads((stored / "audit/attempt.json").read_text())["stages"]
    folders = {each.name for each in (stored / "audit/store").iterdir() if each.is_dir()}
    assert folders <= {"files", "arrivals", *(f"{name}-{own['fingerprint']}" for name, own in stages.items())}


@pytest.mark.slow
@pytest.mark.parametrize("stored", [each for each in VERSIONS if (each / "model.json").exists()], indirect=True)
def test_a_model_opens(stored):
    """Its card and the shapes of its weights are stored; the weights themselves would add nothing."""
    import safetensors.torch
    import torch

    outline = json.loads((stored / "model.json").read_text())
    weights = {name: torch.ones(shape) for name, shape in outline["shapes"].items()}
    safetensors.torch.save_file(weights, stored / "model", {"densedet": json.dumps(outline["card"])})
    assert load_model(stored / "model").count_threshold == outline["card"]["count_thresholds"]["em"]


@pytest.mark.slow
def test_an_audit_by_an_earlier_bundled_model_goes_on_with_todays(scenes, tmp_path, monkeypatch):
    today, file = Model.load(), tmp_path / "earlier.safetensors"
    earlier = replace(today, card=today.card.model_copy(update={"scaling": Scaling(short_side=512)}))
    earlier.save(Location.of(file))
    command = ("audit", scenes / "images", "--out", tmp_path / "audit")
    densedet(*command, "--model", file)
    assert "Choose another --out" in refusal(*command)

    monkeypatch.setattr("densedet.jobs.detecting.EARLIER_BUNDLED", {earlier.fingerprint()})
    assert [densedet(*command)["images"]["reused"] for _ in range(2)] == [0, 6]
    assert "Choose another --out" in refusal(*command, "--model", file)
