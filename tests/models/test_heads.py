"""What every head must do."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from densedet.boxes import Size, Targets
from densedet.data.location import Location
from densedet.merge import Nms
from densedet.metrics.scorer import Protocol, Scorer
from densedet.models.detector import Architecture, Detector
from densedet.models.file import Card, Model
from densedet.models.heads import Truth
from densedet.models.layers import HalvingMaxPool
from densedet.models.presets import preset
from densedet.models.scaling import Scaling
from densedet.training.recipe import Recipe
from densedet.training.trainer import Trainer

CPU, FRAME = torch.device("cpu"), Size(96, 96)
SMALL = {"backbone": "resnet10t", "channels": 32, "top_stride": 16}
HEADS = {
    "soft-iou": Architecture(pyramid=SMALL),
    "soft-iou with anchors": Architecture(
        pyramid=SMALL | {"strides": (8, 16)}, head={"name": "soft-iou", "anchors": True}
    ),
    "fsaf": Architecture(pyramid=SMALL | {"strides": (8, 16)}, head={"name": "fsaf"}),
    "cornernet": Architecture(pyramid=SMALL, head={"name": "cornernet"}),
    "extremenet": Architecture(pyramid=SMALL, head={"name": "extremenet"}),
}
TARGETS = Targets.of([[4, 6, 30, 46], [34, 4, 60, 46], [10, 54, 58, 90], [64, 40, 92, 90]], labels=[0, 0, 1, 0])


def scene():
    image = Image.new("RGB", FRAME, "grey")
    for box, label in zip(TARGETS.boxes.tolist(), TARGETS.labels, strict=True):
        ImageDraw.Draw(image).rectangle(box, ["red", "blue"][label], "black")
    return torch.from_numpy(np.array(image))[None]


@pytest.fixture(params=HEADS.values(), ids=HEADS)
def architecture(request):
    torch.manual_seed(0)
    return request.param


def test_it_learns_a_small_scene_and_survives_its_file(architecture, tmp_path):
    recipe = Recipe(steps=80, pretrained=False, backbone_rate=1, learning_rate=5e-3)
    trainer = Trainer(Detector(architecture, 2), recipe, CPU)
    for _ in range(recipe.steps):
        trainer.step((scene(), [TARGETS]))
    card = Card(architecture=architecture, scaling=Scaling(), classes=("red", "blue"), count_thresholds={})
    Model.of(card, trainer.average).save(Location.of(tmp_path / "model"))

    detector = Model.load(Location.of(tmp_path / "model")).detector().eval()
    [found] = detector.head.decode(detector(scene()), FRAME, 0.03)
    scorer = Scorer(2, Protocol())
    scorer.add(Nms(iou=0.5)(found), TARGETS)
    assert scorer.finish().metrics.ap75 > 0.9
    assert found.soft_iou is None or found.soft_iou[found.objectness.argmax()] > 0.75


@pytest.mark.parametrize(
    "targets", [Targets.of([]), Targets.of([[40, 40, 41, 41]]), Targets.of([[0, 0, 96, 96]], crowd=True)]
)
def test_gradients_are_finite_with_nothing_to_find(architecture, targets):
    detector = Detector(architecture, 1)
    sum(detector.head.loss(detector(scene()), [Truth.of(targets, CPU)]).values()).backward()
    assert all(weight.grad.isfinite().all() for weight in detector.parameters())


def test_a_picture_gives_the_same_in_any_batch(architecture):
    detector = Detector(architecture, 1).eval()
    alone, together = (
        detector.head.decode(detector(batch), FRAME, 0)[0] for batch in (scene(), torch.cat([scene(), ~scene()]))
    )
    np.testing.assert_allclose(alone.boxes, together.boxes, atol=1e-3)


def test_the_papers_preset_has_nine_anchors_on_five_levels():
    detector = Detector(preset("soft-iou", "paper"), 1)
    outputs = detector(torch.zeros(2, 128, 128, 3, dtype=torch.uint8))
    assert outputs.boxes.shape == (2, 9 * (16**2 + 8**2 + 4**2 + 2**2 + 1), 4)


@pytest.mark.parametrize("size", [(8, 6), (7, 6), (2, 2)])
def test_the_quick_pooling_equals_torchs(size):
    features = torch.randn(2, 3, *size)
    assert torch.equal(HalvingMaxPool()(features), torch.nn.MaxPool2d(3, 2, 1)(features))
