"""A detector that takes a whole picture and gives finished boxes, made to fit where densedet's own models run."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

from PIL import Image

from densedet.boxes import Candidates, Detections, Size
from densedet.errors import InputError
from densedet.inference.base import BasePredictor, DetectionModel, Proposal
from densedet.inference.runtimes.devices import Device, Precision, Runtime
from densedet.inference.tiles import tiles
from densedet.media.pixels import Pixels
from densedet.merge import AnyMerger, NoMerger
from densedet.settings import Settings
from densedet.storage.documents import write_document
from densedet.storage.location import Location

COUNT_THRESHOLD = 0.5
"""That of transformers, and of `densedet score`."""
_MARGIN_SHARE = 0.15
"""Of a tile's side, on each side of a seam. An object of up to twice that is seen whole by the tile that owns it."""

Detect = Callable[[Image.Image], Detections]
"""From an upright RGB picture to boxes in its pixels. Threads may share one."""


class Detector(ABC):
    """It is pickled to the workers, so that they need neither its files nor a hub."""

    engine: ClassVar[Literal["torch", "python"]]
    classes: tuple[str, ...]
    sha256: str
    """Of what decides its boxes."""

    def as_kept(self, tile: int | None) -> Settings | None:
        """The document from which it can be made again once its files have changed, if there is one."""
        return None

    @abstractmethod
    def started(self, runtime: Runtime, threads: int | None) -> Detect: ...


@dataclass(frozen=True)
class AdaptedModel(DetectionModel):
    detector: Detector
    tile: int | None = None
    """The side of the pieces that a photo is cut into, in its own pixels."""

    @property
    def classes(self) -> tuple[str, ...]:
        return self.detector.classes

    @property
    def default_merger(self) -> AnyMerger:
        return NoMerger()

    @property
    def count_thresholds(self) -> dict[str, float]:
        return {self.default_merger.key: COUNT_THRESHOLD}

    def count_threshold(self, merger: AnyMerger | None = None) -> float:
        return COUNT_THRESHOLD

    def fingerprint(self) -> str:
        return hashlib.sha256(repr((self.detector.sha256, self.classes, self.tile)).encode()).hexdigest()

    def runtime(self, device: Device, precision: Precision = "auto") -> Runtime:
        """Always fp32, in which the boxes are those of the detector's own library."""
        return Runtime(engine=self.detector.engine, device=device, precision="fp32")

    def predictor(self, runtime: Runtime | None = None, threads: int | None = None) -> "AdaptedPredictor":
        return AdaptedPredictor(self.detector.started(runtime or self.runtime("cpu"), threads), self.tile)

    @property
    def kept_as(self) -> str | None:
        return ".json" if self.detector.as_kept(self.tile) else None

    def keep(self, file: Location) -> None:
        if document := self.detector.as_kept(self.tile):
            write_document(file, document)

    def require_storable(self, path: Location) -> None:
        raise InputError(
            "This detector has no model file to hold a count threshold. Leave out --out, and pass the threshold "
            "that `calibrate` prints as --count-threshold."
        )


class AdaptedPredictor(BasePredictor):
    """The detector gets the photo at its full size, and resizes it in its own way."""

    def __init__(self, detect: Detect, tile: int | None) -> None:
        super().__init__()
        self._detect, self._tile = detect, tile

    def propose(self, pixels: Pixels, min_objectness: float) -> Proposal:
        with self.stopwatch("decode"):
            picture = pixels.at()
        frame, parts = Size(*picture.size), []
        side = self._tile or max(frame)
        with self.stopwatch("network"):
            for tile in tiles(frame, side, round(_MARGIN_SHARE * side)):
                found = self._detect(piece := picture.crop(tile.padded_box(1)))
                inside = found.boxes.clip(0, piece.size * 2)
                parts.append(tile.own(Candidates(inside, found.scores, None, found.labels, frame=frame), frame))
        return Proposal(picture, Candidates.joined(parts), frame)
