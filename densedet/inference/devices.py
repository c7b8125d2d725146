"""Where a network runs, on what, and in what precision. A machine without a GPU never imports torch for this."""

import ctypes
import os
from typing import Literal

from densedet.errors import InputError
from densedet.settings import Settings

Device = Literal["cpu", "cuda"]
DeviceName = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "fp32"]


class Runtime(Settings):
    """What really runs a network. Results differ slightly from one runtime to another."""

    engine: Literal["onnxruntime", "torch"]
    device: Device
    precision: Literal["int8", "bf16", "fp16", "fp32"]
    export: str | None = None
    """A hash of the int8 graph, which depends on the pictures that calibrated it."""


def torch_runtime(device: Device, precision: Precision = "auto") -> Runtime:
    """Every GPU has fp16, so a driver that has none itself still knows what its workers will use."""
    if precision == "fp32":
        return Runtime(engine="torch", device=device, precision="fp32")
    if device == "cuda":
        return Runtime(engine="torch", device=device, precision="fp16")
    import torch

    from densedet.nets.precision import compute_type

    has_bf16 = compute_type(torch.device("cpu")) == torch.bfloat16
    return Runtime(engine="torch", device=device, precision="bf16" if has_bf16 else "fp32")


def pick_device(name: DeviceName) -> Device:
    device: Device = "cuda" if name != "cpu" and gpu_count() else "cpu"
    if name == "cuda" and device != "cuda":
        raise InputError("--device cuda was asked for, but PyTorch sees no GPU. Use --device cpu.")
    return device


def gpu_count() -> int:
    """The GPUs that torch can use. It is asked only where a driver is installed."""
    if not _has_gpu_driver():
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def _has_gpu_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return os.path.exists("/dev/kfd")  # AMD's, which torch also calls cuda
    return True
