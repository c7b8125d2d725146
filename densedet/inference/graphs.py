"""CUDA graphs: for a shape that keeps coming, the network's hundreds of launches become one."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Recorder = Callable[[Callable[[], Any]], tuple[Callable[[], None], Any]]
"""Records a computation. Returns what replays it, and the outputs that each replay overwrites."""

MAX_GRAPHS = 4
_RECORD_AT_RUN = 3
"""The first runs of a shape are plain. They warm the libraries up, and spare a rare shape the cost of recording."""


class Graphs:
    def __init__(self, forward: Callable[[Tensor], Any], record: Recorder, device: torch.device) -> None:
        self._forward, self._record, self._device = forward, record, device
        self._seen: Counter[torch.Size] = Counter()
        self._recorded: dict[torch.Size, tuple[Tensor, Callable[[], None], Any]] = {}
        """The least recently used first."""

    def __call__(self, pictures: Tensor) -> Any:
        """The outputs for pictures on the host. They are good until the next call."""
        shape = pictures.shape
        self._seen[shape] += 1
        if self._seen[shape] < _RECORD_AT_RUN:
            return self._forward(pictures.to(self._device, non_blocking=True))
        if shape not in self._recorded:
            if len(self._recorded) == MAX_GRAPHS:
                stale = next(iter(self._recorded))
                del self._recorded[stale], self._seen[stale]
            blank = torch.zeros_like(pictures, device=self._device)
            self._recorded[shape] = (blank, *self._record(lambda: self._forward(blank)))
        inputs, replay, outputs = self._recorded[shape] = self._recorded.pop(shape)
        inputs.copy_(pictures, non_blocking=True)
        replay()
        return outputs

    def clear(self) -> None:
        """Give the graphs' memory back."""
        self._recorded.clear()
        self._seen.clear()


def record_on_gpu(compute: Callable[[], Any]) -> tuple[Callable[[], None], Any]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        outputs = compute()
    return graph.replay, outputs
