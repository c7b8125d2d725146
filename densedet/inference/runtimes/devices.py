"""Where a network runs, on what, and in what precision. A machine without a GPU never imports torch for this."""

import functools
import os
from typing import Literal

from densedet.errors import InputError
from densedet.inference.runtimes import nvidia
from densedet.progress import say
from densedet.settings import Settings

Device = Literal["cpu", "cuda"]
DeviceName = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "fp32"]

ON_CPU_INSTEAD = "To run on the CPU instead, pass --device cpu or set CUDA_VISIBLE_DEVICES=-1."
_say_once = functools.cache(say)


class Runtime(Settings):
    """What really runs a network. Results differ slightly from one runtime to another."""

    engine: Literal["onnxruntime", "torch", "python"]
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
    """`auto` is the GPU if there is one. One that cannot be used is an error, since a CPU may take days instead.

    But a torch that was built for no GPU, as on most laptops, is a choice of the CPU.
    """
    try:
        device: Device = "cuda" if name != "cpu" and gpu_count() else "cpu"
    except InputError:
        import torch

        if name == "cuda" or torch.version.cuda or torch.version.hip:
            raise
        _say_once(
            f"Using the CPU: torch {torch.__version__} has no CUDA. --device cuda says how to use the NVIDIA GPU."
        )
        return "cpu"
    if name == "cuda" and device != "cuda":
        raise InputError(f"A GPU was asked for, but {nvidia.absence()} Or use --device cpu.")
    return device


def gpu_count() -> int:
    """The GPUs that this process sees. Raises `InputError`, with the mend, if torch cannot use them all."""
    try:
        driver = nvidia.find_driver()
        if driver is None and not os.path.exists("/dev/kfd"):  # AMD's, which torch also calls cuda
            return 0
        import torch

        if driver and not torch.version.hip:
            nvidia.require_fit(driver, nvidia.Build(torch.__version__, torch.version.cuda, torch.cuda.get_arch_list()))
            try:
                torch.cuda.init()
            except RuntimeError as error:
                raise nvidia.UnusableError(f"PyTorch cannot start CUDA: {error}") from None
    except nvidia.UnusableError as error:
        raise InputError(f"{error} {ON_CPU_INSTEAD}") from None
    return torch.cuda.device_count() if torch.cuda.is_available() else 0
