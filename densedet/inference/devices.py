"""Where the network runs, and in what precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch

from densedet.errors import InputError

DeviceName = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "fp32"]


def pick_device(name: DeviceName) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda was asked for, but PyTorch sees no GPU. Use --device cpu.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def compute_type(device: torch.device, precision: Precision = "auto") -> torch.dtype:
    """Half precision where the hardware has it. Emulated bf16 is slower than fp32."""
    if precision == "fp32":
        return torch.float32
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def use_threads(count: int) -> None:
    """For this thread, and for those that start later."""
    if torch.get_num_threads() != count:  # setting it empties the cache of convolution kernels
        torch.set_num_threads(count)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    use_threads(count)
    try:
        yield
    finally:
        use_threads(before)


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """Without its cache of cast weights, which a CUDA graph cannot hold."""
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32, cache_enabled=False)
