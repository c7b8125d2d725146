"""The network on a GPU: the pictures that are waiting go up together, in batches of one shape."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import torch

from densedet.boxes import Candidates
from densedet.inference.graphs import Graphs, Recorder
from densedet.inference.network import Network
from densedet.nets.detector import Detector

BATCH_PIXELS = 4_000_000
MAX_BATCH = 4


@dataclass(frozen=True, eq=False)
class _Request:
    pixels: np.ndarray
    min_objectness: float
    answer: Future[Candidates] = field(default_factory=Future)

    def goes_with(self, other: "_Request") -> bool:
        return (self.pixels.shape, self.min_objectness) == (other.pixels.shape, other.min_objectness)


class BatchedNetwork(Network):
    """One thread owns the device, and never waits for a batch to fill.

    A shape always runs at one batch size, with blanks in the spare places. So it needs one graph, and a photo's result
    does not depend on what else was waiting.
    """

    def __init__(self, detector: Detector, device: torch.device, dtype: torch.dtype, record: Recorder) -> None:
        super().__init__(detector, device, dtype)
        self._graphs, self._budget = Graphs(self._forward, record, device), BATCH_PIXELS
        self._waiting: deque[_Request] = deque()
        self._owner = ThreadPoolExecutor(1, "network")

    def __call__(self, pixels: np.ndarray, min_objectness: float) -> Candidates:
        self._waiting.append(request := _Request(pixels, min_objectness))
        self._owner.submit(self._serve)
        return request.answer.result()

    def lanes(self, cores: int) -> int:
        return cores + MAX_BATCH

    def _serve(self) -> None:
        """The oldest request and its like. When memory runs out, batches are smaller from then on."""
        while self._waiting:
            oldest = self._waiting[0]
            area = oldest.pixels.shape[0] * oldest.pixels.shape[1]
            places = min(max(self._budget // area, 1), MAX_BATCH)
            batch = [request for request in list(self._waiting) if request.goes_with(oldest)][:places]
            try:
                for request, found in zip(batch, self._run(batch, places), strict=False):
                    request.answer.set_result(found)
            except Exception as error:
                if isinstance(error, torch.OutOfMemoryError):
                    self._graphs.clear()
                    if places > 1:
                        self._budget = places // 2 * area
                        continue
                for request in batch:
                    request.answer.set_exception(error)
            for request in batch:
                self._waiting.remove(request)

    @torch.inference_mode()
    def _run(self, batch: list[_Request], places: int) -> list[Candidates]:
        first = batch[0]
        pictures = torch.empty(places, *first.pixels.shape, dtype=torch.uint8, pin_memory=self._device.type == "cuda")
        np.stack([request.pixels for request in batch], out=pictures.numpy()[: len(batch)])
        pictures[len(batch) :] = 0
        return self._decode(self._graphs(pictures), first.pixels, first.min_objectness)
