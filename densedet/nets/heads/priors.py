"""The reference boxes that a head's positions predict from."""

import torch
from torch import Tensor, nn

POINT = [(4.0, 4.0)]
ANCHORS = [
    (4 * 2 ** (step / 3) / ratio**0.5, 4 * 2 ** (step / 3) * ratio**0.5) for step in range(3) for ratio in (0.5, 1, 2)
]
"""RetinaNet's nine."""


class Priors(nn.Module):
    """Rows of `centre x, centre y, width, height`, by level, row, column and shape. Shapes are in strides."""

    shapes: Tensor

    def __init__(self, strides: tuple[int, ...], shapes: list[tuple[float, float]]) -> None:
        super().__init__()
        self.strides = strides
        self.register_buffer("shapes", torch.tensor(shapes), persistent=False)

    def forward(self, levels: list[Tensor]) -> Tensor:
        priors = []
        for level, stride in zip(levels, self.strides, strict=True):
            rows, columns = (torch.arange(count, device=level.device) + 0.5 for count in level.shape[-2:])
            centres = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).reshape(-1, 1, 2)
            priors.append(torch.cat(torch.broadcast_tensors(centres, self.shapes), -1).reshape(-1, 4) * stride)
        return torch.cat(priors)


def corners(priors: Tensor) -> Tensor:
    return torch.cat([priors[..., :2] - priors[..., 2:] / 2, priors[..., :2] + priors[..., 2:] / 2], -1)


def apply_offsets(priors: Tensor, offsets: Tensor) -> Tensor:
    """Each side's distance from the prior's centre is the prior's own, times exp(offset)."""
    reach = priors[..., 2:].tile(2) / 2 * offsets.clamp(max=5).exp()
    return torch.cat([priors[..., :2] - reach[..., :2], priors[..., :2] + reach[..., 2:]], -1)


def centred_in(priors: Tensor, boxes: Tensor) -> Tensor:
    """Boxes x priors: whether the prior's centre lies in the box."""
    x, y = priors[:, 0], priors[:, 1]
    return (x > boxes[:, 0:1]) & (y > boxes[:, 1:2]) & (x < boxes[:, 2:3]) & (y < boxes[:, 3:4])
