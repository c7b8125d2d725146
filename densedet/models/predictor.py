"""Running a detector on a photo of any size and scale."""

import copy
import itertools

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from densedet.boxes import Candidates, Size, typical_side
from densedet.data.images import decode, read_header
from densedet.merge import Nms
from densedet.models.base import BasePredictor
from densedet.models.detector import Detector
from densedet.models.devices import Precision, autocast, compute_type
from densedet.models.memory import keep_freed_memory
from densedet.models.scaling import Scaling
from densedet.models.tiles import SMALLEST_TILE, TILE, tiles

MAX_LOOKS = 3
_SCOUT = Nms(min_objectness=0.1, soft_iou_share=0.5, iou=0.3)
_SURE = 0.4
"""The score from which a box is evidence of the objects' size."""
_ENOUGH = 5
"""Fewer such boxes say nothing about it."""


class Predictor(BasePredictor):
    def __init__(
        self,
        detector: Detector,
        scaling: Scaling,
        device: torch.device,
        precision: Precision = "auto",
        tile: int = TILE,
    ) -> None:
        super().__init__()
        keep_freed_memory()
        self._detector = _folded(detector).to(device)
        self._scaling, self._device, self._tile = scaling, device, tile
        self._type = compute_type(device, precision)

    def look(self, data: bytes, min_objectness: float) -> tuple[Image.Image, Candidates]:
        """Looks again until the objects have a fitting size."""
        photo = read_header(data).upright
        size = self._scaling.first(photo)
        looked: list[Size] = []
        while size not in looked and len(looked) < MAX_LOOKS:
            looked.append(size)
            with self.stopwatch("decode"):
                picture = decode(data, size)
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

    @torch.inference_mode()
    def _run_in_tiles(self, picture: Image.Image, min_objectness: float) -> Candidates:
        parts = []
        for tile in tiles(Size(*picture.size), self._tile):
            left, top = tile.across.start, tile.down.start
            size = Size(*(-(-(span.stop - span.start) // 32) * 32 for span in (tile.across, tile.down)))
            pixels = torch.from_numpy(np.array(picture.crop((left, top, left + size.width, top + size.height))))
            with autocast(self._device, self._type):
                outputs = self._detector(pixels[None].to(self._device))
            parts.append(tile.own(self._detector.head.decode(outputs, size, min_objectness)[0], Size(*picture.size)))
        return Candidates.joined(parts)


def _folded(detector: Detector) -> Detector:
    """A copy for inference, with each batch norm folded into the convolution before it."""
    detector = copy.deepcopy(detector).eval()
    for module in list(detector.modules()):
        for (conv_name, conv), (norm_name, norm) in itertools.pairwise(list(module.named_children())):
            # Neighbours in a Sequential run one after the other, as do ResNet's conv1 and bn1.
            follows = isinstance(module, nn.Sequential) or norm_name == conv_name.replace("conv", "bn")
            if follows and type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(module, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(module, norm_name, nn.Identity())
    return detector
