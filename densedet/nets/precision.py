"""Mixed precision in torch, for training and inference alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

_TF32_SWITCHES: tuple[Any, ...] = (torch.backends.cudnn.conv, torch.backends.cuda.matmul)  # type: ignore[attr-defined]


def compute_type(device: torch.device) -> torch.dtype:
    """Half precision where the hardware has it. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)


@contextmanager
def without_tf32() -> Iterator[None]:
    """Make fp32 mean fp32 on a GPU, where cuDNN by default rounds its inputs to 10 bits. It holds for all threads."""
    rounding = [each for each in _TF32_SWITCHES if each.fp32_precision == "tf32"]
    for switch in rounding:
        switch.fp32_precision = "ieee"
    try:
        yield
    finally:
        for switch in rounding:
            switch.fp32_precision = "tf32"
