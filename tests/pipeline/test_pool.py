"""The pool on one real Ray, with four CPUs and two GPUs that are only declared."""

import operator
import os
from pathlib import Path

import numpy as np
import pytest

from densedet.boxes import Targets
from densedet.errors import IncompleteError, InputError
from densedet.evaluation.scorer import Protocol
from densedet.inference.file import Model
from densedet.options.runs import Resources
from densedet.pipeline.detect import Detect
from densedet.pipeline.ray import cluster
from densedet.pipeline.ray.cluster import Slot
from densedet.pipeline.ray.nodes import inspect_nodes, versions
from densedet.pipeline.ray.sharing import actors_per_gpu
from densedet.pipeline.reducing import reduce_run
from densedet.pipeline.schedule import GivenUp
from densedet.pipeline.workers import Setup, Workers
from densedet.storage.location import Location
from tests.datasets import layouts
from tests.driving import densedet, refusal
from tests.made_up import stored_run
from tests.merge.crowds import shelf
from tests.pipeline.stand_ins import Meeting, stand_ins
from tests.simulated import detect

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def ray():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
        with cluster.embedded(cpus=4, gpus=2):
            yield


def outcomes(tasks, setup=None, **resources):
    """Every photo that came back, in order, as (photo, error)."""
    with Workers(Resources(**resources)) as workers:
        workers.setup = setup or Setup()
        finished = list(workers.run(tasks, 0))
    return sorted(
        (photo, result.cause if isinstance(result, GivenUp) else None)
        for task, result in finished
        for photo in task.ids
    )


def test_two_real_actors_give_the_metrics_of_one_process(six_shards, clean_run, tmp_path):
    result = densedet("eval", six_shards, "--out", tmp_path / "run", "--workers", 2, "--device", "cpu")
    assert result["metrics"] == clean_run["metrics"]


def test_a_photo_that_crashes_hangs_or_breaks_its_worker_fails_alone():
    tasks = stand_ins(5, faults={"0/1": "crash", "2/0": "hang", "3/2": "raise"})
    rows = outcomes(tasks, workers=2, device="cpu", shard_timeout=6)
    assert [photo for photo, _ in rows] == [f"{shard}/{row}" for shard in range(5) for row in range(3)]
    assert {photo: error for photo, error in rows if error} == {
        "0/1": "its worker died, on each of 2 tries",
        "2/0": "its worker gave no answer in 6 s, on each of 2 tries",
        "3/2": "its worker raised ZeroDivisionError: bad luck, on each of 2 tries",
    }


@pytest.mark.parametrize(("share", "devices"), [(1, [0, 1]), (0.5, [0, 0, 1, 1])])
def test_by_default_every_gpu_gets_its_own_actors(tmp_path, share, devices):
    outcomes([Meeting([], folder=tmp_path, expected=len(devices)) for _ in range(8)], gpus_per_worker=share)
    assert sorted(note.read_text() for note in tmp_path.iterdir()) == list(map(str, devices))


def test_by_default_our_own_model_shares_a_gpu_among_its_cores(tmp_path):
    model = Model.load()
    stage = Detect(model=model, weights="", runtime=model.runtime("cuda"), merger=model.default_merger)
    outcomes([Meeting([], folder=tmp_path, expected=4) for _ in range(8)], Setup([stage]))
    assert sorted(note.read_text() for note in tmp_path.iterdir()) == ["0", "0", "1", "1"]


@pytest.mark.parametrize(
    ("cores", "host_gib", "gpu_gib", "actors"), [(16, 128, 80, 8), (4, 64, 80, 4), (16, 8, 80, 3), (16, 64, 4, 1)]
)
def test_a_gpu_has_the_actors_that_its_cores_feed_and_its_memory_holds(cores, host_gib, gpu_gib, actors):
    nodes = [{"CPU": 1}, {"CPU": 2 * cores, "GPU": 2, "memory": 2 * host_gib << 30}]
    assert actors_per_gpu(nodes, 1, 2.2 * 2**30, gpu_gib << 30) == actors
    assert Slot(1, 1).shared_by(actors).room(nodes) == 2 * actors


def test_an_aggregate_of_a_gpu_job_takes_every_core(tmp_path):
    tasks = [Meeting([], folder=tmp_path, expected=4) for _ in range(16)]
    with Workers(Resources()) as workers:
        assert len(list(workers.run(stand_ins(2), 0))) == 2
        assert len(list(workers.map(operator.methodcaller("run", None), tasks, 16))) == 16
    assert len(list(tmp_path.iterdir())) == 4


