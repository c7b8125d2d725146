"""Running a detector on a photo of any size and scale."""

from typing import Self

import numpy as np
import torch
from PIL import Image

from densedet.boxes import Candidates, Size, typical_side
from densedet.inference.base import BasePredictor
from densedet.inference.batching import BatchedNetwork
from densedet.inference.devices import Precision, compute_type
from densedet.inference.graphs import record_on_gpu
from densedet.inference.memory import keep_freed_memory
from densedet.inference.network import DirectNetwork, Network
from densedet.inference.resizing import resized
from densedet.inference.scaling import Scaling
from densedet.inference.tiles import SMALLEST_TILE, TILE, tiles
from densedet.merge import Nms
from densedet.nets.detector import Detector
from densedet.storage.images import decode, read_header

MAX_LOOKS = 3
_SCOUT = Nms(min_objectness=0.1, soft_iou_share=0.5, iou=0.3)
_SURE = 0.4
"""The score from which a box is evidence of the objects' size."""
_ENOUGH = 5
"""Fewer such boxes say nothing about it."""


class Predictor(BasePredictor):
    def __init__(self, network: Network, scaling: Scaling, tile: int = TILE) -> None:
        super().__init__()
        keep_freed_memory()
        self._network, self._scaling, self._tile = network, scaling, tile

    @classmethod
    def of(cls, detector: Detector, scaling: Scaling, device: torch.device, precision: Precision = "auto") -> Self:
        dtype = compute_type(device, precision)
        if device.type == "cuda":
            return cls(BatchedNetwork(detector, device, dtype, record_on_gpu), scaling)
        return cls(DirectNetwork(detector, device, dtype), scaling)

    def lanes(self, cores: int) -> int:
        return self._network.lanes(cores)

    def look(self, data: bytes, min_objectness: float) -> tuple[Image.Image, Candidates]:
        """Looks again until the objects have a fitting size."""
        photo = read_header(data).upright
        size = self._scaling.first(photo)
        looked: list[Size] = []
        while size not in looked and len(looked) < MAX_LOOKS:
            looked.append(size)
            with self.stopwatch("decode"):
                picture = decode(data, size, resized)
            with self.stopwatch("network"):
                found = self._run(picture, min(min_objectness, _SCOUT.min_objectness))
                if len(sure := _SCOUT(found).counted(_SURE)) >= _ENOUGH:
                    size = self._scaling.refit(photo, size, typical_side(sure.boxes))
        return picture, found

    def _run(self, picture: Image.Image, min_objectness: float) -> Candidates:
        """When the GPU runs out of memory, give it less at a time from then on."""
        while True:
            try:
                return self._run_in_tiles(picture, min_objectness)
            except torch.OutOfMemoryError:
                if self._tile <= SMALLEST_TILE:
                    raise
                self._tile = max(min(self._tile, max(picture.size)) * 2 // 3, SMALLEST_TILE)

    def _run_in_tiles(self, picture: Image.Image, min_objectness: float) -> Candidates:
        parts = []
        for tile in tiles(Size(*picture.size), self._tile):
            left, top = tile.across.start, tile.down.start
            width, height = (-(-(span.stop - span.start) // 32) * 32 for span in (tile.across, tile.down))
            pixels = np.array(picture.crop((left, top, left + width, top + height)))
            parts.append(tile.own(self._network(pixels, min_objectness), Size(*picture.size)))
        return Candidates.joined(parts)
