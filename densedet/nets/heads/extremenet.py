"""ExtremeNet: a box is four extreme points with a centre between them (Zhou et al., 2019)."""

import torch
from torch import Tensor, nn

from densedet.nets.architecture import ExtremeNetSettings
from densedet.nets.heads.base import Truth
from densedet.nets.heads.keypoints import HEAT_PRIOR, KeypointHead, Maps, read_out
from densedet.nets.layers import conv_block, linear_branch

KINDS = 5
"""Left, top, right, bottom and centre."""


class ExtremeNetHead(KeypointHead):
    def __init__(self, settings: ExtremeNetSettings, channels: int, strides: tuple[int, ...], classes: int) -> None:
        super().__init__(strides, lambda: _Extremes(channels, classes))
        self.midpoints = settings.points != "polygons"

    def keypoints(self, truth: Truth) -> Tensor:
        left, top, right, bottom = truth.boxes.T
        shares = torch.full_like(truth.extremes, 0.5) if self.midpoints else truth.extremes
        x = [left, left.lerp(right, shares[:, 1]), right, left.lerp(right, shares[:, 3]), (left + right) / 2]
        y = [top.lerp(bottom, shares[:, 0]), top, top.lerp(bottom, shares[:, 2]), bottom, (top + bottom) / 2]
        return torch.stack([torch.stack(x), torch.stack(y)], -1)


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
