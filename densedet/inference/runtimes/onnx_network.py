"""The network on ONNX Runtime, which is what a CPU runs by default."""

import os
import sys
import threading
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from densedet.errors import InputError
from densedet.inference.runtimes.devices import ON_CPU_INSTEAD, Device
from densedet.inference.tiles import SIDE_STEP
from densedet.nets.decoding import Predictions
from densedet.threads import cores

INPUT = "pictures"
OPSET = 20
_CUDA = "CUDAExecutionProvider"
_NO_TELEMETRY, _IMPORTING = "ORT_DISABLE_TELEMETRY", threading.Lock()


class OnnxNetwork:
    """Runs an export of `Detector.predictions`, in the thread that asks."""

    waiting, side_step = 0, SIDE_STEP

    def __init__(self, graph: bytes, threads: int | None = None) -> None:
        self._session = open_session(graph, "cpu", threads)
        self._names = [output.name for output in self._session.get_outputs()]

    def __call__(self, pixels: np.ndarray) -> Predictions:
        batches = self._session.run(None, {INPUT: pixels[None]})
        return {name: batch[0] for name, batch in zip(self._names, batches, strict=True)}


def open_session(graph: bytes, device: Device = "cpu", threads: int | None = None) -> Any:
    """An ONNX Runtime session that logs nothing. Raises `ValueError` for a graph that it refuses.

    Where ONNX Runtime would move from the GPU to the CPU in silence, this raises `InputError`.
    """
    runtime = onnx_runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads or cores(), 4
    options.enable_mem_pattern = False  # it would keep a block of memory for each size of picture
    options.add_session_config_entry("session.force_spinning_stop", "1")  # between photos, the cores have other work
    if device == "cuda":
        return _gpu_session(runtime, graph, options)
    try:
        return runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise ValueError(str(error)) from None


def has_gpu_package() -> bool:
    return _CUDA in onnx_runtime().get_available_providers()


def _gpu_session(runtime: Any, graph: bytes, options: Any) -> Any:
    if not has_gpu_package():
        raise InputError(
            "An ONNX model needs onnxruntime-gpu to run on a GPU. The two packages share their files, so run `pip "
            f"uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu`. {ON_CPU_INSTEAD}"
        )
    with redirect_stdout(sys.stderr):
        runtime.preload_dlls()  # the CUDA and cuDNN that came with torch are on no search path
    # By default it times every algorithm for each new shape, and so may choose otherwise in the next process.
    providers = [(_CUDA, {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}), "CPUExecutionProvider"]
    try:
        session = runtime.InferenceSession(graph, options, providers, enable_fallback=False)
        if _CUDA in session.get_providers():
            return session
        cause = "it could not load CUDA or cuDNN"
    except Exception as error:
        cause = str(error)
    raise InputError(
        f"onnxruntime-gpu cannot use the GPU: {cause}. Install a build of it for the same major version of CUDA as "
        f"torch's, which `densedet doctor` shows. {ON_CPU_INSTEAD}"
    )


def onnx_runtime() -> Any:
    """The module, with its telemetry off. It reads the variable once, as it is imported, and then that is put back."""
    with _IMPORTING:
        before, os.environ[_NO_TELEMETRY] = os.environ.get(_NO_TELEMETRY), "1"
        try:
            import onnxruntime

            onnxruntime.disable_telemetry_events()
        finally:
            if before is None:
                del os.environ[_NO_TELEMETRY]
            else:
                os.environ[_NO_TELEMETRY] = before
    return onnxruntime
