"""The contract between a head and the rest of the detector."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import torch
from torch import Tensor, nn

from densedet.boxes import Candidates, Size, Targets
from densedet.settings import Settings

Outputs = TypeVar("Outputs")


class Truth(NamedTuple):
    """One training picture's labels."""

    boxes: Tensor
    labels: Tensor
    extremes: Tensor
    """As in `Targets`, with the middle of each side where nothing better is known."""
    ignored: Tensor
    """Regions that are neither object nor background."""

    @classmethod
    def of(cls, targets: Targets, device: torch.device) -> "Truth":
        objects = targets[~targets.crowd]
        boxes, extremes, ignored = (
            torch.as_tensor(column, dtype=torch.float32, device=device)
            for column in (objects.boxes, objects.known_extremes(), targets.boxes[targets.crowd])
        )
        return cls(boxes, torch.as_tensor(objects.labels, device=device), extremes, ignored)


class Head(nn.Module, ABC, Generic[Outputs]):
    @abstractmethod
    def forward(self, levels: list[Tensor]) -> Outputs:
        """Raw outputs for a batch, in single precision."""

    @abstractmethod
    def loss(self, outputs: Outputs, truths: list[Truth]) -> dict[str, Tensor]:
        """The named terms, whose sum is minimised."""

    @abstractmethod
    def decode(self, outputs: Outputs, frame: Size, min_objectness: float) -> list[Candidates]:
        """Each picture's boxes, with duplicates kept and no limit on the number of objects."""


class BaseHeadSettings(Settings):
    DECODING: ClassVar[frozenset[str]] = frozenset()
    """The settings that take no part in training, and so may be changed on a trained model."""

    @abstractmethod
    def build(self, channels: int, strides: tuple[int, ...], classes: int) -> Head[Any]: ...

    def for_labels(self, *, polygons: bool) -> Self:
        """With whatever depends on the training set filled in."""
        return self
