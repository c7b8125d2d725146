"""These need a GPU, and no Ray."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from densedet.inference.file import Model
from densedet.inference.predictor import Predictor
from densedet.inference.scaling import Scaling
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


def test_fp32_on_a_gpu_is_as_exact_as_on_a_cpu():
    model, pixels = Model.load(), np.array(draw_scene(0).image.crop((0, 0, 512, 512)))
    gpu, cpu = (model.predictor(model.runtime(device, "fp32"))._network(pixels) for device in ("cuda", "cpu"))
    assert np.abs(gpu["objectness"] - cpu["objectness"]).max() < 1e-4


def test_a_photos_result_does_not_depend_on_the_others():
    model, photos = Model.load(), [encoded(draw_scene(n).image.crop((0, 0, 700, 500 + 70 * n))) for n in range(8)]
    predictor = model.predictor(model.runtime("cuda"))
    alone = [predictor.detect(photo, Em()).tobytes() for photo in photos]
    with ThreadPoolExecutor(8) as pool:
        assert [each.tobytes() for each in pool.map(predictor.detect, photos * 4, [Em()] * 32)] == alone * 4


def test_a_model_answers_as_before_once_others_are_gone():
    model, photo = Model.load(), encoded(draw_scene(0).image)
    first, kept = (model.predictor(model.runtime("cuda")) for _ in range(2))
    answers = [predictor.detect(photo, Em()).tobytes() for predictor in (first, kept)]
    del first
    torch.cuda.empty_cache()
    assert [kept.detect(photo, Em()).tobytes()] * 2 == answers


def test_a_full_gpu_gets_smaller_tiles():
    def counted():
        predictor = Predictor.of(model.detector(), scaling, model.runtime("cuda", "fp32"))
        return len(predictor.detect(photo, Em()).counted(0.3))

    model, photo, scaling = Model.load(), encoded(draw_scene(0).image), Scaling(short_side=1400, largest=1000)
    torch.cuda.reset_peak_memory_stats()
    whole = counted()
    room = 0.8 * torch.cuda.max_memory_allocated() / torch.cuda.get_device_properties().total_memory
    failures = torch.cuda.memory_stats()["num_ooms"]
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(room)
    try:
        tiled = counted()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > failures
    assert tiled == pytest.approx(whole, rel=0.05)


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


def test_a_gpu_sees_a_facing_as_a_cpu_does():
    for needed in ("cv2", "onnx", "onnxruntime"):
        pytest.importorskip(needed)
    from densedet.recognition.embedder import CROP, Embedder, embedder_runtime, vectors_of

    scene = draw_scene(0).image
    crops = [scene.crop((3 * n, 400, 3 * n + CROP.width, 400 + CROP.height)) for n in range(300)]
    on_gpu = Embedder(runtime=embedder_runtime("cuda"))
    embeddings = on_gpu(crops)
    likeness = (vectors_of(embeddings) * vectors_of(Embedder()(crops))).sum(axis=1)
    assert likeness.min() > 0.95
    assert np.median(likeness) > 0.985
    assert on_gpu(crops[::-1])[::-1].tobytes() == embeddings.tobytes()
