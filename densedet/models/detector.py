"""The network: a pyramid and a head."""

from typing import Any

import torch
from torch import Tensor, nn

from densedet.models.heads import Head, HeadSettings
from densedet.models.pyramid import Pyramid, PyramidSettings
from densedet.settings import Settings


class Architecture(Settings):
    pyramid: PyramidSettings = PyramidSettings()
    head: HeadSettings = HeadSettings()


PRESETS = {
    "compact": Architecture(),
    "paper": Architecture(
        pyramid=PyramidSettings(
            backbone="resnet50.a1_in1k", backbone_stride=32, top_stride=128, strides=(8, 16, 32, 64, 128), channels=256
        ),
        head=HeadSettings(anchors=True, depth=4),
    ),
}


class Detector(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, architecture: Architecture, classes: int, *, pretrained: bool = False) -> None:
        super().__init__()
        levels = architecture.pyramid
        self.pyramid = Pyramid(levels, pretrained=pretrained)
        self.head: Head[Any] = architecture.head.build(levels.channels, levels.strides, classes)
        # Buffers, so that a model file holds its own preprocessing.
        colours = self.pyramid.backbone.pretrained_cfg
        self.register_buffer("mean", 255 * torch.tensor(colours["mean"]))
        self.register_buffer("deviation", 255 * torch.tensor(colours["std"]))
        self.to(memory_format=torch.channels_last)

    def forward(self, pictures: Tensor) -> Any:
        """The head's outputs for `uint8` RGB pictures, batch x height x width x 3."""
        return self.head(self.pyramid(((pictures - self.mean) / self.deviation).permute(0, 3, 1, 2)))
