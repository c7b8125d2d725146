"""Steps, checkpoints and loaders, with what a GPU would need as far as a CPU can show it."""

import math
import multiprocessing
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch

from densedet.boxes import Targets
from densedet.errors import InputError
from densedet.inference.scaling import Scaling
from densedet.nets.architecture import Architecture, PyramidSettings
from densedet.nets.detector import Detector
from densedet.storage.location import Location
from densedet.training import loop
from densedet.training.batches import Batch
from densedet.training.blending import blend
from densedet.training.checkpoint import Checkpoint, TrainingSpec
from densedet.training.recipe import Recipe
from densedet.training.sources import Examples, Source
from densedet.training.trainer import MAX_OVERFLOWS, Trainer

TINY = Architecture(pyramid=PyramidSettings(backbone="test_resnet", backbone_stride=8, top_stride=8, channels=8))
RECIPE = Recipe(batch_size=2, crop=64, pretrained=False)
SPEC = TrainingSpec(train_set="", val_set="", processes=1, architecture=TINY, scaling=Scaling(), recipe=RECIPE)
BATCH = Batch(
    np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8), [Targets.of([4, 4, 28, 28])] * 2
)


@pytest.fixture
def training_in(monkeypatch):
    """Makes a network and its trainer, on hardware that computes in the given type."""

    def make(dtype):
        monkeypatch.setattr("densedet.training.trainer.compute_type", lambda _: dtype)
        torch.manual_seed(0)
        detector = Detector(TINY, 1)
        return detector, Trainer(detector, RECIPE, torch.device("cpu"))

    return make


def overflow(detector):
    return detector.pyramid.backbone.bn1.register_forward_pre_hook(lambda _, inputs: inputs[0] * 1e38)


def weights(detector):
    return torch.nn.utils.parameters_to_vector(each.contiguous() for each in detector.parameters()).detach()


def test_an_overflow_in_fp16_skips_the_step_and_leaves_no_trace(training_in):
    detector, trainer = training_in(torch.float16)
    before = weights(detector)
    with overflow(detector):
        assert not math.isfinite(trainer.step(BATCH))
    assert torch.equal(weights(detector), before)
    assert trainer.state()["parts"][2]["scale"] == 2**15

    assert all(math.isfinite(trainer.step(BATCH)) for _ in range(10))
    assert not torch.equal(weights(detector), before)
    assert all(tensor.isfinite().all() for tensor in trainer.average.state_dict().values())


@pytest.mark.parametrize(("dtype", "borne"), [(torch.float16, MAX_OVERFLOWS), (torch.float32, 0)])
def test_a_training_that_has_diverged_stops(training_in, dtype, borne):
    detector, trainer = training_in(dtype)
    with overflow(detector):
        for _ in range(borne):
            trainer.step(BATCH)
        with pytest.raises(InputError, match="Lower learning_rate"):
            trainer.step(BATCH)


@pytest.mark.parametrize("types", [(torch.bfloat16, torch.float16), (torch.float16, torch.bfloat16)])
def test_a_checkpoint_resumes_in_another_precision(training_in, tmp_path, types):
    (first, old), (second, new) = map(training_in, types)
    for _ in range(8):
        old.step(BATCH)
    assert not torch.equal(weights(first), weights(second))
    checkpoint = Checkpoint(Location.of(tmp_path / "model"), SPEC)
    checkpoint.save(old)
    checkpoint.restore(new)
    assert torch.equal(weights(first), weights(second))
    assert (new.step(BATCH), new.done) == (pytest.approx(old.step(BATCH), rel=0.1), 9)


@pytest.mark.parametrize(("cores", "processes", "loaders"), [(1, 1, 0), (4, 1, 3), (16, 4, 3), (2, 4, 0), (96, 1, 12)])
def test_loaders_share_the_cores_that_the_container_allows(monkeypatch, cores, processes, loaders):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(192), raising=False)
    monkeypatch.setattr("densedet.threads.cpu_limits", lambda: [cores])
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(processes))
    assert loop.loader_count(torch.device("cuda")) == loaders


@pytest.fixture(params=["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def start_method(request):
    usual = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(request.param, force=True)
    yield
    multiprocessing.set_start_method(usual, force=True)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_loaders_give_the_same_batches_without_shared_memory_or_a_named_file(
    training_in, scenes, start_method, monkeypatch, tmp_path
):
    def full(_):
        raise OSError("/dev/shm is full")

    def first_batch(loaders):
        monkeypatch.setattr(loop, "loader_count", lambda _: loaders)
        with loop.batches_for(spec, trainer, [photos]) as batches:
            batches.timeout = 60 * loaders  # a batch that cannot be sent never comes
            batch = next(iter(batches))
            assert not [file for file in tmp_path.rglob("*") if file.is_file()]
            return batch

    monkeypatch.setitem(ForkingPickler._extra_reducers, torch.Tensor, full)
    monkeypatch.delattr("os.pread")
    (_, trainer), photos = training_in(torch.float32), Examples(Source(set=scenes / "set")).at_most(1)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    spec = SPEC.model_copy(update={"recipe": RECIPE.model_copy(update={"scenes": 1, "batch_size": 6})})
    np.testing.assert_array_equal(first_batch(1).pictures, first_batch(0).pictures)


@pytest.mark.parametrize(
    ("merits", "photos", "share"),
    [
        ((0.5, 0.505, 0.51), 200, 0.5),
        ((0.45, 0.5, 0.5), 200, 0.75),
        ((0.45, 0.5, 0.5), 17, 0.5),
        ((0.1, 0.3, 0.5), 17, 1),
    ],
)
def test_more_than_half_of_a_change_is_kept_only_for_a_clear_gain(merits, photos, share):
    adapted, initial = Detector(TINY, 1), Detector(TINY, 1)
    expected = weights(initial).lerp(weights(adapted), share)
    assert blend(adapted, initial, iter(merits).__next__, photos) == share
    torch.testing.assert_close(weights(adapted), expected)
