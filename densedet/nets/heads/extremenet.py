"""ExtremeNet: a box is four extreme points with a centre between them (Zhou et al., 2019)."""

from typing import ClassVar, Literal, Self

import torch
from torch import Tensor, nn

from densedet.boxes import Floats
from densedet.errors import InputError
from densedet.nets.heads.base import BaseHeadSettings, Truth
from densedet.nets.heads.centre_grouping import group_as_published, group_densely
from densedet.nets.heads.keypoints import HEAT_PRIOR, KeypointHead, Maps, read_out
from densedet.nets.layers import conv_block, linear_branch

KINDS = 5
"""Left, top, right, bottom and centre."""


class ExtremeNetSettings(BaseHeadSettings):
    DECODING: ClassVar = frozenset({"grouping"})

    name: Literal["extremenet"] = "extremenet"
    points: Literal["polygons", "edge-midpoints"] | None = None
    """Where its extreme points come from. Training chooses polygons if the set has any, and records its choice."""
    grouping: Literal["dense", "published"] = "dense"
    """On a grid of like products, the published grouping finds far more ghosts than it can suppress."""

    def build(self, channels: int, strides: tuple[int, ...], classes: int) -> "ExtremeNetHead":
        return ExtremeNetHead(self, channels, strides, classes)

    def for_labels(self, *, polygons: bool) -> Self:
        if self.points == "polygons" and not polygons:
            raise InputError("The training set has no polygons. Pack COCO labels that have, or leave out `points`.")
        return self.model_copy(update={"points": self.points or ("polygons" if polygons else "edge-midpoints")})


class ExtremeNetHead(KeypointHead):
    def __init__(self, settings: ExtremeNetSettings, channels: int, strides: tuple[int, ...], classes: int) -> None:
        super().__init__(strides, lambda: _Extremes(channels, classes))
        self.dense, self.midpoints = settings.grouping == "dense", settings.points != "polygons"

    def keypoints(self, truth: Truth) -> Tensor:
        left, top, right, bottom = truth.boxes.T
        shares = torch.full_like(truth.extremes, 0.5) if self.midpoints else truth.extremes
        x = [left, left.lerp(right, shares[:, 1]), right, left.lerp(right, shares[:, 3]), (left + right) / 2]
        y = [top.lerp(bottom, shares[:, 0]), top, top.lerp(bottom, shares[:, 2]), bottom, (top + bottom) / 2]
        return torch.stack([torch.stack(x), torch.stack(y)], -1)

    def group(self, heat: Floats, extras: Floats) -> tuple[Floats, Floats]:
        return group_densely(heat, extras, midpoints=self.midpoints) if self.dense else group_as_published(heat, extras)


class _Extremes(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.shared = conv_block(channels, channels)
        self.kinds = nn.ModuleList(conv_block(channels, channels // 2) for _ in range(KINDS))
        self.heat = nn.ModuleList(linear_branch(channels // 2, classes, HEAT_PRIOR) for _ in range(KINDS))
        self.extras = nn.ModuleList(linear_branch(channels // 2, 2, 0.5) for _ in range(KINDS))

    def forward(self, level: Tensor) -> Maps:
        shared = self.shared(level)
        return read_out([kind(shared) for kind in self.kinds], self.heat, self.extras)
