"""The pool on one real Ray, with four CPUs and two GPUs that are only declared."""

from pathlib import Path

import pytest

from densedet.distributed import cluster
from densedet.distributed.execute import execute
from densedet.distributed.resources import Resources, Slot
from densedet.errors import DensedetError, IncompleteError, InputError
from densedet.runs.schedule import Schedule
from tests.distributed.stand_ins import StandIn, shards
from tests.driving import densedet, refusal


@pytest.fixture(scope="module", autouse=True)
def ray():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
        with cluster.embedded(cpus=4, gpus=2):
            yield


def outcomes(worker, work, **resources):
    """Every row that was published, in shard order, as (photo, error)."""
    published = []
    schedule = Schedule(work, lambda index, done: published.append((index, done.table)))
    execute(worker, schedule, Resources(**resources))
    return [(row["id"], row["error"]) for _, table in sorted(published) for row in table.to_pylist()]


def test_two_real_actors_give_the_metrics_of_one_process(six_shards, clean_run, tmp_path):
    result = densedet("eval", six_shards, "--out", tmp_path / "run", "--workers", 2, "--device", "cpu")
    assert result["metrics"] == clean_run["metrics"]


def test_a_photo_that_crashes_hangs_or_breaks_its_worker_fails_alone():
    worker = StandIn({"0/1": "crash", "2/0": "hang", "3/2": "raise"})
    rows = outcomes(worker, shards(5), workers=2, device="cpu", shard_timeout=2)
    assert [photo for photo, _ in rows] == [f"{shard}/{row}" for shard in range(5) for row in range(3)]
    assert {photo: error for photo, error in rows if error} == {
        "0/1": "its worker died, on each of 2 tries",
        "2/0": "its worker gave no answer in 2 s, on each of 2 tries",
        "3/2": "its worker raised ZeroDivisionError: bad luck, on each of 2 tries",
    }


@pytest.mark.parametrize(("share", "devices"), [(1, [0, 1]), (0.5, [0, 0, 1, 1])])
def test_by_default_every_gpu_gets_its_own_actors(tmp_path, share, devices):
    outcomes(StandIn(meeting=(tmp_path, len(devices))), shards(8), gpus_per_worker=share)
    assert sorted(note.read_text() for note in tmp_path.iterdir()) == [f"cuda:{device}" for device in devices]


def test_more_than_the_cluster_has_is_refused(scenes, tmp_path):
    assert "room for 2 workers" in refusal("eval", scenes / "set", "--out", tmp_path / "run", "--workers", 3)
    with pytest.raises(InputError, match="0 GPUs"):
        Slot.on([{"CPU": 64}], Resources(device="cuda"))


@pytest.mark.parametrize(
    ("resources", "slot"),
    [
        ({}, (12, 1)),
        ({"gpus_per_worker": 0.5}, (6, 0.5)),
        ({"threads_per_worker": 2}, (2, 1)),
        ({"device": "cpu"}, (1, 0)),
    ],
)
def test_a_gpus_worker_takes_its_share_of_the_cores(resources, slot):
    nodes = [{"CPU": 2}, {"CPU": 48, "GPU": 4}, {"CPU": 128, "GPU": 8}]
    assert Slot.on(nodes, Resources(**resources)) == Slot(*slot)


def test_workers_that_cannot_start_end_the_run(monkeypatch):
    monkeypatch.setattr("densedet.distributed.pool.PATIENCE", 1)
    with pytest.raises(IncompleteError, match=r"lost in a row.*no driver"):
        outcomes(StandIn(broken=True), shards(1), device="cpu")


def test_a_worker_of_another_version_is_refused(monkeypatch):
    monkeypatch.setattr("densedet.__version__", "99.0")
    with pytest.raises(InputError, match=r"A worker has densedet .*, not 99\.0"):
        outcomes(StandIn(), shards(1), device="cpu")


def test_results_for_other_photos_are_never_published():
    with pytest.raises(DensedetError, match="other photos"):
        outcomes(StandIn(), {1: shards(1)[0]}, workers=0)
