"""Naming the objects that a head finds: a linear classifier on the backbone's early features within each box.

The deeper features of a detector of one class have learnt to ignore what tells products apart. The early ones still
hold colour and print, and a few examples of each class are enough to fit them.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from densedet.nets.architecture import ClassifierSettings


class Classifier(nn.Module):
    weights: Tensor
    """(bands x channels + 1) x classes x means, with the biases last. They are fitted once the network is trained."""

    def __init__(self, settings: ClassifierSettings, channels: int, classes: int) -> None:
        super().__init__()
        self.bands = settings.bands
        self.register_buffer("weights", torch.zeros(settings.bands * channels + 1, classes, settings.means))

    def forward(self, stages: list[Tensor]) -> dict[str, Tensor]:
        """From the backbone's stages of strides 4 and 8, all that `decoding.classifying` needs, pictures first."""
        fine, coarse = stages
        features = torch.cat([functional.avg_pool2d(fine, 2).permute(0, 2, 3, 1), coarse.permute(0, 2, 3, 1)], 3)
        return {"features": features, "classifier": self.weights.expand(features.shape[0], -1, -1, -1)}
