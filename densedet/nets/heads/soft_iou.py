"""Objectness, a box, and Soft-IoU: the box's predicted IoU with the nearest label (Goldman et al., CVPR 2019)."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from densedet.nets.architecture import SoftIouSettings
from densedet.nets.heads.assignment import by_anchor_overlap, by_quality
from densedet.nets.heads.base import Head, Truth
from densedet.nets.heads.box_losses import box_iou, generalized_box_iou_loss, sigmoid_focal_loss
from densedet.nets.heads.positions import by_prior, tower
from densedet.nets.heads.priors import ANCHORS, POINT, Priors, apply_offsets, centred_in
from densedet.nets.layers import linear_branch

SOFT_IOU_OBJECTNESS = 0.1
"""Soft-IoU learns from the boxes above this objectness, and from those assigned to a label."""
BOX_WEIGHT = 4.0


class Outputs(NamedTuple):
    objectness: Tensor
    """Logits: pictures x priors x classes."""
    boxes: Tensor
    soft_iou: Tensor
    """Logits: pictures x priors."""
    priors: Tensor


class _Goals(NamedTuple):
    objectness: Tensor
    judged: Tensor
    boxes: Tensor
    iou: Tensor


class SoftIouHead(Head[Outputs]):
    def __init__(self, settings: SoftIouSettings, channels: int, strides: tuple[int, ...], classes: int) -> None:
        super().__init__()
        self.anchored, self.shapes = settings.anchors, ANCHORS if settings.anchors else POINT
        self.priors = Priors(strides, self.shapes)
        self.object_tower, self.box_tower = (tower(channels, settings.depth, len(strides)) for _ in range(2))
        self.objectness = linear_branch(channels, len(self.shapes) * classes, bias=math.log(0.02))
        self.offsets = linear_branch(channels, len(self.shapes) * 4)
        self.soft_iou = linear_branch(channels, len(self.shapes))

    def forward(self, levels: list[Tensor]) -> Outputs:
        object_features = [self.object_tower(level).float() for level in levels]
        box_features = [self.box_tower(level).float() for level in levels]
        with torch.autocast(levels[0].device.type, enabled=False):  # bf16 has too few digits for a box's edge
            priors, shapes = self.priors(levels), len(self.shapes)
            return Outputs(
                by_prior(self.objectness, object_features, shapes),
                apply_offsets(priors, by_prior(self.offsets, box_features, shapes)),
                by_prior(self.soft_iou, box_features, shapes)[..., 0],
                priors,
            )

    def loss(self, outputs: Outputs, truths: list[Truth]) -> dict[str, Tensor]:
        each = (self._goals(outputs, picture, truth) for picture, truth in enumerate(truths))
        goals = _Goals(*map(torch.stack, zip(*each, strict=True)))
        positive = goals.objectness.amax(-1) > 0
        if self.anchored:
            objectness = sigmoid_focal_loss(outputs.objectness, goals.objectness)
        else:
            objectness = cross_entropy(outputs.objectness, goals.objectness, reduction="none")
        likely = positive | (goals.judged & (outputs.objectness.amax(-1).sigmoid() > SOFT_IOU_OBJECTNESS))
        return _terms(outputs, goals, objectness, positive, likely)

    @torch.no_grad()
    def _goals(self, outputs: Outputs, picture: int, truth: Truth) -> _Goals:
        logits, boxes, priors = outputs.objectness[picture], outputs.boxes[picture], outputs.priors
        objectness, ignored = torch.zeros_like(logits), centred_in(priors, truth.ignored).any(0)
        if not len(truth.boxes):
            return _Goals(objectness, ~ignored, boxes, torch.zeros_like(boxes[:, 0]))
        overlaps = box_iou(truth.boxes, boxes)
        owner, strength, unsure = (
            by_anchor_overlap(priors, truth) if self.anchored else by_quality(priors, truth, overlaps, logits.sigmoid())
        )
        objectness.scatter_(1, truth.labels[owner, None], strength[:, None])
        return _Goals(objectness, (strength > 0) | ~(ignored | unsure), truth.boxes[owner], overlaps.amax(0))

    def predictions(self, outputs: Outputs) -> dict[str, Tensor]:
        return {
            "objectness": outputs.objectness.sigmoid(),
            "boxes": outputs.boxes,
            "soft_iou": outputs.soft_iou.sigmoid(),
        }


def imitation_loss(outputs: Outputs, taught: Outputs) -> dict[str, Tensor]:
    """The named terms that draw each position's answers to a teacher's, as far as the teacher sees an object there."""
    wanted = taught.objectness.sigmoid()
    likely = wanted.amax(-1) > SOFT_IOU_OBJECTNESS
    goals = _Goals(wanted, torch.ones_like(likely), taught.boxes, taught.soft_iou.sigmoid())
    return _terms(outputs, goals, cross_entropy(outputs.objectness, wanted, reduction="none"), likely, likely)


def _terms(outputs: Outputs, goals: _Goals, objectness: Tensor, boxed: Tensor, rated: Tensor) -> dict[str, Tensor]:
    """`objectness` is each prior's loss. The masks pick the priors whose box, and whose Soft-IoU, is learnt."""
    strength = goals.objectness.amax(-1)
    total = strength.sum().clamp(min=1)
    boxes = generalized_box_iou_loss(outputs.boxes[boxed], goals.boxes[boxed])
    soft_iou = cross_entropy(outputs.soft_iou[rated], goals.iou[rated], reduction="sum")
    return {
        "objectness": objectness[goals.judged].sum() / total,
        "box": BOX_WEIGHT * (boxes * strength[boxed]).sum() / total,
        "soft_iou": soft_iou / rated.sum().clamp(min=1),
    }
