"""The part of a detector between the pixels and the head."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor, nn


class Trunk(nn.Module, ABC):
    @abstractmethod
    def forward(self, images: Tensor) -> list[Tensor]:
        """A level for each of its settings' `strides`, all with its `channels`."""

    def with_early_stages(self, images: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The levels, and the backbone's features at strides 4 and 8 if it was built to give them."""
        return self(images), []

    def colours(self) -> tuple[Sequence[float], Sequence[float]]:
        """The mean and deviation by which it wants red, green and blue scaled, with white at 1."""
        return (0.45,) * 3, (0.25,) * 3

    def borrowed(self) -> set[nn.Parameter]:
        """The weights that pretraining supplies."""
        return set()

    def layers_to(self, stride: int) -> list[nn.Module]:
        """The pretrained layers down to this stride, which training may leave as they are."""
        return []