def test_every_layout_gives_the_same_figures_through_ray(tmp_path):
    def metrics(layout, *options):
        place = tmp_path / layout.__name__
        return densedet("eval", *layout(place), "--out", tmp_path / f"{place.name}{len(options)}", *options)["metrics"]

    expected = metrics(layouts.flat_paths, "--workers", 0)
    for layout in (layouts.hub, layouts.web_dataset):
        assert metrics(layout, "--workers", 2, "--device", "cpu") == expected


def test_more_than_the_cluster_has_is_refused(scenes, tmp_path):
    assert "room for 2 workers" in refusal("eval", scenes / "set", "--out", tmp_path / "run", "--workers", 3)


def test_a_cluster_without_an_autoscaler_is_waited_for_only_briefly(monkeypatch):
    monkeypatch.setattr("densedet.pipeline.ray.cluster.JOIN_TIMEOUT_S", 1)
    assert not cluster.can_grow()
    with pytest.raises(InputError, match="room for 0 workers of 5 CPU"):
        outcomes(stand_ins(1), threads_per_worker=5)


def test_an_autoscalers_silence_is_not_taken_for_a_no(monkeypatch):
    monkeypatch.setattr("densedet.pipeline.ray.autoscaler.ANSWER_S", 1)
    with pytest.raises(IncompleteError, match="autoscaler gave no answer"):
        Slot.choose(Resources(threads_per_worker=5), grows=True, patient=True)


@pytest.mark.parametrize(("share", "cores"), [(1, [4, 12, 16]), (0.5, [2, 6, 16]), (0, [1, 1, 1])])
def test_a_gpus_worker_takes_its_share_of_its_own_nodes_cores(share, cores):
    nodes = [{"CPU": 4, "GPU": 1}, {"CPU": 48, "GPU": 4}, {"CPU": 256, "GPU": 4}]
    assert [Slot(1, share).cores_on(node) for node in nodes] == cores


def test_workers_that_all_fail_end_the_run(monkeypatch):
    monkeypatch.setattr("densedet.pipeline.schedule.PATIENCE", 1)
    with pytest.raises(IncompleteError, match=r"lost in a row.*bad luck"):
        outcomes(stand_ins(1, faults=dict.fromkeys(["0/0", "0/1", "0/2"], "raise")), device="cpu")


def test_a_worker_of_another_version_is_refused(monkeypatch):
    monkeypatch.setattr("densedet.__version__", "99.0")
    with pytest.raises(InputError, match=r"A worker has densedet .*, not 99\.0"):
        outcomes(stand_ins(1), device="cpu")


@pytest.mark.parametrize(("name", "verb"), [("unmounted", "see"), ("x" * 300, "read")], ids=["absent", "refused"])
def test_a_worker_that_cannot_get_at_the_photos_says_so(tmp_path, name, verb):
    with pytest.raises(InputError, match=f"cannot {verb}"):
        outcomes(stand_ins(1), Setup(photos=Location.of(tmp_path / name)), device="cpu")


@pytest.mark.parametrize("mark", ["attempt.json", "only on the driver"])
def test_actors_reduce_a_run_whether_or_not_they_can_see_it(tmp_path, monkeypatch, mark):
    monkeypatch.setattr("densedet.pipeline.results.BATCH_PHOTOS", 2)
    monkeypatch.setattr("densedet.pipeline.workers.RAY_FROM_ITEMS", 1)
    rng, truth = np.random.default_rng(0), shelf(8, 4)
    run = stored_run(Location.of(tmp_path), [(detect(truth, rng), Targets.of(truth)) for _ in range(9)])
    expected = reduce_run(run, Protocol()).scores.metrics
    monkeypatch.setattr("densedet.evaluation.scorer.Scorer.add_batch", None)  # in this process, not in the actors
    with Workers(Resources(workers=2, device="cpu")) as workers:
        workers.setup = Setup(run=run.folder / mark)
        assert reduce_run(run, Protocol(), workers.map).scores.metrics == expected


def test_every_node_reports_its_versions_and_the_outcome_of_a_check(monkeypatch):
    own = versions()
    monkeypatch.setattr("densedet.__version__", "99.0")
    (node,) = inspect_nodes(lambda: os.environ.get("CUDA_VISIBLE_DEVICES", "all"))
    assert (node.cpus, node.gpus, node.versions, node.found, node.error) == (4, 2, own, "all", None)
    assert node.differences == [f"densedet {own['densedet']}, not 99.0"]
    assert inspect_nodes(lambda: 1 / 0)[0].error == "division by zero"
