"""A pool of actors, each with one task in flight, that grows with the cluster and replaces its dead."""

import time
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from densedet.distributed.actor import Actor, versions
from densedet.distributed.resources import Node, Slot
from densedet.errors import DensedetError, IncompleteError
from densedet.options.runs import Resources
from densedet.progress import say
from densedet.runs.schedule import Schedule
from densedet.runs.tasks import Task, WorkerFactory

START_TIMEOUT_S = 300
"""How long a run waits with no worker at all."""
PATIENCE = 10
"""Workers lost in a row, beyond one for each place in the pool, before the run stops."""
_SURVEY_EVERY_S = 1


@dataclass(frozen=True)
class _Call:
    actor: Any
    task: Task | None
    """None while the actor starts."""
    deadline: float


def _nodes() -> list[Node]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


class Pool:
    def __init__(self, factory: WorkerFactory, schedule: Schedule, resources: Resources) -> None:
        self._schedule, self._resources = schedule, resources
        self._slot = Slot.on(_nodes(), resources)
        self._start = ([ray.put(factory)], versions(), self._slot.device, self._slot.cpus)
        self._calls: dict[ray.ObjectRef[Any], _Call] = {}
        self._idle: list[Any] = []
        self._lost_in_a_row = self._largest = 0
        self._last_staffed = time.monotonic()

    def run(self) -> None:
        surveyed = -float("inf")
        try:
            while not self._schedule.is_over:
                if time.monotonic() - surveyed > _SURVEY_EVERY_S:
                    self._survey()
                    surveyed = time.monotonic()
                self._assign()
                for call in self._answered():
                    self._settle(call)
        finally:
            for actor in self._idle + [call.actor for call in self._calls.values()]:
                ray.kill(actor)

    def _survey(self) -> None:
        """Drop hung actors, and start as many as there is room and work for."""
        now = time.monotonic()
        overdue = [reference for reference, call in self._calls.items() if now > call.deadline]
        for reference in ray.wait(overdue, num_returns=len(overdue), timeout=0)[1] if overdue else ():
            self._lose(self._calls.pop(reference), f"its worker gave no answer in {self._resources.shard_timeout:g} s")

        busy = sum(call.task is not None for call in self._calls.values())
        if busy or self._idle:
            self._last_staffed = now
        elif now - self._last_staffed > START_TIMEOUT_S:
            raise IncompleteError(
                f"No worker could start for {START_TIMEOUT_S} s: the cluster is busy or has lost its nodes. "
                "Run the same command again when it has room."
            )
        room = self._slot.room(_nodes())
        wanted = min(room, self._resources.workers or room, busy + self._schedule.waiting)
        self._largest = max(self._largest, wanted)
        for _ in range(wanted - len(self._calls) - len(self._idle)):
            actor = Actor.options(num_cpus=self._slot.cpus, num_gpus=self._slot.gpus).remote()  # type: ignore[attr-defined]
            self._calls[actor.start.remote(*self._start)] = _Call(actor, None, float("inf"))

    def _assign(self) -> None:
        while self._idle and (task := self._schedule.take()):
            actor = self._idle.pop()
            self._calls[actor.run.remote(task)] = _Call(actor, task, time.monotonic() + self._resources.shard_timeout)

    def _answered(self) -> list["ray.ObjectRef[Any]"]:
        if not (pending := list(self._calls)):
            time.sleep(0.1)
            return []
        ray.wait(pending, timeout=0.2)
        return ray.wait(pending, num_returns=len(pending), timeout=0)[0]

    def _settle(self, reference: "ray.ObjectRef[Any]") -> None:
        call = self._calls.pop(reference)
        try:
            done = ray.get(reference)
        except RayTaskError as error:
            self._raised(call, error.cause)
        except RayError:
            self._lose(call, "its worker died")
        else:
            self._idle.append(call.actor)
            if call.task:
                self._lost_in_a_row *= call.task.given_up is not None  # giving a photo up is no sign of health
                self._schedule.succeeded(call.task, done)

    def _raised(self, call: _Call, error: BaseException) -> None:
        if not isinstance(error, DensedetError):  # after a CUDA error the whole process is unusable
            self._lose(call, f"its worker raised {type(error).__name__}: {error}")
            return
        self._idle.append(call.actor)
        if call.task is None:
            raise error
        self._schedule.abandon(call.task, str(error))

    def _lose(self, call: _Call, cause: str) -> None:
        ray.kill(call.actor)
        say(f"{call.task.shard.name if call.task else 'Starting'}: {cause}. Trying again on a new one.")
        if call.task:
            self._schedule.failed(call.task, cause)
        self._lost_in_a_row += 1
        if self._lost_in_a_row > PATIENCE + self._largest:
            raise IncompleteError(
                f"{self._lost_in_a_row} workers were lost in a row; the last time, {cause}. Check the nodes' memory "
                "and installation, then run the same command again."
            )
