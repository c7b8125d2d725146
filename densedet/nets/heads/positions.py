"""What the heads that predict a whole box from each position share."""

import torch
from torch import Tensor, nn

from densedet.boxes import Candidates, Size
from densedet.nets.layers import conv_block


def tower(channels: int, depth: int, levels: int) -> nn.Sequential:
    """Levels share it, and batch statistics would differ between levels."""
    return nn.Sequential(*(conv_block(channels, channels, norm=levels == 1) for _ in range(depth)))


def by_prior(branch: nn.Module, levels: list[Tensor], shapes: int) -> Tensor:
    """Pictures x priors x values."""
    each = [branch(level.permute(0, 2, 3, 1)).unflatten(3, (shapes, -1)).flatten(1, 3) for level in levels]
    return torch.cat(each, 1)


def likely_boxes(
    objectness: Tensor, boxes: Tensor, soft_iou: Tensor | None, frame: Size, min_objectness: float
) -> list[Candidates]:
    """From a batch's logits. They are filtered where they lie, and only the likely ones leave the device."""
    likelihood = objectness.detach().sigmoid()
    pictures, priors, labels = (likelihood > min_objectness).nonzero(as_tuple=True)
    quality = [] if soft_iou is None else [soft_iou[pictures, priors].sigmoid()]
    columns = [boxes[pictures, priors], likelihood[pictures, priors, labels], labels, pictures, *quality]
    table = torch.column_stack(columns).detach().cpu().double().numpy()
    each = (table[table[:, 6] == picture] for picture in range(len(boxes)))
    return [
        Candidates(rows[:, :4].copy(), rows[:, 4], rows[:, 7] if quality else None, rows[:, 5].astype(int), frame=frame)
        for rows in each
    ]
