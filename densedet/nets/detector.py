"""The network: a pyramid and a head."""

from typing import Annotated, Any, NamedTuple

import torch
from pydantic import Discriminator, Tag
from torch import Tensor, nn

from densedet.nets.heads import Head, HeadSettings
from densedet.nets.heads.soft_iou import SoftIouSettings
from densedet.nets.hourglass import HourglassSettings
from densedet.nets.pyramid import PyramidSettings
from densedet.nets.shelf_head import STRIDE, ShelfHead, ShelfSettings
from densedet.settings import Settings


def _kind(trunk: Any) -> str:
    backbone = trunk.get("backbone") if isinstance(trunk, dict) else getattr(trunk, "backbone", None)
    return "hourglass" if backbone == "hourglass" else "timm"


class Architecture(Settings):
    pyramid: Annotated[
        Annotated[PyramidSettings, Tag("timm")] | Annotated[HourglassSettings, Tag("hourglass")], Discriminator(_kind)
    ] = PyramidSettings()
    head: HeadSettings = SoftIouSettings()
    shelf: ShelfSettings | None = None
    """A second head, for audits."""


class Outputs(NamedTuple):
    objects: Any
    """What the head's `loss` and `decode` take."""
    shelf: Tensor | None
    """The shelf head's logits, if there is one."""


class Detector(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, architecture: Architecture, classes: int, *, pretrained: bool = False) -> None:
        super().__init__()
        levels = architecture.pyramid
        self.pyramid = levels.build(pretrained=pretrained)
        self.head: Head[Any] = architecture.head.build(levels.channels, levels.strides, classes)
        self.shelf = architecture.shelf and ShelfHead(architecture.shelf, levels.channels)
        self._strides = levels.strides
        # Buffers, so that a model file holds its own preprocessing.
        for name, colour in zip(("mean", "deviation"), self.pyramid.colours(), strict=True):
            self.register_buffer(name, 255 * torch.tensor(colour))
        self.to(memory_format=torch.channels_last)

    def forward(self, pictures: Tensor) -> Outputs:
        """For `uint8` RGB pictures, batch x height x width x 3."""
        mean, deviation = (colour.repeat(pictures.shape[2]) for colour in (self.mean, self.deviation))
        lines = (pictures.flatten(2) - mean) / deviation  # whole lines at once: threes are slow
        levels = self.pyramid(lines.view(pictures.shape).permute(0, 3, 1, 2))
        return Outputs(self.head(levels), self.shelf(levels[self._strides.index(STRIDE)]) if self.shelf else None)
