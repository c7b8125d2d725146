"""Mixed precision in torch, for training and inference alike."""

import torch


def compute_type(device: torch.device) -> torch.dtype:
    """Half precision where the hardware has it. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """Without its cache of cast weights, which a CUDA graph cannot hold."""
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32, cache_enabled=False)
