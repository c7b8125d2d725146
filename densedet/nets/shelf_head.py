"""Beside the products: where the shelves' edges run, which space is empty, and which way is up."""

import math

from torch import Tensor, nn

from densedet.nets.architecture import SHELF_STRIDE, ShelfSettings
from densedet.nets.layers import conv_block

STRIDE = SHELF_STRIDE
EDGE, EMPTY, TURNS = 0, 1, slice(2, 6)
CHANNELS = 6


class ShelfHead(nn.Module):
    def __init__(self, settings: ShelfSettings, channels: int) -> None:
        super().__init__()
        self.tower = nn.Sequential(
            conv_block(channels, settings.channels), conv_block(settings.channels, settings.channels)
        )
        self.maps = nn.Conv2d(settings.channels, CHANNELS, 1)
        nn.init.normal_(self.maps.weight, std=0.01)
        assert self.maps.bias is not None
        nn.init.constant_(self.maps.bias, math.log(0.05))

    def forward(self, level: Tensor) -> Tensor:
        """From the pyramid's level of stride 8 to logits, pictures x `CHANNELS` x height / 8 x width / 8."""
        logits: Tensor = self.maps(self.tower(level))
        return logits.float()
