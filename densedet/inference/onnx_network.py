"""The network on ONNX Runtime, which is what a CPU runs by default."""

import os
from typing import Any

import numpy as np

from densedet.inference.devices import Device
from densedet.nets.decoding import Predictions

INPUT = "pictures"


class OnnxNetwork:
    """Runs an export of `Detector.predictions`, in the thread that asks."""

    batch_size = 0

    def __init__(self, graph: bytes, threads: int | None = None) -> None:
        self._session = open_session(graph, "cpu", threads)
        self._names = [output.name for output in self._session.get_outputs()]

    def __call__(self, pixels: np.ndarray) -> Predictions:
        batches = self._session.run(None, {INPUT: pixels[None]})
        return {name: batch[0] for name, batch in zip(self._names, batches, strict=True)}


def open_session(graph: bytes, device: Device = "cpu", threads: int | None = None) -> Any:
    """An ONNX Runtime session that logs nothing. Raises `ValueError` for a graph that it refuses."""
    runtime = onnx_runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads or _usable_cores(), 4
    options.enable_mem_pattern = False  # it would keep a block of memory for each size of picture
    options.add_session_config_entry("session.force_spinning_stop", "1")  # between photos, the cores have other work
    on_gpu = device == "cuda" and "CUDAExecutionProvider" in runtime.get_available_providers()
    try:
        return runtime.InferenceSession(graph, options, ["CUDAExecutionProvider"] * on_gpu + ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise ValueError(str(error)) from None


def onnx_runtime() -> Any:
    """The module, with its telemetry off. The variable must be set before the import."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _usable_cores() -> int:
    """ONNX Runtime's own default takes no notice of the cores that a process is confined to."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
