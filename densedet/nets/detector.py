"""The network: a pyramid and a head."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from densedet.nets.architecture import SHELF_STRIDE, Architecture, HourglassSettings, PyramidSettings
from densedet.nets.classifier import Classifier
from densedet.nets.heads import Head, build_head
from densedet.nets.hourglass import Hourglasses
from densedet.nets.pyramid import Pyramid
from densedet.nets.shelf_head import ShelfHead


class Outputs(NamedTuple):
    objects: Any
    """What the head's `loss` and `predictions` take."""
    shelf: Tensor | None
    """The shelf head's logits, if there is one."""
    early: list[Tensor]
    """The backbone's early stages, if there is a classifier to read them."""


class Detector(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, architecture: Architecture, classes: int, *, pretrained: bool = False) -> None:
        super().__init__()
        self.architecture, levels = architecture, architecture.pyramid
        self.pyramid = (
            Hourglasses(levels)
            if isinstance(levels, HourglassSettings)
            else Pyramid(levels, pretrained=pretrained, early_stages=architecture.classifier is not None)
        )
        self.classifier: Classifier | None = None
        if architecture.classifier and isinstance(self.pyramid, Pyramid):
            self.classifier = Classifier(architecture.classifier, self.pyramid.early_channels(), classes)
        classes = architecture.head_classes(classes)
        self.head: Head[Any] = build_head(architecture.head, levels.channels, levels.strides, classes)
        self.shelf = ShelfHead(architecture.shelf, levels.channels) if architecture.shelf else None
        self._strides = levels.strides
        # Buffers, so that a model file holds its own preprocessing.
        for name, colour in zip(("mean", "deviation"), self.pyramid.colours(), strict=True):
            self.register_buffer(name, 255 * torch.tensor(colour))
        self.to(memory_format=torch.channels_last)

    def fitting_weights(self, other: "Detector") -> dict[str, Tensor]:
        """Those of another network that have a place of the same name and shape here."""
        own = self.state_dict()
        return {name: new for name, new in other.state_dict().items() if name in own and own[name].shape == new.shape}

    def borrow(self, other: "Detector") -> None:
        self.load_state_dict(self.fitting_weights(other), strict=False)

    def early_part(self) -> "Detector":
        """A network that gives the same `features` in about half the time, and nothing else of use."""
        pyramid = self.architecture.pyramid
        assert isinstance(pyramid, PyramidSettings)
        cut = PyramidSettings(
            backbone=pyramid.backbone, blocks=pyramid.blocks[:2], backbone_stride=8, top_stride=8, channels=1
        )
        early = Detector(Architecture(pyramid=cut, classifier=self.architecture.classifier), 1)
        early.borrow(self)
        return early

    def forward(self, pictures: Tensor) -> Outputs:
        """For `uint8` RGB pictures, batch x height x width x 3."""
        levels, early = self.pyramid.with_early_stages(self.normalised(pictures))
        shelf = self.shelf(levels[self._strides.index(SHELF_STRIDE)]) if self.shelf else None
        return Outputs(self.head(levels), shelf, early)

    def normalised(self, pictures: Tensor) -> Tensor:
        """The pyramid's input, batch x 3 x height x width."""
        mean, deviation = (colour.repeat(pictures.shape[2]) for colour in (self.mean, self.deviation))
        lines = (pictures.flatten(2) - mean) / deviation  # whole lines at once: threes are slow
        return lines.view(pictures.shape).permute(0, 3, 1, 2)

    def predictions(self, pictures: Tensor) -> dict[str, Tensor]:
        """What every runtime computes. `nets.decoding.Predictions` lists the tensors."""
        objects, shelf, early = self(pictures)
        predictions = self.head.predictions(objects) | ({} if shelf is None else {"shelf": shelf.permute(0, 2, 3, 1)})
        return predictions | (self.classifier(early) if self.classifier else {})
