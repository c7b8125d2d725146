"""Running a detector on a photo of any size and scale."""

from typing import TYPE_CHECKING, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from densedet.boxes import Candidates, Size, typical_side
from densedet.inference.base import BasePredictor, Proposal
from densedet.inference.runtimes.devices import Runtime
from densedet.inference.scaling import Scaling
from densedet.inference.tiles import SMALLEST_TILE, TILE, stitch, tiles
from densedet.media.pixels import Pixels, rgbx_of
from densedet.merge import Nms
from densedet.nets.architecture import Architecture
from densedet.nets.decoding import Predictions, decode_candidates

if TYPE_CHECKING:
    from densedet.nets.detector import Detector

MAX_PASSES = 3
SIZING_NMS = Nms(min_objectness=0.1, soft_iou_share=0.5, iou=0.3)
SIZING_SCORE = 0.4
"""The score from which a box is evidence of the objects' size."""
SIZING_BOXES = 5
"""Fewer such boxes say nothing about it."""


class Network(Protocol):
    """A detector on some runtime. Any number of threads may call it at once."""

    waiting: int
    """How many pictures should be at the device or waiting for it, to keep it busy. 0 on a CPU."""
    side_step: int

    def __call__(self, pixels: np.ndarray) -> Predictions:
        """`pixels` are `uint8` RGB, height x width x 3, both multiples of `side_step`. May raise `MemoryError`."""


class Predictor(BasePredictor):
    def __init__(self, network: Network, architecture: Architecture, scaling: Scaling, tile: int = TILE) -> None:
        super().__init__()
        self._network, self._architecture, self._scaling, self._tile = network, architecture, scaling, tile

    @classmethod
    def of(cls, detector: "Detector", scaling: Scaling, runtime: Runtime, threads: int | None = None) -> Self:
        """For a detector in torch."""
        from densedet.inference.runtimes.gpu import GpuNetwork
        from densedet.inference.runtimes.torch_network import TorchNetwork

        on_gpu = runtime.device == "cuda"
        network = GpuNetwork(detector, runtime) if on_gpu else TorchNetwork(detector, runtime, threads)
        return cls(network, detector.architecture, scaling)

    def concurrency(self, cores: int) -> int:
        return cores + min(self._network.waiting, cores)  # each further thread on a core costs it 2%

    def propose(self, pixels: Pixels, min_objectness: float) -> Proposal:
        """If the objects turn out too small or too large for the network, it runs again at another size."""
        photo = pixels.size
        size = self._scaling.first(photo)
        tried: list[Size] = []
        while size not in tried and len(tried) < MAX_PASSES:
            with self.stopwatch("decode"):
                picture = pixels.at(size)
            tried.append(size)
            with self.stopwatch("network"):
                candidates, shelf = self._run(picture, min(min_objectness, SIZING_NMS.min_objectness))
                likely = candidates[SIZING_NMS.scores(candidates) >= SIZING_SCORE]  # the others suppress none of these
                if len(sure := SIZING_NMS(likely).counted(SIZING_SCORE)) >= SIZING_BOXES:
                    size = self._scaling.refit(photo, size, typical_side(sure.boxes))
        return Proposal(picture, candidates, photo, shelf, tuple(tried[:-1]))

    def candidates(self, picture: Image.Image, min_objectness: float) -> Candidates:
        """Those of an RGB picture at its own size, in its pixels."""
        return self._run(picture, min_objectness)[0]

    def shelf_maps(self, picture: Image.Image) -> NDArray[np.float32]:
        _, shelf = self._run(picture, 1)
        assert shelf is not None
        return shelf

    def _run(self, picture: Image.Image, min_objectness: float) -> tuple[Candidates, NDArray[np.float32] | None]:
        """When the device runs out of memory, this picture is cut into smaller tiles. Others are not affected."""
        side = self._tile
        while True:
            try:
                return self._run_in_tiles(picture, side, min_objectness)
            except MemoryError:
                if (side := min(side, max(picture.size))) <= SMALLEST_TILE:
                    raise
                side = max(side * 2 // 3, SMALLEST_TILE)

    def _run_in_tiles(
        self, picture: Image.Image, side: int, min_objectness: float
    ) -> tuple[Candidates, NDArray[np.float32] | None]:
        frame, pixels, parts, shelves = Size(*picture.size), rgbx_of(picture), [], {}
        for tile in tiles(frame, side):
            predictions = self._network(tile.cut(pixels, self._network.side_step))
            parts.append(tile.own(decode_candidates(self._architecture, predictions, frame, min_objectness), frame))
            if "shelf" in predictions:
                shelves[tile] = predictions["shelf"]
        return Candidates.joined(parts), stitch(shelves, frame) if shelves else None
