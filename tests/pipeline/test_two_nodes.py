import json

import pytest

from densedet.inference.file import Model
from densedet.storage.location import Location
from tests.driving import refusal, write_files
from tests.pipeline.namespaces import run_cluster


@pytest.mark.slow
def test_a_submitted_job_uses_a_late_node_and_survives_its_death(six_shards, clean_run, tmp_path):
    model = Model.load()
    model.runtime("cpu")  # so that the file has the very export that `clean_run` used
    model.save(Location.of(tmp_path / "sent.safetensors"))
    veth = "ip link add name one type veth peer name other"
    result = run_cluster("tests.pipeline.two_nodes", six_shards, tmp_path, setup=veth)
    seen = json.loads(result.stdout)

    assert seen["exit code"] == 0, seen["log"]
    assert "its worker died" in seen["log"]
    summary = json.loads((tmp_path / "disturbed/results.json").read_text())
    assert (summary["metrics"], summary["images"]) == (clean_run["metrics"], clean_run["images"])
    assert seen["joined"]["metrics"] == clean_run["metrics"]
    assert "RAY_AUTH_TOKEN" in seen["wrong token"]["error"]
    assert "exited with 2" in seen["other settings"]["error"]


def test_a_relative_path_is_not_submitted(tmp_path):
    write_files(tmp_path, {"job.toml": "[[step]]\njob = 'eval'\nset = 's3://photos/set'\nout = 'run'"})
    assert "out = 'run' is a relative path" in refusal(
        "submit", tmp_path / "job.toml", "--address", "http://127.0.0.1:9"
    )
