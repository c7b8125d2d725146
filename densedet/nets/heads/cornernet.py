"""CornerNet: a box is a top-left and a bottom-right corner with like embeddings (Law and Deng, 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from densedet.nets.architecture import CornerNetSettings
from densedet.nets.heads.base import Truth
from densedet.nets.heads.keypoints import HEAT_PRIOR, KeypointHead, Maps, read_out
from densedet.nets.layers import conv_block, linear_branch

EMBEDDING_WEIGHT = 0.1


class CornerNetHead(KeypointHead):
    def __init__(self, settings: CornerNetSettings, channels: int, strides: tuple[int, ...], classes: int) -> None:
        reach = max(settings.reach // min(strides), 1) if settings.pooling == "near" else None
        super().__init__(strides, lambda: _Corners(channels, classes, reach))

    def keypoints(self, truth: Truth) -> Tensor:
        return torch.stack([truth.boxes[:, :2], truth.boxes[:, 2:]])

    def grouping_loss(self, extras: list[Tensor]) -> dict[str, Tensor]:
        """Pull an object's two embeddings together, and push different objects' at least 1 apart."""
        pulls, pushes = [], []
        for picture in extras:
            embeddings, count = picture[..., 2], picture.shape[1]
            means = embeddings.mean(0)
            pulls.append(((embeddings - means) ** 2).sum() / max(count, 1))
            pushes.append(((1 - (means - means[:, None]).abs()).relu().sum() - count) / max(count * (count - 1), 1))
        return {
            "pull": EMBEDDING_WEIGHT * torch.stack(pulls).mean(),
            "push": EMBEDDING_WEIGHT * torch.stack(pushes).mean(),
        }


def corner_pool(features: Tensor, axis: int, *, forwards: bool, reach: int | None = None) -> Tensor:
    """Each cell's maximum over itself and the cells after it, or before it: `reach` of them, or all."""
    if reach is None:
        return features.flip(axis).cummax(axis).values.flip(axis) if forwards else features.cummax(axis).values
    margin = (0, reach) if forwards else (reach, 0)
    kernel, padding = ((reach + 1, 1), [0, 0, *margin]) if axis == 2 else ((1, reach + 1), [*margin])
    return functional.max_pool2d(functional.pad(features, padding, value=-torch.inf), kernel, 1)


class _Pooling(nn.Module):
    """A residual block that brings an object's edges to its corner."""

    def __init__(self, channels: int, reach: int | None, *, forwards: bool) -> None:
        super().__init__()
        self.reach, self.forwards = reach, forwards
        self.vertical, self.horizontal = (conv_block(channels, channels // 2) for _ in range(2))
        self.pooled, self.shortcut = (
            conv_block(channels // 2, channels)[:2],
            conv_block(channels, channels, kernel=1)[:2],
        )
        self.out = conv_block(channels, channels)

    def forward(self, level: Tensor) -> Tensor:
        down, across = (
            corner_pool(edges(level), axis, forwards=self.forwards, reach=self.reach)
            for axis, edges in ((2, self.vertical), (3, self.horizontal))
        )
        features: Tensor = self.out((self.pooled(down + across) + self.shortcut(level)).relu())
        return features


class _Corners(nn.Module):
    def __init__(self, channels: int, classes: int, reach: int | None) -> None:
        super().__init__()
        self.poolings = nn.ModuleList(_Pooling(channels, reach, forwards=first) for first in (True, False))
        self.heat = nn.ModuleList(linear_branch(channels, classes, HEAT_PRIOR) for _ in range(2))
        self.extras = nn.ModuleList(linear_branch(channels, 3, 0.5) for _ in range(2))

    def forward(self, level: Tensor) -> Maps:
        return read_out([pooling(level) for pooling in self.poolings], self.heat, self.extras)
