"""Sharing out a training's minutes, by the speed that this machine shows."""

import io
import sys
import time
from collections.abc import Callable

import torch
from PIL import Image

from densedet.inference.export.int8 import MAX_PHOTOS
from densedet.inference.runtimes.torch_network import for_inference
from densedet.nets.detector import Detector

_PHOTO_SHARE = 0.12
"""Of the time, for each pass over photos: preparing, validating, or fitting the classifier."""
_BOXING_SHARE = 0.3
_FEWEST_PHOTOS = 4
_LEAST_TRAINING = 0.3
"""This share of the time goes to training even where the rest must then overrun."""


class Budget:
    """Estimates are in seconds. Without `minutes`, nothing is cut short."""

    def __init__(self, minutes: float | None, started: float, detector: Detector, device: torch.device) -> None:
        """`started` is by `time.monotonic`."""
        self._seconds, self._started = minutes and 60 * minutes, started
        network, pixels = for_inference(detector).cpu(), torch.zeros(1, 256, 256, 3, dtype=torch.uint8)
        crop, codec = _timed(lambda: network(pixels)), _timed(_recode)
        self.reading = 4 * codec
        """For one photo."""
        self.detecting = 2 * self.reading + (8 * crop if device.type == "cpu" else 0)
        """For one photo, with its merging."""
        self.describing = self.reading + (5 * crop if device.type == "cpu" else 0)
        """For one photo, which teaches the classifier."""
        self.export_photos = min(self.photos(10 * crop), 6 if minutes else MAX_PHOTOS)
        self.exporting = 150 * codec + 10 * crop * self.export_photos

    def photos(self, seconds_each: float) -> int:
        """How many one pass may take."""
        return max(int(_PHOTO_SHARE * self._seconds / seconds_each), _FEWEST_PHOTOS) if self._seconds else sys.maxsize

    def for_boxing(self) -> float | None:
        """The time in which photos without labels get their boxes."""
        return self._seconds and _BOXING_SHARE * self._seconds

    def for_training(self, reserve: float) -> float | None:
        """What is left now, less `reserve` for the work that follows the last step."""
        if not self._seconds:
            return None
        return max(self._started + self._seconds - reserve - time.monotonic(), _LEAST_TRAINING * self._seconds)


def _timed(work: Callable[[], object], times: int = 4) -> float:
    work()
    start = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - start) / times


def _recode() -> None:
    """A yardstick for the work that has one core and no network."""
    file = io.BytesIO()
    Image.effect_noise((768, 768), 40).convert("RGB").save(file, "JPEG")
    Image.open(file).load()
