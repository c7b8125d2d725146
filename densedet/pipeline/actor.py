"""The Ray actor that hosts one worker."""

from importlib import metadata
from typing import Any

import ray

import densedet
from densedet.errors import InputError
from densedet.pipeline.schedule import Task
from densedet.pipeline.stage import Worker
from densedet.pipeline.workers import Setup

_LIBRARIES = ("torch", "torchvision", "timm", "onnxruntime", "pillow", "numba", "pyarrow")


def versions() -> dict[str, str]:
    """What must agree for two machines to give one result: releases, without their patch level or build."""
    libraries = {name: ".".join(metadata.version(name).split(".")[:2]) for name in _LIBRARIES}
    return {"densedet": densedet.__version__, **libraries}


@ray.remote(max_restarts=0, max_task_retries=0)  # the schedule owns the retries
class Actor:
    def start(self, setup: list["ray.ObjectRef[Setup]"], expected: dict[str, str], cores: int) -> bool:
        """Returns whether it can see the run's folder.

        The setup comes in a list so that Ray unpickles it only after the versions are known to agree.
        """
        if unequal := [
            f"{name} {own}, not {expected[name]}" for name, own in versions().items() if own != expected[name]
        ]:
            raise InputError(f"A worker has {'; '.join(unequal)}. Install the driver's versions on every node.")
        stages, photos, run = ray.get(setup[0])
        if photos and not photos.exists():
            raise InputError(f"A worker cannot see {photos}. Use S3, or mount it at that path on every node.")
        self._worker = Worker(stages, cores)
        return bool(run and run.is_file())

    def run(self, task: Task) -> Any:
        return task.run(self._worker)
