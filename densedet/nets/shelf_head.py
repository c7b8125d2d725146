"""Beside the products: where the shelves' edges run, which space is empty, and which way is up."""

import math

from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from densedet.nets.architecture import EDGE, EMPTY, SHELF_MAPS, TURNS, ShelfSettings
from densedet.nets.layers import conv_block

MAP_WEIGHT, TURNS_WEIGHT = 5.0, 0.5


class ShelfHead(nn.Module):
    def __init__(self, settings: ShelfSettings, channels: int) -> None:
        super().__init__()
        self.tower = nn.Sequential(
            conv_block(channels, settings.channels), conv_block(settings.channels, settings.channels)
        )
        self.maps = nn.Linear(settings.channels, SHELF_MAPS)
        nn.init.normal_(self.maps.weight, std=0.01)
        nn.init.constant_(self.maps.bias, math.log(0.05))

    def forward(self, level: Tensor) -> Tensor:
        """From the pyramid's level of stride 8 to logits, pictures x maps x height / 8 x width / 8."""
        logits: Tensor = self.maps(self.tower(level).permute(0, 2, 3, 1))
        return logits.float().permute(0, 3, 1, 2)

    def loss(self, logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """`targets` is pictures x 6 x cells x cells: edge, empty and the number of turns, then the weight of each.

        The losses are plain cross-entropies, so that the maps are probabilities.
        """
        edge, empty, turns, *weights = targets.unbind(1)
        return {
            "edge": MAP_WEIGHT * binary_cross_entropy_with_logits(logits[:, EDGE], edge, weights[0]),
            "empty": MAP_WEIGHT * binary_cross_entropy_with_logits(logits[:, EMPTY], empty, weights[1]),
            "turns": TURNS_WEIGHT
            * (cross_entropy(logits[:, TURNS], turns.long(), reduction="none") * weights[2]).mean(),
        }
