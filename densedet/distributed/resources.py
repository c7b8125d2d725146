"""Where work runs, and on how much hardware. All of it may change when a run is resumed."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from densedet.errors import InputError
from densedet.options.runs import Resources

Node = Mapping[str, float]
"""A live node's resources, by Ray's names."""
MAX_FEEDING_CORES = 16


@dataclass(frozen=True)
class Slot:
    """What one actor reserves."""

    cpus: int
    gpus: float

    @classmethod
    def on(cls, nodes: list[Node], resources: Resources) -> "Slot":
        """The slot for this cluster. Ray would wait silently and for ever for one that it cannot supply."""
        on_gpu = resources.device == "cuda" or (resources.device == "auto" and any(node.get("GPU") for node in nodes))
        gpus = resources.gpus_per_worker if on_gpu else 0
        shares = [int(node.get("CPU", 0) * gpus / node["GPU"]) for node in nodes if node.get("GPU")]
        slot = cls(resources.threads_per_worker or min(max(min(shares, default=1), 1), MAX_FEEDING_CORES), gpus)
        if (wanted := resources.workers or 1) > (room := slot.room(nodes)):
            cpus, gpus = (sum(node.get(kind, 0) for node in nodes) for kind in ("CPU", "GPU"))
            raise InputError(
                f"The cluster has {cpus:g} CPUs and {gpus:g} GPUs: room for {room} workers of {slot.cpus} CPU and "
                f"{slot.gpus:g} GPU, not {wanted}. Add nodes, or change --workers, --device or --gpus-per-worker."
            )
        return slot

    @property
    def device(self) -> str:
        return "cuda" if self.gpus else "cpu"

    def room(self, nodes: Iterable[Node]) -> int:
        """How many such actors the nodes hold. A fraction of a GPU cannot span two."""

        def fits(node: Node) -> int:
            by_cpu = int(node.get("CPU", 0) // self.cpus)
            return min(by_cpu, int(node.get("GPU", 0)) * math.floor(1 / self.gpus + 1e-9)) if self.gpus else by_cpu

        return sum(map(fits, nodes))
