"""Running torch on a GPU: one picture at a time, from one thread."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch

from densedet.inference.runtimes.cuda_graphs import CudaGraphs
from densedet.inference.runtimes.devices import Runtime, torch_runtime
from densedet.inference.runtimes.torch_network import TorchNetwork
from densedet.nets.decoding import Predictions
from densedet.nets.detector import Detector
from densedet.nets.precision import without_tf32

Result = TypeVar("Result")

_THREAD = ThreadPoolExecutor(1, "gpu")
"""Torch keeps cuDNN's plans and cuBLAS's workspace for each thread, and its TF32 switch for the whole process."""


def on_gpu(compute: Callable[[], Result]) -> Result:
    """Run `compute`, whose result must be on the host, in the GPU's thread. May raise `MemoryError`."""
    return _THREAD.submit(_guarded, compute).result()


def _guarded(compute: Callable[[], Result]) -> Result:
    try:
        with torch.inference_mode(), without_tf32():
            return compute()
    except torch.OutOfMemoryError as error:
        cause = str(error)
    # Only out here is torch's error gone, and with it the frames that hold the failed pass's tensors.
    torch.cuda.empty_cache()
    raise MemoryError(f"The GPU's memory is full. Free some, or raise --gpus-per-worker. {cause}")


class GpuNetwork(TorchNetwork):
    """Without batches, a photo's result cannot depend on what else was waiting."""

    waiting = 2
    side_step = 256
    """Each shape is planned and recorded anew, so the shapes are kept few."""

    def __init__(self, detector: Detector, runtime: Runtime) -> None:
        super().__init__(detector, runtime)
        self._graphs = CudaGraphs(self._device)
        may_overflow = runtime.precision == "fp16"
        self._exact = GpuNetwork(detector, torch_runtime(runtime.device, "fp32")) if may_overflow else None

    def __call__(self, pixels: np.ndarray) -> Predictions:
        """A network that was trained in bf16 can overflow fp16, and its NaNs would pass for an empty shelf."""
        predictions = on_gpu(lambda: self._graphs.run(self._predict, pixels))
        if self._exact and not all(np.isfinite(each).all() for each in predictions.values()):
            return self._exact(pixels)
        return predictions
