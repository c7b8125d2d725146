"""A foundation model's features, brought to the strides of a pyramid so that they can be added to its levels."""

import functools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from densedet.nets import dinov2
from densedet.nets.architecture import FoundationSettings
from densedet.nets.layers import conv_block, doubled

STRIDES = (8, 16)
"""The levels that it adds to. The picture is reduced so that a patch stands for 16 of its pixels."""
_OVERLAP = 2
"""The fewest patches that two neighbouring windows share."""
_WINDOWS_AT_ONCE = {"cpu": 16, "cuda": 128}


class Foundation(nn.Module):
    def __init__(self, settings: FoundationSettings, channels: int) -> None:
        super().__init__()
        width = settings.channels
        self.mix = nn.Sequential(
            conv_block(len(dinov2.BLOCKS) * dinov2.WIDTH, width, kernel=1), conv_block(width, width)
        )
        self.to_level = nn.ModuleList(nn.Conv2d(width, channels, 1, bias=False) for _ in STRIDES)
        for weight in self.to_level.parameters():  # so that a trained pyramid begins as it was
            nn.init.zeros_(weight)

    def forward(self, images: Tensor, levels: list[Tensor]) -> list[Tensor]:
        """`levels`, which are at `STRIDES`, with the features of `images` added."""
        mixed = self.mix(_features(images, levels[1].shape[2:], levels[1].dtype))
        fine, coarse = (projection(mixed) for projection in self.to_level)
        return [levels[0] + doubled(fine, like=levels[0]), levels[1] + coarse]


def _features(images: Tensor, cells: torch.Size, dtype: torch.dtype) -> Tensor:
    """Batch x 1,152 x `cells`. In windows, the time grows with the area and not with its square."""
    (rows, columns), side, patch = cells, dinov2.WINDOW, dinov2.PATCH
    reduced = functional.interpolate(images.float(), (rows * patch, columns * patch), mode="bilinear")
    reduced = functional.pad(reduced, (0, max(side - columns, 0) * patch, 0, max(side - rows, 0) * patch))
    (tops, down), (lefts, across) = _windows(rows, images.device), _windows(columns, images.device)
    windows = torch.stack(
        [reduced[..., y * patch : (y + side) * patch, x * patch : (x + side) * patch] for y in tops for x in lefts], 1
    )
    batches = windows.flatten(0, 1).split(_WINDOWS_AT_ONCE[images.device.type])
    tokens = torch.cat([dinov2.patch_tokens(batch, dtype) for batch in batches])
    grid = tokens.reshape(len(images), len(tops), len(lefts), side, side, -1)
    sheet = grid.transpose(2, 3).flatten(3, 4).flatten(1, 2)
    return sheet[:, down][:, :, across].permute(0, 3, 1, 2)


@functools.cache  # a CUDA graph cannot copy them from the host
def _windows(cells: int, device: torch.device) -> tuple[list[int], Tensor]:
    """Along one axis: each window's first cell, and each cell's place among the windows' cells laid end to end.

    A cell is read from the window whose middle is nearest.
    """
    side = dinov2.WINDOW
    steps = max(math.ceil((cells - side) / (side - _OVERLAP)), 0)
    starts = [round(number * (cells - side) / max(steps, 1)) for number in range(steps + 1)]
    nearest = [min(range(steps + 1), key=lambda n: abs(starts[n] + (side - 1) / 2 - cell)) for cell in range(cells)]
    places = [number * side + cell - starts[number] for cell, number in enumerate(nearest)]
    return starts, torch.tensor(places, device=device)
