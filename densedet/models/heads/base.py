"""The contract between a head and the rest of the detector."""

from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from densedet.boxes import Candidates, Size, Targets

Outputs = TypeVar("Outputs")


class Truth(NamedTuple):
    """One training picture's labels."""

    boxes: Tensor
    labels: Tensor
    ignored: Tensor
    """Regions that are neither object nor background."""

    @classmethod
    def of(cls, targets: Targets, device: torch.device) -> "Truth":
        boxes = torch.as_tensor(targets.boxes, dtype=torch.float32, device=device)
        crowd = torch.as_tensor(targets.crowd, device=device)
        return cls(boxes[~crowd], torch.as_tensor(targets.labels, device=device)[~crowd], boxes[crowd])


class Head(nn.Module, ABC, Generic[Outputs]):
    @abstractmethod
    def forward(self, levels: list[Tensor]) -> Outputs:
        """Raw outputs for a batch, in single precision."""

    @abstractmethod
    def loss(self, outputs: Outputs, truths: list[Truth]) -> dict[str, Tensor]:
        """The named terms, whose sum is minimised."""

    @abstractmethod
    def decode(self, outputs: Outputs, frame: Size, min_objectness: float) -> list[Candidates]:
        """Each picture's boxes, with no suppression and no limit on their number."""
