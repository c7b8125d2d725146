"""Training in several processes, one for each GPU, as `torchrun` starts them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import distributed

from densedet.training.ranks import process_count

PATIENCE = timedelta(hours=2)
"""The others wait this long while the first process packs or validates."""


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Entering waits for every process. Without `torchrun` it does nothing."""
    if process_count() == 1:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    try:
        distributed.barrier()
        yield
    finally:
        distributed.destroy_process_group()
