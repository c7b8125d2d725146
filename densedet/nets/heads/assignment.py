"""Which positions learn which label."""

from typing import NamedTuple

import torch
from torch import Tensor

from densedet.nets.heads.base import Truth
from densedet.nets.heads.box_losses import box_iou
from densedet.nets.heads.priors import centred_in, corners

POSITIONS_PER_OBJECT = 10


class Assignment(NamedTuple):
    """For each prior of one picture."""

    owner: Tensor
    """The index of its label, where `strength` is above 0."""
    strength: Tensor
    """Its objectness target, and the weight of its box loss."""
    ignored: Tensor


def by_anchor_overlap(priors: Tensor, truth: Truth) -> Assignment:
    """RetinaNet's rule: positive from IoU 0.5, negative under 0.4, and each label keeps its best anchor."""
    overlaps = box_iou(truth.boxes, corners(priors)) * centred_in(priors, truth.boxes)
    best, owner = overlaps.max(0)
    label_best, anchors = overlaps.max(1)
    reachable = (label_best > 0).nonzero()[:, 0]
    owner[anchors[reachable]], best[anchors[reachable]] = reachable, 1
    return Assignment(owner, (best >= 0.5).float(), (best >= 0.4) & (best < 0.5))


def by_quality(priors: Tensor, truth: Truth, overlaps: Tensor, objectness: Tensor) -> Assignment:
    """Each label takes the positions inside it that already predict it best (after TOOD, Feng et al., 2021).

    `overlaps` is labels x priors, for the predicted boxes; `objectness` is priors x classes.
    """
    quality = (objectness[:, truth.labels].T.sqrt() * overlaps**6 + 1e-12) * centred_in(priors, truth.boxes)
    cutoff = quality.topk(min(POSITIONS_PER_OBJECT, len(priors)), dim=1).values[:, -1:]
    chosen = (quality >= cutoff) & (quality > 0)
    owner = (overlaps * chosen).max(0).indices
    quality = quality * chosen * (owner == torch.arange(len(truth.boxes), device=owner.device)[:, None])
    strength = (quality / quality.amax(1, keepdim=True).clamp(min=1e-12)).amax(0)
    return Assignment(owner, strength, torch.zeros_like(owner, dtype=torch.bool))
