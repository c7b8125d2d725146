"""The GPU's code on a CPU: its thread, its shapes, its precision and its answer to a full memory."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode

from densedet.auditing.identify import embed_stage
from densedet.inference.file import Model
from densedet.inference.predictor import Predictor
from densedet.inference.runtimes.devices import torch_runtime
from densedet.inference.runtimes.gpu import GpuNetwork, on_gpu
from densedet.inference.runtimes.torch_network import TorchNetwork, for_inference
from densedet.inference.scaling import Scaling
from densedet.media.pixels import Pixels
from densedet.nets.architecture import Architecture
from densedet.nets.detector import Detector
from densedet.pipeline.detect import Detect
from densedet.recognition.embedder import CROP, Embedder, vectors_of
from densedet.recognition.gpu_embedding import GpuEmbedding
from densedet.training.scenes import draw_scene
from tests.driving import densedet, encoded, write_files
from tests.packs import pack_shot, shelf, write_shelves

MODEL = Model.load()
DETECTOR, FP32 = MODEL.detector(), torch_runtime("cpu", "fp32")
NOTHING = {"objectness": torch.zeros(1, 0, 1), "boxes": torch.zeros(1, 0, 4)}


def predictor(short_side=704):
    return Predictor(GpuNetwork(DETECTOR, FP32), MODEL.card.architecture, Scaling(short_side=short_side))


def blank(width, height):
    return encoded(Image.new("RGB", (width, height)))


@pytest.fixture
def passes(monkeypatch):
    """The shape and thread of each pass, on a device with room for a megapixel. The network finds nothing."""
    seen = []

    def predictions(_, pictures):
        seen.append((tuple(pictures.shape[:3]), threading.get_ident()))
        if pictures[..., 0].numel() > 1 << 20:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return NOTHING

    monkeypatch.setattr(Detector, "predictions", predictions)
    return seen


def test_each_thread_gets_its_own_pictures_result_to_the_bit():
    scene = np.asarray(draw_scene(0).image)
    pictures = [scene[400:496, 60 * n : 60 * n + (96, 128)[n % 3 == 0]] for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(GpuNetwork(DETECTOR, FP32), pictures))
    torch.testing.assert_close(answers, list(map(TorchNetwork(DETECTOR, FP32), pictures)), atol=0, rtol=0)


def test_photos_of_many_sizes_go_one_at_a_time_in_a_few_shapes_on_one_thread(passes):
    sizes = [size for long in range(300, 540, 12) for size in ((300, long), (long, 300))]
    running = predictor(640)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda size: running.propose(Pixels(blank(*size)), 0.1), sizes))
    shapes, threads = map(set, zip(*passes, strict=True))
    assert len(passes) == len(sizes)
    assert {count for count, _, _ in shapes} == {1}
    assert (len(shapes), len(threads)) == (5, 1)


def test_a_full_memory_costs_each_photo_the_same_smaller_tiles_however_many_run_at_once(passes):
    running, photo = predictor(1100), blank(550, 550)
    running.propose(Pixels(photo), 0.1)
    alone = [shape for shape, _ in passes]
    assert alone[0] == (1, 1280, 1280)
    assert len(alone) > 2
    passes.clear()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(running.propose, map(Pixels, [photo] * 8), [0.1] * 8))
    assert sorted(shape for shape, _ in passes) == sorted(alone * 8)


def test_the_failed_passs_tensors_are_freed_while_its_error_lives():
    held = []

    def too_large():
        activations = torch.zeros(8)
        held.append(weakref.ref(activations))
        raise torch.OutOfMemoryError("CUDA out of memory")

    gc.disable()
    try:
        with pytest.raises(MemoryError, match="--gpus-per-worker") as caught:
            on_gpu(too_large)
        assert caught.value
        assert held[0]() is None
    finally:
        gc.enable()


def test_dropping_a_predictor_frees_its_weights_at_once(passes):
    running = predictor()
    running.propose(Pixels(blank(100, 100)), 0.1)
    weight = weakref.ref(next(running._network._detector.parameters()))
    on_gpu(lambda: None)  # by now the thread has let go of its last call
    del running
    assert weight() is None


def test_a_picture_that_overflows_fp16_is_run_again_in_fp32():
    detector, pixels = MODEL.detector(), np.full((32, 32, 3), 128, np.uint8)
    detector.head.object_tower[-1][1].bias.data[0] = 1e5
    detector.head.objectness.weight.data[:, 0] = 0
    fp16 = FP32.model_copy(update={"precision": "fp16"})
    assert np.isnan(TorchNetwork(detector, fp16)(pixels)["objectness"]).all()
    torch.testing.assert_close(GpuNetwork(detector, fp16)(pixels), TorchNetwork(detector, FP32)(pixels))


def test_tf32_is_off_during_a_pass_and_then_as_the_program_had_it():
    def switches():
        return torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision

    before, torch.backends.cuda.matmul.fp32_precision = torch.backends.cuda.matmul.fp32_precision, "tf32"
    try:
        assert [switches(), on_gpu(switches), switches()] == [("tf32", "tf32"), ("ieee", "ieee"), ("tf32", "tf32")]
    finally:
        torch.backends.cuda.matmul.fp32_precision = before
    assert torch.backends.cudnn.allow_tf32  # the older switch raises if the newer ones are left at odds


@pytest.mark.parametrize("head", ["soft-iou", "fsaf", "cornernet", "extremenet"])
def test_a_pass_casts_no_weights_and_gives_what_autocast_does(head):
    class Casts(TorchDispatchMode):
        def __torch_dispatch__(self, operator, _, arguments, options=None):
            result = operator(*arguments, **options or {})
            if arguments and isinstance(arguments[0], torch.nn.Parameter) and result.dtype != arguments[0].dtype:
                cast.append(operator)
            return result

    architecture = Architecture.model_validate(MODEL.card.architecture.model_dump() | {"head": {"name": head}})
    detector, pixels, cast = Detector(architecture, 1), np.array(draw_scene(0).image.resize((64, 64))), []
    network = TorchNetwork(detector, FP32.model_copy(update={"precision": "bf16"}))
    with Casts():
        held = network(pixels)
    assert not cast
    with Casts(), torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        wanted = for_inference(detector).predictions(torch.tensor(pixels)[None])
    assert len(cast) > 40
    torch.testing.assert_close(held, {name: each[0].numpy() for name, each in wanted.items()}, atol=0, rtol=0)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(GpuEmbedding, "batch", 8)


def test_a_facings_look_is_nearly_the_int8_graphs_and_does_not_depend_on_the_others(small_batches):
    scene = draw_scene(0).image
    crops = [scene.crop((70 * n, 400, 70 * n + CROP.width, 400 + CROP.height)) for n in range(11)]
    in_torch = Embedder(runtime=FP32)
    embeddings = in_torch(crops)
    likeness = (vectors_of(embeddings) * vectors_of(Embedder()(crops))).sum(axis=1)
    assert likeness.min() > 0.97
    assert np.median(likeness) > 0.99
    assert in_torch(crops[::-1])[::-1].tobytes() == embeddings.tobytes()


def test_an_audit_embeds_again_on_another_runtime_and_gives_the_same_names(tmp_path, monkeypatch, small_batches):
    def audited():
        densedet("audit", images, "--catalog", catalog, "--out", run, "--workers", 0, "--device", "cpu")
        return pq.read_table(run / "detections.parquet")["product"].to_pylist()

    images, _ = write_shelves(tmp_path, {"a.jpg": shelf("cola " * 4 + "water " * 4, "tea " * 3 + "cola " * 5)})
    catalog = write_files(tmp_path / "catalog", {f"{name}.jpg": pack_shot(name) for name in ("cola", "water")})
    run, batches, embed = tmp_path / "run", [], GpuEmbedding.__call__
    monkeypatch.setattr(GpuEmbedding, "__call__", lambda own, crops: batches.append(len(crops)) or embed(own, crops))
    names = audited()
    assert (set(names), batches) == ({"cola", "water", None}, [])
    monkeypatch.setattr("densedet.auditing.identify.embedder_runtime", lambda _: FP32)
    assert audited() == names
    assert sum(batches) == len(names)


def test_the_embedding_goes_where_the_detector_is_and_only_a_gpu_enters_its_fingerprint():
    def embed(device):
        detect = Detect(model=MODEL, weights="", runtime=torch_runtime(device, "fp32"), merger="em")
        return embed_stage(detect, 0.5)

    assert embed("cuda").model_dump()["runtime"] == torch_runtime("cuda", "fp32").model_dump()
    assert embed("cpu").model_dump().keys() == {"detect", "weights", "least_score"}  # as 0.4.0 stored it
