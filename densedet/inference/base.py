"""What a run needs of a model, whoever made it."""

from abc import ABC, abstractmethod
from dataclasses import replace

import torch
from PIL import Image

from densedet.boxes import Candidates, Detections, Size, rescaled
from densedet.errors import InputError
from densedet.inference.devices import Precision
from densedet.merge import AnyMerger
from densedet.stopwatch import Stopwatch
from densedet.storage.images import read_header
from densedet.storage.location import Location


class BasePredictor(ABC):
    """A photo's result depends on that photo alone."""

    def __init__(self) -> None:
        self.stopwatch = Stopwatch()

    @abstractmethod
    def look(self, data: bytes, min_objectness: float) -> tuple[Image.Image, Candidates]:
        """An encoded photo as the network saw it, and its raw boxes there."""

    def lanes(self, cores: int) -> int:
        """How many photos to work on at once, each in a thread of its own."""
        return 1

    def candidates(self, data: bytes, min_objectness: float) -> Candidates:
        return self.look(data, min_objectness)[1]

    def detect(self, data: bytes, merger: AnyMerger) -> Detections:
        """The objects in an encoded photo, in pixels of the upright original."""
        candidates = self.candidates(data, merger.min_objectness)
        return in_photo(merger(candidates), candidates.frame, read_header(data).upright)


class DetectionModel(ABC):
    @property
    @abstractmethod
    def classes(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def count_thresholds(self) -> dict[str, float]:
        """By merger name: each merger scores in its own way."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of what decides the candidates. Calibrating a model leaves it unchanged."""

    @abstractmethod
    def predictor(self, device: torch.device, precision: Precision = "auto") -> BasePredictor: ...

    @abstractmethod
    def save(self, path: Location, count_thresholds: dict[str, float] | None = None) -> None:
        """Write the model, with other thresholds if they are given."""

    def count_threshold(self, merger: str) -> float:
        if merger not in self.count_thresholds:
            raise InputError(f"The model has no count threshold for {merger}. Choose one with `densedet calibrate`.")
        return self.count_thresholds[merger]


def in_photo(detections: Detections, frame: Size, photo: Size) -> Detections:
    """Move detections from the network's input onto the original photo."""
    return replace(detections, boxes=rescaled(detections.boxes, frame, photo).clip(0, (*photo, *photo)))
