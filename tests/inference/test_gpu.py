"""These need a GPU, and no Ray."""

import numpy as np
import pytest
import torch

from densedet.inference.batching import BatchedNetwork
from densedet.inference.file import Model
from densedet.training.scenes import draw_scene
from tests.driving import densedet, write_files

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")


@pytest.mark.parametrize("precision", ["auto", "fp32"])
def test_a_gpu_scores_as_a_cpu_does(scenes, tmp_path, precision):
    def ap(device, *options):
        run = densedet("eval", scenes / "set", "--out", tmp_path / device, "--workers", 0, "--device", device, *options)
        return run["metrics"]["ap"]

    assert ap("cuda", "--precision", precision) == pytest.approx(ap("cpu", "--precision", "fp32"), abs=0.003)


def test_a_recorded_graph_answers_each_picture_as_the_first_runs_did(monkeypatch):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(1) or replay(graph))
    model, pictures = Model.load(), [np.array(draw_scene(n).image.crop((0, 0, 512, 512))) for n in range(2)]
    network = BatchedNetwork(model.detector(), model.runtime("cuda"))
    first = [network(picture) for picture in pictures]
    assert not replays
    assert np.abs(first[0]["objectness"] - first[1]["objectness"]).max() > 0.3
    torch.testing.assert_close([network(picture) for picture in pictures * 2], first * 2, atol=0.05, rtol=1e-3)
    assert len(replays) == 4


@pytest.mark.parametrize("detector", ["soft-iou", "fsaf", "cornernet", "extremenet"])
def test_every_head_trains_and_runs(scenes, tmp_path, detector):
    step = f"""[[step]]
        job = "train"
        set = "{scenes}/set"
        val = "{scenes}/set"
        out = "{tmp_path}/model"
        detector = "{detector}"
        recipe = {{steps = 300, pretrained = false, backbone_rate = 1}}"""
    [trained] = densedet("run", write_files(tmp_path, {"train.toml": step}) / "train.toml")["steps"]
    assert trained["metrics"]["ap50"] > 0.3
