"""FSAF: an anchor-free branch on every level, where each object trains the level that suits it (Zhu et al., 2019)."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from densedet.nets.architecture import FsafSettings
from densedet.nets.heads.assignment import by_anchor_overlap
from densedet.nets.heads.base import Head, Truth
from densedet.nets.heads.box_losses import box_area, generalized_box_iou_loss, sigmoid_focal_loss
from densedet.nets.heads.positions import by_prior, tower
from densedet.nets.heads.priors import ANCHORS, POINT, Priors, apply_offsets, centred_in
from densedet.nets.layers import linear_branch

EFFECTIVE, IGNORED = 0.2, 0.5
"""The central shares of a box's sides that are positive, and that are at least not negative."""
FREE_WEIGHT = 0.5
"""Of the anchor-free losses, beside the anchor branch's."""
_SIDE_IN_STRIDES = 224 / 32
"""The by-size rule sends objects from 224 px up to stride 32, and so on by halves."""
_PRIOR = math.log(0.01)


class Branch(NamedTuple):
    objectness: Tensor
    """Logits: pictures x priors x classes."""
    boxes: Tensor
    priors: Tensor


class Goals(NamedTuple):
    """For each prior."""

    positive: Tensor
    judged: Tensor
    labels: Tensor
    boxes: Tensor


class FsafHead(Head[list[Branch]]):
    """Its outputs are the anchor-free branch's, then the anchor branch's if there is one."""

    def __init__(self, settings: FsafSettings, channels: int, strides: tuple[int, ...], classes: int) -> None:
        super().__init__()
        self.online, self.strides = settings.selection == "online", strides
        self.shapes = [POINT, ANCHORS] if settings.anchors else [POINT]
        self.object_tower, self.box_tower = (tower(channels, settings.depth, len(strides)) for _ in range(2))
        self.priors = nn.ModuleList(Priors(strides, shapes) for shapes in self.shapes)
        self.objectness = nn.ModuleList(linear_branch(channels, len(s) * classes, _PRIOR) for s in self.shapes)
        self.offsets = nn.ModuleList(linear_branch(channels, len(s) * 4) for s in self.shapes)

    def forward(self, levels: list[Tensor]) -> list[Branch]:
        object_features = [self.object_tower(level).float() for level in levels]
        box_features = [self.box_tower(level).float() for level in levels]
        branches = []
        with torch.autocast(levels[0].device.type, enabled=False):
            for branch, shapes in enumerate(map(len, self.shapes)):
                priors = self.priors[branch](levels)
                boxes = apply_offsets(priors, by_prior(self.offsets[branch], box_features, shapes))
                branches.append(Branch(by_prior(self.objectness[branch], object_features, shapes), boxes, priors))
        return branches

    def loss(self, outputs: list[Branch], truths: list[Truth]) -> dict[str, Tensor]:
        free, *anchored = outputs
        goals = _stacked([self.goals(free, picture, truth) for picture, truth in enumerate(truths)])
        weight, chosen = FREE_WEIGHT if anchored else 1, goals.positive
        terms = {
            "objectness": weight * _focal_loss(free, goals),
            "box": weight * iou_loss(free.boxes[chosen], goals.boxes[chosen]).sum() / chosen.sum().clamp(min=1),
        }
        for branch in anchored:
            goals = _stacked([_anchor_goals(branch.priors, truth) for truth in truths])
            boxes = generalized_box_iou_loss(branch.boxes[goals.positive], goals.boxes[goals.positive], "sum")
            terms["anchor_objectness"] = _focal_loss(branch, goals)
            terms["anchor_box"] = boxes / goals.positive.sum().clamp(min=1)
        return terms

    @torch.no_grad()
    def goals(self, free: Branch, picture: int, truth: Truth) -> Goals:
        """An object's ignore region covers its own level and the two next to it. A smaller object wins an overlap."""
        priors = free.priors
        if not len(truth.boxes):
            return _background(priors, truth)
        strides = priors[:, 2] / POINT[0][0]
        effective = _effective_regions(priors, strides, truth.boxes)
        if self.online:
            chosen = self._least_loss(free.objectness[picture], free.boxes[picture], strides, effective, truth)
        else:
            chosen = self._by_size(truth.boxes)
        steps = (strides / chosen[:, None]).log2().abs()
        effective &= steps < 0.5
        unsure = (centred_in(priors, _shrunk(truth.boxes, IGNORED)) & (steps < 1.5)).any(0)
        positive, owner = effective.any(0), box_area(truth.boxes)[:, None].where(effective, torch.inf).argmin(0)
        judged = positive | ~(unsure | centred_in(priors, truth.ignored).any(0))
        return Goals(positive, judged, truth.labels[owner], truth.boxes[owner])

    def _least_loss(self, logits: Tensor, boxes: Tensor, strides: Tensor, effective: Tensor, truth: Truth) -> Tensor:
        """For each object, the stride at which the mean loss over its effective region is least."""
        objects, places = effective.nonzero(as_tuple=True)
        wanted = torch.zeros_like(logits[places]).scatter_(1, truth.labels[objects, None], 1)
        losses = sigmoid_focal_loss(logits[places], wanted).sum(1) + iou_loss(boxes[places], truth.boxes[objects])
        choices = strides.new_tensor(self.strides)
        on_level = (strides[places, None] == choices).float()
        sums, counts = (
            strides.new_zeros(len(effective), len(choices)).index_add_(0, objects, values)
            for values in (on_level * losses[:, None], on_level)
        )
        return choices[(sums / counts).nan_to_num(torch.inf).argmin(1)]

    def _by_size(self, boxes: Tensor) -> Tensor:
        choices = boxes.new_tensor(sorted(self.strides))
        fitting = torch.searchsorted(choices, box_area(boxes).sqrt() / _SIDE_IN_STRIDES, right=True) - 1
        return choices[fitting.clamp(min=0)]

    def predictions(self, outputs: list[Branch]) -> dict[str, Tensor]:
        objectness, boxes = (torch.cat([branch[part] for branch in outputs], 1) for part in range(2))
        return {"objectness": objectness.sigmoid(), "boxes": boxes}


