"""These need a GPU, and no Ray."""

import numpy as np
import pytest
import torch

from densedet.inference.file import Model
from densedet.merge import Em
from densedet.training.scenes import draw_scene
from tests.driving import densedet, encoded, write_files

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")


@pytest.mark.parametrize("precision", ["auto", "fp32"])
def test_a_gpu_scores_as_a_cpu_does(scenes, tmp_path, precision):
    def ap(device, *options):
        run = densedet("eval", scenes / "set", "--out", tmp_path / device, "--workers", 0, "--device", device, *options)
        return run["metrics"]["ap"]

    assert ap("cuda", "--precision", precision) == pytest.approx(ap("cpu", "--precision", "fp32"), abs=0.003)


def test_a_recorded_graph_answers_as_the_first_runs_did():
    predictor, files = Model.load().predictor(torch.device("cuda")), [encoded(draw_scene(n).image) for n in range(2)]
    first, *later = ([predictor.detect(data, Em()).counted(0.5).boxes for data in files] for _ in range(3))
    for boxes, again in zip(first * 2, later[0] + later[1], strict=True):
        np.testing.assert_allclose(again, boxes, atol=0.1)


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
