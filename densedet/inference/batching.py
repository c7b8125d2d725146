"""The network on a GPU: the pictures that are waiting go up together, in batches of one shape."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import torch

from densedet.inference.devices import Runtime
from densedet.inference.graphs import Graphs, Recorder, record_on_gpu
from densedet.inference.torch_network import TorchNetwork, on_host
from densedet.nets.decoding import Predictions
from densedet.nets.detector import Detector

BATCH_PIXELS = 4_000_000
MAX_BATCH = 4


@dataclass(frozen=True, eq=False)
class _Request:
    pixels: np.ndarray
    answer: Future[Predictions] = field(default_factory=Future)


class BatchedNetwork(TorchNetwork):
    """One thread owns the device, and never waits for a batch to fill.

    A shape always runs at one batch size, with blanks in the spare places. So it needs one graph, and a photo's result
    does not depend on what else was waiting.
    """

    batch_size = MAX_BATCH

    def __init__(self, detector: Detector, runtime: Runtime, record: Recorder = record_on_gpu) -> None:
        super().__init__(detector, runtime)
        self._graphs, self._budget = Graphs(self._forward, record, self._device), BATCH_PIXELS
        self._waiting: deque[_Request] = deque()
        self._owner = ThreadPoolExecutor(1, "network")

    def __call__(self, pixels: np.ndarray) -> Predictions:
        self._waiting.append(request := _Request(pixels))
        self._owner.submit(self._serve)
        try:
            return request.answer.result()
        except torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None

    def _serve(self) -> None:
        """Run the oldest request with others of its shape. When memory runs out, batches are smaller from then on."""
        while self._waiting:
            oldest = self._waiting[0]
            area = oldest.pixels.shape[0] * oldest.pixels.shape[1]
            places = min(max(self._budget // area, 1), MAX_BATCH)
            batch = [request for request in list(self._waiting) if request.pixels.shape == oldest.pixels.shape][:places]
            try:
                for request, predictions in zip(batch, self._run(batch, places), strict=False):
                    request.answer.set_result(predictions)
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
    def _run(self, batch: list[_Request], places: int) -> list[Predictions]:
        first = batch[0]
        pictures = torch.empty(places, *first.pixels.shape, dtype=torch.uint8, pin_memory=self._device.type == "cuda")
        np.stack([request.pixels for request in batch], out=pictures.numpy()[: len(batch)])
        pictures[len(batch) :] = 0
        return on_host(self._graphs(pictures), len(batch))
