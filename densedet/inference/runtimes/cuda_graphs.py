"""Recording a pass on a GPU once for each shape, and replaying it.

Launched from Python, each kernel has to win the GIL back from the threads that decode. A replay is one call.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from densedet.errors import InputError

Pass = Callable[[Tensor], dict[str, Tensor]]
"""It answers in fp32. It must launch the same kernels for any values, and neither wait nor copy from the host."""
_POOLED_STREAMS = 32
"""torch has so many for a GPU, and hands them out in turn."""
_STREAMS: "WeakKeyDictionary[CudaGraphs, torch.cuda.Stream]" = WeakKeyDictionary()


class _Recording(NamedTuple):
    graph: "torch.cuda.CUDAGraph"
    given: Tensor
    answers: dict[str, Tensor]


class CudaGraphs:
    """Those of one network, for one thread. They share their working memory, since they run one at a time."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._recordings: dict[tuple[int, ...], _Recording] = {}

    def run(self, compute: Pass, array: np.ndarray) -> dict[str, NDArray[np.float32]]:
        """What `compute` answers to `array`, on the host. It is the same function in every call."""
        given = torch.from_numpy(np.require(array, requirements=["C", "W"]))
        answers = self._replayed(compute, given) if self._device.type == "cuda" else compute(given)
        return {name: each.cpu().numpy() for name, each in answers.items()}

    def _replayed(self, compute: Pass, given: Tensor) -> dict[str, Tensor]:
        if given.shape not in self._recordings:
            try:
                self._recordings[given.shape] = self._record(compute, given.to(self._device))
            except Exception:
                self._recordings.clear()  # they go together (see `_stream`), and smaller tiles then have all the room
                raise
        recording = self._recordings[given.shape]
        recording.given.copy_(given)
        recording.graph.replay()
        return recording.answers

    def _record(self, compute: Pass, given: Tensor) -> _Recording:
        compute(given)  # cuDNN plans and loads its kernels now, which a graph cannot hold
        graph = torch.cuda.CUDAGraph()
        pool = next((each.graph.pool() for each in self._recordings.values()), None)
        with (
            torch.cuda.device(self._device),
            torch.cuda.graph(graph, pool, self._stream, capture_error_mode="thread_local"),
        ):
            return _Recording(graph, given, compute(given))

    @functools.cached_property
    def _stream(self) -> "torch.cuda.Stream":
        """One that no other network records on.

        Destroying a graph frees cuBLAS's workspace for all graphs of its stream (pytorch/pytorch#193402).
        """
        streams = (torch.cuda.Stream(self._device) for _ in range(_POOLED_STREAMS))
        taken = {each.cuda_stream for each in _STREAMS.values()}
        if (stream := next((each for each in streams if each.cuda_stream not in taken), None)) is None:
            raise InputError(f"More than {_POOLED_STREAMS} models are in use on one GPU. Let go of some.")
        _STREAMS[self] = stream
        return stream
