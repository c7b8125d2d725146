"""The Ray actor that hosts one worker."""

from importlib import metadata

import ray

import densedet
from densedet.errors import InputError
from densedet.runs.tasks import Done, Task, WorkerFactory

_LIBRARIES = ("torch", "torchvision", "timm", "pillow", "numba", "pyarrow")


def versions() -> dict[str, str]:
    """What must agree for two machines to give one result: releases, without their patch level or build."""
    libraries = {name: ".".join(metadata.version(name).split(".")[:2]) for name in _LIBRARIES}
    return {"densedet": densedet.__version__, **libraries}


@ray.remote(max_restarts=0, max_task_retries=0)  # the schedule owns the retries
class Actor:
    def start(
        self, factory: list["ray.ObjectRef[WorkerFactory]"], expected: dict[str, str], device: str, threads: int
    ) -> None:
        """The factory comes in a list so that Ray unpickles it only after the versions are known to agree."""
        if unequal := [
            f"{name} {own}, not {expected[name]}" for name, own in versions().items() if own != expected[name]
        ]:
            raise InputError(f"A worker has {'; '.join(unequal)}. Install the driver's versions on every node.")
        self._worker = ray.get(factory[0])(device, threads)

    def run(self, task: Task) -> Done:
        return self._worker.run(task)
