"""Beside the products: where the shelves' edges run, which space is empty or hidden, and which way is up."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from densedet.nets.architecture import EDGE, EMPTY, HIDDEN, SHELF_MAPS, TURNS, ShelfSettings
from densedet.nets.layers import conv_block, linear_branch

MAP_WEIGHT, HIDDEN_WEIGHT, TURNS_WEIGHT = 5.0, 2.0, 0.5


class ShelfHead(nn.Module):
    def __init__(self, settings: ShelfSettings, channels: int) -> None:
        super().__init__()
        self.tower = nn.Sequential(
            conv_block(channels, settings.channels), conv_block(settings.channels, settings.channels)
        )
        self.context = nn.ModuleList(
            conv_block(settings.channels, settings.channels, dilation=step) for step in settings.dilations
        )
        self.maps = linear_branch(settings.channels, SHELF_MAPS, math.log(0.05))
        self.hidden = linear_branch(settings.channels, 1, math.log(0.02)) if settings.hidden else None

    def forward(self, level: Tensor) -> Tensor:
        """From the pyramid's level of stride 8 to logits, pictures x maps x height / 8 x width / 8."""
        features = self.tower(level)
        for layer in self.context:
            features = features + layer(features)
        features = features.permute(0, 2, 3, 1)
        logits: Tensor = (
            torch.cat([self.maps(features), self.hidden(features)], 3) if self.hidden else self.maps(features)
        )
        return logits.float().permute(0, 3, 1, 2)

    def loss(self, logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """`targets` is pictures x 8 x cells x cells: edge, empty, hidden and the number of turns, then their weights.

        The losses are plain cross-entropies, so that the maps are probabilities.
        """
        edge, empty, hidden, turns, *weights = targets.unbind(1)
        return {
            "edge": MAP_WEIGHT * binary_cross_entropy_with_logits(logits[:, EDGE], edge, weights[0]),
            "empty": MAP_WEIGHT * binary_cross_entropy_with_logits(logits[:, EMPTY], empty, weights[1]),
            "hidden": HIDDEN_WEIGHT * binary_cross_entropy_with_logits(logits[:, HIDDEN], hidden, weights[2]),
            "turns": TURNS_WEIGHT
            * (cross_entropy(logits[:, TURNS], turns.long(), reduction="none") * weights[3]).mean(),
        }


def shelf_imitation_loss(logits: Tensor, taught: Tensor) -> Tensor:
    """Draws the maps of edges, empty and hidden space to a teacher's, also where nobody labelled them."""
    weights = {EDGE: MAP_WEIGHT, EMPTY: MAP_WEIGHT, HIDDEN: HIDDEN_WEIGHT}
    terms = [weights[n] * binary_cross_entropy_with_logits(logits[:, n], taught[:, n].sigmoid()) for n in weights]
    return torch.stack(terms).sum()
