"""The network on ONNX Runtime."""

import os
from typing import Any

from densedet.inference.devices import Device


def open_session(graph: bytes, device: Device = "cpu", threads: int | None = None) -> Any:
    """An ONNX Runtime session that logs nothing and sends nothing. Raises `ValueError` for a graph that it refuses."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads or _usable_cores(), 4
    options.add_session_config_entry("session.force_spinning_stop", "1")  # between photos, the cores have other work
    on_gpu = device == "cuda" and "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    try:
        return onnxruntime.InferenceSession(
            graph, options, ["CUDAExecutionProvider"] * on_gpu + ["CPUExecutionProvider"]
        )
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise ValueError(str(error)) from None


def _usable_cores() -> int:
    """ONNX Runtime's own default takes no notice of the cores that a process is confined to."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
