"""The contract between a head and the rest of the detector."""

from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from densedet.boxes import Targets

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
    def predictions(self, outputs: Outputs) -> dict[str, Tensor]:
        """The named tensors, pictures first, from which `nets.decoding` makes candidates."""
