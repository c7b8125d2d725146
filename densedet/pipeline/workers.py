"""Where tasks run: in this process's threads, on an embedded Ray, or on a cluster."""

import copy
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, redirect_stdout
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

from densedet.errors import DensedetError, IncompleteError, InputError
from densedet.inference.runtimes.devices import Device, gpu_count, pick_device
from densedet.options.runs import Resources
from densedet.pipeline.local import run_in_threads
from densedet.pipeline.results import Chunk
from densedet.pipeline.schedule import Capacity, GivenUp, Schedule, Setup, Task
from densedet.pipeline.stage import FrameStage, Worker
from densedet.threads import THREADS, cores, map_on_cores

if TYPE_CHECKING:
    from densedet.pipeline.ray.cluster import Slot
    from densedet.pipeline.ray.pool import Pool

RAY_FROM_PHOTOS = 1000
"""For each core. With fewer, threads finish sooner than Ray, which takes seconds to start."""
RAY_FROM_ITEMS = 16
"""Fewer chunks or pages of an aggregate, or photos' worth of work on visits, are not worth sending to actors."""


class Workers(ExitStack):
    """A command's workers. Ray starts when it is first needed, and stops when the `with` block ends."""

    def __init__(self, resources: Resources) -> None:
        super().__init__()
        self.setup = Setup()
        """Set it before the first task."""
        self._resources = resources
        self._pools: dict[Slot, Pool] = {}
        self._has_own_ray = "ray" in sys.modules and sys.modules["ray"].is_initialized()  # the calling program's
        self._on_cluster = resources.workers != 0 and (self._has_own_ray or bool(resources.address))

    @cached_property
    def device(self) -> Device:
        """Where the network will run."""
        if self._on_cluster:
            return "cuda" if self._slot.gpus else "cpu"
        return pick_device(self._resources.device)

    def capacity(self, photos: int, *, on_cpus: bool = False) -> Capacity:
        """Of the workers that `run` would use for so many photos."""
        if pool := self._pool_for(photos, on_cpus):
            return pool.capacity()
        return Capacity(self._cores, 1) if on_cpus else Capacity(self._cores // self._task_cores, self._task_cores)

    def run(
        self, tasks: Sequence[Task], photos: int, *, on_cpus: bool = False
    ) -> Generator[tuple[Task, Any], None, None]:
        """Each task as it ends, as in `Schedule.finished`. Their work is that of running the network on `photos`."""
        schedule, resources = Schedule(tasks, len(tasks)), self._resources
        if tasks and (pool := self._pool_for(photos, on_cpus)):
            return pool.run(schedule)
        schedule.places = self.capacity(photos, on_cpus=on_cpus).workers if tasks else 1
        return run_in_threads(schedule, self._worker, resources.shard_timeout, raising=resources.workers == 0)

    def map(self, function: Callable[[Any], Any], items: Iterable[Any], count: int) -> Iterator[Any]:
        """A `Mapper`, for the work of an aggregate."""
        if not (pool := self._pool_for(min(count, RAY_FROM_ITEMS), on_cpus=True)):
            yield from map_on_cores(function, items, count)
            return
        with closing(pool.run(Schedule((_Call(function, item) for item in items), count))) as finished:
            for _, result in finished:
                if isinstance(result, GivenUp):
                    raise IncompleteError(f"The results could not be added up: {result.cause}. They are kept.")
                if isinstance(result, DensedetError):
                    raise result
                yield copy.deepcopy(result)  # or any array that is kept would pin it all in Ray's shared memory

    def unload(self) -> None:
        """Free what this process's own worker holds, such as its networks."""
        vars(self).pop("_worker", None)

    def _pool_for(self, photos: int, on_cpus: bool) -> "Pool | None":
        """None where this process's threads do the work. A little of it `on_cpus` is not worth starting actors for."""
        is_large = self._resources.workers is None and photos >= RAY_FROM_PHOTOS * min(cores(), THREADS) and _has_ray()
        if not on_cpus:
            return self._network_pool() if self._wants_ray() or is_large else None
        is_worthwhile = is_large or (photos >= RAY_FROM_ITEMS and (self._wants_ray() or bool(self._pools)))
        return self._cpu_pool() if is_worthwhile else None

    def _wants_ray(self) -> bool:
        workers = self._resources.workers
        return self._on_cluster or (self.device == "cuda" and _has_ray() if workers is None else workers > 0)

    @cached_property
    def _slot(self) -> "Slot":
        if not _has_ray():
            raise InputError("Workers need Ray, which is not installed. Install densedet whole, or pass --workers 0.")
        from densedet.pipeline.ray import cluster

        resources = self._resources
        self.enter_context(redirect_stdout(sys.stderr))  # Ray prints its news of dead workers to stdout
        if not self._on_cluster:
            gpus = gpu_count() if self.device == "cuda" else 0
            threads = resources.threads_per_worker or (None if gpus else 1)
            self.enter_context(cluster.embedded(resources.workers and threads and resources.workers * threads, gpus))
        elif resources.address and not self._has_own_ray:
            self.enter_context(cluster.joined(resources.address))
        return cluster.Slot.choose(resources, grows=self._grows, patient=self._on_cluster)

    @cached_property
    def _grows(self) -> bool:
        from densedet.pipeline.ray import cluster

        return self._on_cluster and cluster.can_grow()

    def _network_pool(self) -> "Pool":
        return self._pool(self._slot, self.setup, self._resources, grows=self._grows)

    def _cpu_pool(self) -> "Pool | None":
        """A GPU's few actors would leave most cores idle, so they make way for one on each. None if none fits."""
        if not self._slot.gpus:
            return self._network_pool()
        from densedet.pipeline.ray.cluster import Slot

        resources = self._resources.model_copy(update={"workers": None, "threads_per_worker": None})
        slot, stages = Slot(1, 0), self.setup.stages
        setup = self.setup._replace(stages=()) if all(isinstance(each, FrameStage) for each in stages) else self.setup
        return self._pool(slot, setup, resources, grows=False) if slot.fits_now() else None

    def _pool(self, slot: "Slot", setup: Setup, resources: Resources, *, grows: bool) -> "Pool":
        """Only one has actors at a time."""
        from densedet.pipeline.ray.pool import Pool

        for other in self._pools.keys() - {slot}:
            self._pools[other].close()
        if slot not in self._pools:
            self._pools[slot] = self.enter_context(closing(Pool(setup, slot, resources, grows=grows)))
        return self._pools[slot]

    @cached_property
    def _worker(self) -> Worker:
        return Worker(self.setup.stages, self._task_cores)

    @property
    def _task_cores(self) -> int:
        """On a CPU, each thread does a task with one core, as an actor would. A GPU takes one task, with them all."""
        return self._cores if self.device == "cuda" else 1

    @property
    def _cores(self) -> int:
        """With `--workers 0` this process is one worker. Otherwise it stands in for them all."""
        return (self._resources.workers == 0 and self._resources.threads_per_worker) or cores()


def _has_ray() -> bool:
    return find_spec("ray") is not None


@dataclass(frozen=True)
class _Call(Task):
    function: Callable[[Any], Any]
    item: Any

    @property
    def name(self) -> str:
        return "Adding up"

    def run(self, worker: Worker) -> Any:
        return self.function(self.item)

    def portable(self) -> Self:
        return replace(self, item=self.item.portable()) if isinstance(self.item, Chunk) else self
