"""The network: a pyramid and a head."""

from typing import Annotated, Any

import torch
from pydantic import Discriminator, Tag
from torch import Tensor, nn

from densedet.models.heads import Head, HeadSettings
from densedet.models.heads.soft_iou import SoftIouSettings
from densedet.models.hourglass import HourglassSettings
from densedet.models.pyramid import PyramidSettings
from densedet.settings import Settings


def _kind(trunk: Any) -> str:
    backbone = trunk.get("backbone") if isinstance(trunk, dict) else getattr(trunk, "backbone", None)
    return "hourglass" if backbone == "hourglass" else "timm"


class Architecture(Settings):
    pyramid: Annotated[
        Annotated[PyramidSettings, Tag("timm")] | Annotated[HourglassSettings, Tag("hourglass")], Discriminator(_kind)
    ] = PyramidSettings()
    head: HeadSettings = SoftIouSettings()


class Detector(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, architecture: Architecture, classes: int, *, pretrained: bool = False) -> None:
        super().__init__()
        levels = architecture.pyramid
        self.pyramid = levels.build(pretrained=pretrained)
        self.head: Head[Any] = architecture.head.build(levels.channels, levels.strides, classes)
        # Buffers, so that a model file holds its own preprocessing.
        for name, colour in zip(("mean", "deviation"), self.pyramid.colours(), strict=True):
            self.register_buffer(name, 255 * torch.tensor(colour))
        self.to(memory_format=torch.channels_last)

    def forward(self, pictures: Tensor) -> Any:
        """The head's outputs for `uint8` RGB pictures, batch x height x width x 3."""
        mean, deviation = (colour.repeat(pictures.shape[2]) for colour in (self.mean, self.deviation))
        lines = (pictures.flatten(2) - mean) / deviation  # whole lines at once: threes are slow
        return self.head(self.pyramid(lines.view(pictures.shape).permute(0, 3, 1, 2)))
