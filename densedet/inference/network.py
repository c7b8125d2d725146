"""From pixels to candidates, on a device. Any number of threads may ask at once."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from densedet.boxes import Candidates, Size
from densedet.inference.devices import autocast
from densedet.inference.streamlining import streamlined
from densedet.nets.detector import Detector


class Network(ABC):
    def __init__(self, detector: Detector, device: torch.device, dtype: torch.dtype) -> None:
        self._detector, self._device, self._type = streamlined(detector, device, dtype), device, dtype

    @abstractmethod
    def __call__(self, pixels: np.ndarray, min_objectness: float) -> Candidates:
        """`pixels` are `uint8` RGB, height x width x 3."""

    @abstractmethod
    def lanes(self, cores: int) -> int:
        """How many photos must be under way to keep these cores and the device busy."""

    def _forward(self, pictures: Tensor) -> Any:
        with autocast(self._device, self._type):
            return self._detector(pictures)

    def _decode(self, outputs: Any, pixels: np.ndarray, min_objectness: float) -> list[Candidates]:
        return self._detector.head.decode(outputs.objects, Size(pixels.shape[1], pixels.shape[0]), min_objectness)


class DirectNetwork(Network):
    """For a CPU, where a batch gains nothing: each picture runs in the thread that asks."""

    @torch.inference_mode()
    def __call__(self, pixels: np.ndarray, min_objectness: float) -> Candidates:
        return self._decode(self._forward(torch.from_numpy(pixels)[None]), pixels, min_objectness)[0]

    def lanes(self, cores: int) -> int:
        return cores
