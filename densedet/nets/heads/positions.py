"""What the heads that predict a whole box from each position share."""

import torch
from torch import Tensor, nn

from densedet.nets.layers import conv_block


def tower(channels: int, depth: int, levels: int) -> nn.Sequential:
    """Levels share it, and batch statistics would differ between levels."""
    return nn.Sequential(*(conv_block(channels, channels, norm=levels == 1) for _ in range(depth)))


def by_prior(branch: nn.Module, levels: list[Tensor], shapes: int) -> Tensor:
    """Pictures x priors x values."""
    each = [branch(level.permute(0, 2, 3, 1)).unflatten(3, (shapes, -1)).flatten(1, 3) for level in levels]
    return torch.cat(each, 1)
