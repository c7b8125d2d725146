"""How many actors share a GPU by default. One is one GIL, and cannot feed a fast GPU."""

from collections.abc import Sequence
from contextlib import suppress

from densedet.inference.file import Model
from densedet.inference.runtimes import nvidia
from densedet.pipeline.detect import Detect
from densedet.pipeline.ray.cluster import Node
from densedet.pipeline.stage import Stage

MOST_ACTORS = 8
"""Beyond this they get more threads instead, since processes take turns on a GPU."""
_GIB = 2**30
_CONTEXT_BYTES, _WEIGHT_COPIES, _HOST_BYTES = 2 * _GIB, 30, 2.5 * _GIB
"""Estimates for one actor: on the GPU, CUDA's context with a full tile's maps, and more by the model's size."""
_USABLE = 0.75
"""The share of a GPU's memory that is planned with. A screen or another program may hold some."""
_UNKNOWN_GPU_BYTES = 16 * _GIB


def gpu_bytes(stages: Sequence[Stage]) -> float | None:
    """What one actor needs of a GPU's memory. None for another library's detector, which may need all of it."""
    models = [stage.model for stage in stages if isinstance(stage, Detect)]
    if not (own := [model for model in models if isinstance(model, Model)]) or len(own) < len(models):
        return None
    return _CONTEXT_BYTES + _WEIGHT_COPIES * sum(each.nbytes for model in own for each in model.weights.values())


def smallest_gpu() -> int | None:
    """The bytes of memory of this machine's smallest NVIDIA GPU, if it has one."""
    with suppress(nvidia.UnusableError):
        if driver := nvidia.find_driver():
            return min(gpu.memory for gpu in driver.gpus)
    return None


def actors_per_gpu(nodes: Sequence[Node], cpus: int, needed: float, gpu_memory: int | None) -> int:
    """As many as the least GPU node has cores and memory for. Each has `cpus`, and `needed` bytes of the GPU."""
    limits = [MOST_ACTORS, _USABLE * (gpu_memory or _UNKNOWN_GPU_BYTES) / needed]
    for node in (node for node in nodes if node.get("GPU")):
        limits += [node.get("CPU", 0) / cpus / node["GPU"], node.get("memory", 0) / _HOST_BYTES / node["GPU"]]
    return max(int(min(limits)), 1)
