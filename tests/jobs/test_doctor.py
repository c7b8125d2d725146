"""`densedet doctor`, on sound machines and on unsound ones."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from densedet.inference.runtimes.onnx_network import OnnxNetwork
from densedet.pipeline.ray import cluster
from tests.driving import densedet, encoded, finish, invoke, launch, write_files
from tests.inference.stand_in_driver import with_driver

pytestmark = pytest.mark.slow

QUICK = "doctor", "--no-ray", "--seconds", 0.01


@pytest.fixture(autouse=True)
def one_scene(monkeypatch):
    monkeypatch.setattr("densedet.jobs.doctor.scenes.SCENES", 1)


def failures(diagnosis):
    return {check["name"]: check["detail"] for check in diagnosis["checks"] if not check["ok"]}


def test_a_sound_machine_is_fit_and_nothing_is_left_behind(tmp_path):
    photos = write_files(tmp_path, {"a.jpg": encoded()})
    result = invoke(*QUICK, "--images", photos, "--out", tmp_path / "new" / "run")
    assert result.exit_code == 0, result.stdout
    assert "read a.jpg" in result.stdout
    assert "photos a second" in result.stdout.splitlines()[-1]
    assert list(tmp_path.iterdir()) == [tmp_path / "a.jpg"]


def test_a_machine_without_ray_is_fit(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    checks = densedet("doctor", "--seconds", 0.01)["checks"]
    assert (checks[-1]["name"], checks[-1]["ok"]) == ("ray", True)
    assert "Not installed" in checks[-1]["detail"]


def test_every_fault_is_listed_with_its_mend(tmp_path, monkeypatch):
    def saturated(network, pixels, run=OnnxNetwork.__call__):
        predictions = run(network, pixels)
        return predictions | {"soft_iou": 0.7 * predictions["soft_iou"]}

    monkeypatch.setattr(OnnxNetwork, "__call__", saturated)
    file = write_files(tmp_path, {"file": ""}) / "file"
    diagnosis = densedet(*QUICK, "--images", tmp_path / "absent", "--out", file / "run", exits=2)
    assert list(failures(diagnosis)) == ["cpu results", "reading", "writing"]
    assert "--precision fp32" in diagnosis["error"]
    assert (diagnosis["ok"], diagnosis["photos_per_second"]) == (False, None)


def test_a_driver_that_is_too_old_fails_before_any_speed_is_claimed(tmp_path):
    diagnosis = finish(launch(*QUICK, env=with_driver(tmp_path, version=11040)), exits=2)
    assert list(failures(diagnosis)) == ["gpu"]
    assert "Tesla T4" in diagnosis["error"]
    assert diagnosis["photos_per_second"] is None


def test_each_gpu_is_compared_and_a_full_one_is_named(monkeypatch):
    """The CPU stands in for the first GPU."""

    def device(number):
        if number:
            raise RuntimeError("CUDA error: out of memory")
        return nullcontext()

    monkeypatch.setattr("densedet.inference.runtimes.devices.gpu_count", lambda: 2)
    monkeypatch.setattr("densedet.jobs.doctor.machine.gpu_count", lambda: 2)
    monkeypatch.setattr("densedet.inference.runtimes.torch_network.torch_device", lambda _: torch.device("cpu"))
    monkeypatch.setattr(
        "densedet.inference.runtimes.torch_network._TYPES", dict.fromkeys(("fp16", "fp32"), torch.float32)
    )
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda _: SimpleNamespace(name="L4", total_memory=24 << 30)
    )
    monkeypatch.setattr(torch.cuda, "device", device)
    diagnosis = densedet(*QUICK, exits=2)
    assert {"gpu", "gpu 0 results", "onnx on gpu"} < {check["name"] for check in diagnosis["checks"]}
    assert list(failures(diagnosis)) == ["gpu 1 results"]
    assert "CUDA_VISIBLE_DEVICES" in diagnosis["error"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="the node's GPU must be a false one")
def test_a_node_is_examined_and_its_false_gpu_is_found():
    with cluster.embedded(1, gpus=1):
        import ray

        diagnosis = finish(launch(*QUICK, "--address", ray.get_runtime_context().gcs_address), exits=2)
    [node] = diagnosis["nodes"]
    assert list(failures(diagnosis)) == [f"{node['address']} node"]
    assert "--num-gpus" in diagnosis["error"]
    assert diagnosis["photos_per_second"] == node["found"]["photos_per_second"] > 0