def iou_loss(boxes: Tensor, wanted: Tensor) -> Tensor:
    """Minus the logarithm of each pair's IoU."""
    shared = (boxes[:, 2:].minimum(wanted[:, 2:]) - boxes[:, :2].maximum(wanted[:, :2])).clamp(min=0).prod(1)
    union: Tensor = box_area(boxes) + box_area(wanted) - shared
    return ((union + 1) / (shared + 1)).log()


def _effective_regions(priors: Tensor, strides: Tensor, boxes: Tensor) -> Tensor:
    """Objects x priors, on every level. A region smaller than a cell still has the cell at its centre."""
    across, down = (((boxes[:, axis] + boxes[:, axis + 2]) / 2)[:, None] - priors[:, axis] for axis in range(2))
    central = (across >= -strides / 2) & (across < strides / 2) & (down >= -strides / 2) & (down < strides / 2)
    return central | centred_in(priors, _shrunk(boxes, EFFECTIVE))


def _shrunk(boxes: Tensor, share: float) -> Tensor:
    return boxes.lerp(boxes.roll(2, 1), (1 - share) / 2)


@torch.no_grad()
def _anchor_goals(priors: Tensor, truth: Truth) -> Goals:
    nothing = _background(priors, truth)
    if not len(truth.boxes):
        return nothing
    owner, strength, unsure = by_anchor_overlap(priors, truth)
    return Goals(strength > 0, (strength > 0) | (nothing.judged & ~unsure), truth.labels[owner], truth.boxes[owner])


def _background(priors: Tensor, truth: Truth) -> Goals:
    judged = ~centred_in(priors, truth.ignored).any(0)
    return Goals(torch.zeros_like(judged), judged, torch.zeros_like(judged, dtype=torch.long), priors)


def _stacked(goals: list[Goals]) -> Goals:
    return Goals(*map(torch.stack, zip(*goals, strict=True)))


def _focal_loss(branch: Branch, goals: Goals) -> Tensor:
    wanted = torch.zeros_like(branch.objectness).scatter_(2, goals.labels[..., None], goals.positive[..., None].float())
    losses: Tensor = sigmoid_focal_loss(branch.objectness, wanted)
    return losses[goals.judged].sum() / goals.positive.sum().clamp(min=1)
