"""A pool of actors, each with one task in flight, that grows with the cluster and replaces its dead."""

import time
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from densedet.errors import DensedetError, IncompleteError, InputError
from densedet.options.runs import Resources
from densedet.pipeline.cluster import Slot, live_nodes
from densedet.pipeline.nodes import differences, versions
from densedet.pipeline.schedule import Schedule, Task
from densedet.pipeline.stage import Worker
from densedet.pipeline.workers import Setup

START_TIMEOUT_S = 300
"""How long a run waits with no worker at all."""
_CHECK_EVERY_S = 1


@ray.remote(max_restarts=0, max_task_retries=0)  # the schedule owns the retries
class Actor:
    def start(self, setup: list["ray.ObjectRef[Setup]"], expected: dict[str, str], cores: int) -> bool:
        """Returns whether it can see the run's folder.

        The setup comes in a list so that Ray unpickles it only after the versions are known to agree.
        """
        if unequal := differences(versions(), expected):
            raise InputError(f"A worker has {'; '.join(unequal)}. Install the driver's versions on every node.")
        stages, photos, run = ray.get(setup[0])
        if photos and not photos.exists():
            raise InputError(f"A worker cannot see {photos}. Use S3, or mount it at that path on every node.")
        self._worker = Worker(stages, cores)
        return bool(run and run.is_file())

    def run(self, task: Task) -> Any:
        return task.run(self._worker)


@dataclass
class _Member:
    actor: Any
    sees_run: bool = False
    task: Task | None = None
    """None while the actor starts, or is idle."""
    deadline: float = float("inf")


class Pool:
    """Its actors last from one schedule to the next."""

    def __init__(self, setup: Setup, slot: Slot, resources: Resources) -> None:
        self._slot, self._resources = slot, resources
        self._start = ([ray.put(setup)], versions(), slot.cpus)
        self._calls: dict[ray.ObjectRef[Any], _Member] = {}
        self._idle: list[_Member] = []
        self._last_staffed = 0.0

    def run(self, schedule: Schedule) -> Generator[tuple[Task, Any], None, None]:
        checked, self._last_staffed = -float("inf"), time.monotonic()
        try:
            while not schedule.is_over:
                if time.monotonic() - checked > _CHECK_EVERY_S:
                    self._drop_hung(schedule)
                    self._staff(schedule)
                    checked = time.monotonic()
                for reference in self._answered(schedule):
                    self._settle(schedule, reference)
                self._assign(schedule)
                while schedule.finished:
                    yield schedule.finished.popleft()
        finally:  # the answers to an abandoned schedule must not reach the next one
            for reference in [reference for reference, member in self._calls.items() if member.task]:
                ray.kill(self._calls.pop(reference).actor)

    def close(self) -> None:
        for member in [*self._idle, *self._calls.values()]:
            ray.kill(member.actor)

    def _drop_hung(self, schedule: Schedule) -> None:
        overdue = [reference for reference, member in self._calls.items() if time.monotonic() > member.deadline]
        for reference in ray.wait(overdue, num_returns=len(overdue), timeout=0)[1] if overdue else ():
            member = self._calls.pop(reference)
            ray.kill(member.actor)
            schedule.failed(member.task, f"its worker gave no answer in {self._resources.shard_timeout:g} s")

    def _staff(self, schedule: Schedule) -> None:
        """Start as many actors as there is room and work for."""
        busy = sum(member.task is not None for member in self._calls.values())
        if busy or self._idle:
            self._last_staffed = time.monotonic()
        elif time.monotonic() - self._last_staffed > START_TIMEOUT_S:
            raise IncompleteError(
                f"No worker could start for {START_TIMEOUT_S} s: the cluster is busy or has lost its nodes. "
                "Run the same command again when it has room."
            )
        room = self._slot.room(live_nodes())
        wanted = min(room, self._resources.workers or room, busy + schedule.waiting)
        schedule.places = max(schedule.places, wanted)
        for _ in range(wanted - len(self._calls) - len(self._idle)):
            actor = Actor.options(num_cpus=self._slot.cpus, num_gpus=self._slot.gpus).remote()  # type: ignore[attr-defined]
            self._calls[actor.start.remote(*self._start)] = _Member(actor)

    def _assign(self, schedule: Schedule) -> None:
        while self._idle and (task := schedule.take()):
            sent = task if self._idle[-1].sees_run else task.portable()
            member = self._idle.pop()
            member.task, member.deadline = task, time.monotonic() + self._resources.shard_timeout
            self._calls[member.actor.run.remote(sent)] = member

    def _answered(self, schedule: Schedule) -> list["ray.ObjectRef[Any]"]:
        patience_s = 0 if self._idle and schedule.waiting else 0.2
        if not (pending := list(self._calls)):
            time.sleep(patience_s)
            return []
        ray.wait(pending, timeout=patience_s)
        return ray.wait(pending, num_returns=len(pending), timeout=0)[0]

    def _settle(self, schedule: Schedule, reference: "ray.ObjectRef[Any]") -> None:
        member = self._calls.pop(reference)
        task, member.task = member.task, None
        try:
            answer = ray.get(reference)
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else None
            if not isinstance(cause, DensedetError):  # after a CUDA error the whole process is unusable
                ray.kill(member.actor)
                schedule.failed(task, cause or "its worker died")
                return
            answer = cause
        self._idle.append(member)
        if task:
            schedule.succeeded(task, answer)
        elif isinstance(answer, DensedetError):
            raise answer
        else:
            member.sees_run = answer
