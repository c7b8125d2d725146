import json

import pytest

from tests.driving import densedet, write_files
from tests.pipeline.grids import grid
from tests.pipeline.namespaces import run_cluster


@pytest.mark.slow
@pytest.mark.usefixtures("model")
@pytest.mark.parametrize("version", ["1", "2"])
def test_a_run_starts_from_no_gpu_nodes_takes_them_as_they_come_and_survives_the_loss_of_all(version, tmp_path):
    photos = write_files(tmp_path / "photos", {f"{number}.bmp": grid(number) for number in range(6)})
    log = run_cluster("tests.pipeline.autoscaling", version, tmp_path).stderr
    seen = json.loads((tmp_path / "seen.json").read_text())

    assert (seen["grows"], seen["offers a larger node"], seen["nodes at first"]) == (True, False, 1)
    assert json.loads((tmp_path / "run/attempt.json").read_text())["runtime"]["device"] == "cuda"
    assert log.count("its worker died") >= 2
    assert seen["new nodes"]
    here = densedet("eval", photos, "--out", tmp_path / "here", "--workers", 0)
    assert (seen["result"]["images"], seen["result"]["objects"]) == (here["images"], here["objects"])
