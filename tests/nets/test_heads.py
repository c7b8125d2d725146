"""What every head must do."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from densedet import score_arrays
from densedet.boxes import Size, Targets
from densedet.evaluation.scorer import Protocol, Scorer
from densedet.inference.export import quantization
from densedet.inference.file import Card, Model
from densedet.inference.runtimes.onnx_network import OnnxNetwork
from densedet.inference.runtimes.torch_network import TorchNetwork
from densedet.inference.scaling import Scaling
from densedet.merge import MERGERS, Em, Nms
from densedet.nets.architecture import Architecture
from densedet.nets.decoding import decode_candidates
from densedet.nets.detector import Detector
from densedet.nets.heads import Truth, build_head
from densedet.nets.layers import HalvingMaxPool
from densedet.nets.presets import preset
from densedet.storage.location import Location
from densedet.training.batches import Batch
from densedet.training.recipe import Recipe
from densedet.training.trainer import Trainer
from tests.nets.ideal import IDEAL, candidates_of

CPU, FRAME = torch.device("cpu"), Size(96, 96)
SMALL = {"backbone": "resnet10t", "channels": 32, "top_stride": 16}
LEVELS = SMALL | {"strides": (8, 16)}
HOURGLASS = {"backbone": "hourglass", "widths": (16, 16, 24), "blocks": 1}
LEARNERS = {
    "soft-iou": (SMALL, {}),
    "soft-iou with anchors": (LEVELS, {"anchors": True}),
    "fsaf": (LEVELS, {}),
    "cornernet": (SMALL, {}),
    "extremenet": (SMALL, {}),
}
"""By the head's name, and then whatever tells a variant apart."""
HEADS = LEARNERS | {
    "fsaf alone": (LEVELS, {"anchors": False}),
    "fsaf by size": (LEVELS, {"anchors": False, "selection": "by-size"}),
    "cornernet as published": (HOURGLASS, {"pooling": "published", "grouping": "published"}),
    "extremenet as published": (HOURGLASS, {"grouping": "published"}),
}
TARGETS = Targets.of([[4, 6, 30, 46], [34, 4, 60, 46], [10, 54, 58, 90], [64, 40, 92, 90]], labels=[0, 0, 1, 0])
NOISE = torch.randint(0, 256, (2, 96, 96, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def scene():
    image = Image.new("RGB", FRAME, "grey")
    for box, label in zip(TARGETS.boxes.tolist(), TARGETS.labels, strict=True):
        ImageDraw.Draw(image).rectangle(box, ["red", "blue"][label], "black")
    return torch.from_numpy(np.array(image))[None]


@pytest.fixture(params=HEADS)
def architecture(request):
    torch.manual_seed(0)
    pyramid, head = HEADS[request.param]
    return Architecture(pyramid=pyramid, head={"name": request.param.split()[0], **head})


def packed(count):
    """Rows of 25 products of two classes, with a size of their own each, that nearly touch."""
    rng = np.random.default_rng(0)
    widths, heights = rng.uniform(22, 36, (count // 25, 25)), rng.uniform(30, 52, (count // 25, 25))
    rights, floors = 4 + (widths + 1).cumsum(axis=1), 60 * np.arange(1, count // 25 + 1)[:, None] + 0 * widths
    boxes = np.stack([rights - widths, floors - heights, rights, floors], -1).reshape(-1, 4)
    return Targets.of(boxes, rng.integers(0, 2, count))


@pytest.mark.slow
@pytest.mark.parametrize("targets", [TARGETS, packed(400)], ids=["4 objects", "400 objects"])
def test_ideal_outputs_decode_back_to_the_labels(architecture, targets, request):
    frame = Size(*(int(side // 32 + 1) * 32 for side in targets.boxes[:, 2:].max(axis=0)))
    pyramid, truth = architecture.pyramid, Truth.of(targets, CPU)
    head = build_head(architecture.head, 8, pyramid.strides, 2).eval().requires_grad_(False)
    levels = [torch.zeros(1, 8, frame.height // stride, frame.width // stride) for stride in pyramid.strides]
    found = candidates_of(architecture, IDEAL[type(head)](head, head(levels), truth), frame, 0.3)

    same = np.abs(found.boxes[:, None] - targets.boxes).max(axis=2) < 0.01
    assert (same & (found.labels[:, None] == targets.labels)).any(axis=0).all()
    if "extremenet as published" not in request.node.name:  # its ghosts are the method's own
        for merger in MERGERS.values():
            assert score_arrays([merger(found)], [targets]).ap50 > 0.97, merger.name


@pytest.mark.slow
@pytest.mark.parametrize("architecture", LEARNERS, indirect=True)
def test_it_learns_a_small_scene_and_survives_its_file_and_int8(architecture, tmp_path):
    recipe = Recipe(steps=80, pretrained=False, backbone_rate=1, learning_rate=5e-3)
    trainer = Trainer(Detector(architecture, 2), recipe, CPU)
    for _ in range(recipe.steps):
        trainer.step(Batch(scene(), [TARGETS]))
    card = Card(architecture=architecture, scaling=Scaling(), classes=("red", "blue"), count_thresholds={})
    Model.of(card, trainer.average).save(Location.of(tmp_path / "model"))

    detector = Model.load(Location.of(tmp_path / "model")).detector().eval()
    found = candidates_of(architecture, detector(scene()).objects, FRAME, 0.03)
    scorer = Scorer(2, Protocol())
    scorer.add(Nms(iou=0.5)(found), TARGETS)
    assert scorer.result().metrics.ap75 > 0.9
    assert found.soft_iou is None or found.soft_iou[found.objectness.argmax()] > 0.75

    pixels = scene()[0].numpy()
    in_int8 = decode_candidates(
        architecture, OnnxNetwork(quantization.int8_graph(detector, [pixels]))(pixels), FRAME, 0.03
    )
    assert score_arrays([Nms(iou=0.5)(in_int8)], [TARGETS]).ap75 > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(
    "targets", [Targets.of([]), Targets.of([[40, 40, 41, 41]]), Targets.of([[0, 0, 96, 96]], crowd=True)]
)
def test_gradients_are_finite_with_nothing_to_find(architecture, targets):
    detector = Detector(architecture, 1)
    sum(detector.head.loss(detector(scene()).objects, [Truth.of(targets, CPU)]).values()).backward()
    assert all(weight.grad.isfinite().all() for weight in detector.parameters())


@pytest.mark.parametrize("architecture", ["soft-iou with anchors", "fsaf"], indirect=True)
def test_the_faint_objectness_of_every_anchor_makes_no_candidates(architecture):
    head = build_head(architecture.head, 8, architecture.pyramid.strides, 1).eval()
    outputs = head([torch.zeros(1, 8, 96 // stride, 96 // stride) for stride in architecture.pyramid.strides])

    def candidates(objectness):
        for branch in outputs if isinstance(outputs, list) else [outputs]:
            branch.objectness.detach().fill_(torch.tensor(objectness).logit())
        return len(candidates_of(architecture, outputs, FRAME, 0.01))

    assert candidates(0.05) == 0
    assert candidates(0.15) > 1000


@pytest.mark.slow
def test_ideal_outputs_without_labels_decode_to_nothing_and_one_label_to_something(architecture):
    head = build_head(architecture.head, 8, architecture.pyramid.strides, 1).eval().requires_grad_(False)
    outputs = head([torch.zeros(1, 8, 96 // stride, 96 // stride) for stride in architecture.pyramid.strides])

    def counts(targets):
        candidates = candidates_of(architecture, IDEAL[type(head)](head, outputs, Truth.of(targets, CPU)), FRAME, 0.01)
        return {len(merger(candidates).counted(0.3)) for merger in (Nms(), Em())}

    assert counts(TARGETS[:0]) == {0}
    assert counts(TARGETS[:1]) == {1}


@pytest.mark.parametrize("size", [(8, 6), (7, 6), (2, 2)])
def test_the_quick_pooling_equals_torchs(size):
    features = torch.randn(2, 3, *size)
    assert torch.equal(HalvingMaxPool()(features), torch.nn.MaxPool2d(3, 2, 1)(features))


def lively(architecture):
    """Untrained, but with last layers that answer to the picture, and batch norms that do something."""
    detector = Detector(architecture, 1)
    for layer in detector.modules():
        if isinstance(layer, torch.nn.Linear):
            torch.nn.init.normal_(layer.weight, std=0.15)
            torch.nn.init.constant_(layer.bias, -1)
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    detector(NOISE)
    return detector.eval()


def assert_same(one, other):
    assert len(one) == len(other) > 0
    np.testing.assert_allclose(np.sort(one.boxes, axis=0), np.sort(other.boxes, axis=0), atol=0.02, rtol=1e-3)


@pytest.mark.slow
def test_a_picture_gives_the_same_in_any_batch(architecture):
    detector = lively(architecture)
    alone, together = (
        candidates_of(architecture, detector(batch).objects, FRAME, 0, -1) for batch in (NOISE[1:], NOISE)
    )
    assert_same(alone, together)


@pytest.mark.slow
def test_it_gives_the_same_from_its_file_with_batch_norms_folded(architecture, tmp_path):
    card = Card(architecture=architecture, scaling=Scaling(), classes=("tea",), count_thresholds={})
    model = Model.of(card, lively(architecture))
    model.save(Location.of(tmp_path / "model"))
    detector, loaded = model.detector().eval(), Model.load(Location.of(tmp_path / "model"))
    assert loaded.card == card
    predictions = TorchNetwork(loaded.detector(), loaded.runtime("cpu", "fp32"))(NOISE[0].numpy())
    expected = candidates_of(architecture, detector(NOISE[:1]).objects, FRAME, 0)
    assert_same(decode_candidates(architecture, predictions, FRAME, 0), expected)


@pytest.mark.slow
def test_its_export_gives_the_same_at_other_sizes(architecture, request, monkeypatch):
    monkeypatch.setattr(quantization, "MAX_LOGIT_ERROR", np.inf)  # random weights take rounding badly
    detector = lively(architecture)
    graph = quantization.int8_graph(detector, list(NOISE.numpy()))
    if "cornernet as published" in request.node.name:  # ONNX has no running maximum
        assert not graph
        return
    pixels = torch.cat([*NOISE], 1)[:, :160]
    expected, predictions = detector.predictions(pixels[None]), OnnxNetwork(graph)(pixels.numpy())
    assert predictions.keys() == expected.keys()
    for name, [wanted] in expected.items():
        assert predictions[name].shape == wanted.shape
        assert np.corrcoef(predictions[name].ravel(), wanted.detach().ravel())[0, 1] > 0.9, name


@pytest.mark.slow
def test_the_papers_preset_has_nine_anchors_on_five_levels():
    detector = Detector(preset("soft-iou", "paper"), 1)
    outputs = detector(torch.zeros(2, 128, 128, 3, dtype=torch.uint8)).objects
    assert outputs.boxes.shape == (2, 9 * (16**2 + 8**2 + 4**2 + 2**2 + 1), 4)


def test_the_published_hourglass_has_two_stages_and_the_papers_size():
    with torch.device("meta"):
        detector = Detector(preset("cornernet", "paper"), 80)
        outputs = detector.pyramid(torch.zeros(2, 3, 160, 288))
    assert [stage.shape for stage in outputs] == [(2, 256, 40, 72)] * 2
    assert 180e6 < sum(weight.numel() for weight in detector.parameters()) < 205e6
