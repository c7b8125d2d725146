"""A pool of actors, each with one task in flight, that grows with the cluster and replaces its dead."""

import math
import time
from collections import deque
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from densedet.errors import DensedetError, IncompleteError, InputError
from densedet.options.runs import Resources
from densedet.pipeline.ray import sharing
from densedet.pipeline.ray.cluster import LAUNCH_TIMEOUT_S, START_TIMEOUT_S, Node, Slot, live_nodes
from densedet.pipeline.ray.nodes import differences, inspect_nodes, versions
from densedet.pipeline.schedule import Capacity, Schedule, Setup, Task
from densedet.pipeline.stage import Worker
from densedet.progress import say
from densedet.storage.location import cause_of
from densedet.threads import cores

WORK_FOR_EACH_S = 30
"""An autoscaler is asked for no more workers than would each have this much left to do."""
_FIRST_GROWTH = 8
"""Nor for more new ones at a time than this, or than there are already."""
_CHECK_EVERY_S = 1


@ray.remote(max_restarts=0, max_task_retries=0)  # the schedule owns the retries
class Actor:
    def start(
        self, setup: list["ray.ObjectRef[Setup]"], expected: dict[str, str], slot: Slot, threads: int | None
    ) -> bool:
        """As `sees_run`.

        The setup comes in a list so that Ray unpickles it only after the versions are known to agree.
        """
        if unequal := differences(versions(), expected):
            raise InputError(f"A worker has {'; '.join(unequal)}. Install the driver's versions on every node.")
        stages, photos, self._run = ray.get(setup[0])
        try:
            if photos and not photos.exists():
                raise InputError(f"A worker cannot see {photos}. Use S3, or mount it at that path on every node.")
        except OSError as error:
            raise InputError(f"A worker cannot read {photos}: {cause_of(error)}. Give every node access.") from None
        here = ray.get_runtime_context().get_node_id()
        node = next(node["Resources"] for node in ray.nodes() if node["NodeID"] == here) if slot.gpus else {}
        self._worker = Worker(stages, threads or min(slot.cores_on(node), cores()))
        return self.sees_run()

    def sees_run(self) -> bool:
        try:
            return bool(self._run and self._run.is_file())
        except OSError:  # a worker needs no right to the run
            return False

    def run(self, task: Task) -> Any:
        return task.run(self._worker)


@dataclass
class _Member:
    actor: Any
    sees_run: bool | None = None
    """None until it has started."""
    task: Task | None = None
    """None while the actor starts, or is idle."""
    deadline: float = float("inf")
    since: float = 0


class Pool:
    """Its actors last from one schedule to the next."""

    def __init__(self, setup: Setup, slot: Slot, resources: Resources, *, grows: bool) -> None:
        """`grows` says that an autoscaler adds nodes for actors that find no room."""
        self._slot, self._resources, self._grows = slot, resources, grows
        self._setup, self._versions = [ray.put(setup)], versions()
        may_share = slot.gpus and resources.gpus_per_worker is None and resources.workers is None
        self._gpu_bytes = sharing.gpu_bytes(setup.stages) if may_share else None
        """Until the slot has been cut to the GPU nodes, which may be yet to come."""
        self._calls: dict[ray.ObjectRef[Any], _Member] = {}
        self._idle: list[_Member] = []
        self._last_staffed, self._had_room = 0.0, True
        self._task_seconds: deque[float] = deque(maxlen=32)

    def capacity(self) -> Capacity:
        self._share_gpus(nodes := live_nodes())
        workers = max(self._slot.room(nodes), _FIRST_GROWTH if self._grows else 1)
        cores = [self._slot.cores_on(node) for node in nodes if self._slot.room([node])]
        return Capacity(self._resources.workers or workers, self._resources.threads_per_worker or max(cores, default=1))

    def run(self, schedule: Schedule) -> Generator[tuple[Task, Any], None, None]:
        checked, self._last_staffed = -float("inf"), time.monotonic()
        self._task_seconds.clear()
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
            if self._grows and ray.is_initialized():
                self._withdraw(self._slot.room(live_nodes()))

    def close(self) -> None:
        for member in [*self._idle, *self._calls.values()]:
            ray.kill(member.actor)
        self._idle, self._calls = [], {}

    def _share_gpus(self, nodes: list[Node]) -> None:
        """Once there are GPU nodes. The actors that asked for them have had no task yet, and make way."""
        if self._gpu_bytes is None or not self._slot.room(nodes):
            return
        here = ray.get_runtime_context().get_node_id()
        is_alone = all(node["NodeID"] == here for node in ray.nodes())
        sizes = [sharing.smallest_gpu()] if is_alone else [each.found for each in inspect_nodes(sharing.smallest_gpu)]
        count = sharing.actors_per_gpu(nodes, self._slot.cpus, self._gpu_bytes, min(filter(None, sizes), default=None))
        self._slot, self._gpu_bytes = self._slot.shared_by(count), None
        self.close()

    def _drop_hung(self, schedule: Schedule) -> None:
        overdue = [reference for reference, member in self._calls.items() if time.monotonic() > member.deadline]
        for reference in ray.wait(overdue, num_returns=len(overdue), timeout=0)[1] if overdue else ():
            member = self._calls.pop(reference)
            ray.kill(member.actor)
            self._check_idle()
            if member.task:
                schedule.failed(member.task, f"its worker gave no answer in {self._resources.shard_timeout:g} s")

    def _check_idle(self) -> None:
        """A lost node takes its idle actors with it. Handing them a photo would use up its tries."""
        while self._idle:
            member = self._idle.pop()
            member.deadline = time.monotonic() + self._resources.shard_timeout
            self._calls[member.actor.sees_run.remote()] = member

    def _staff(self, schedule: Schedule) -> None:
        """Start as many actors as there is work and room for. Those beyond the room make an autoscaler add nodes."""
        busy = sum(member.task is not None for member in self._calls.values())
        timeout_s = LAUNCH_TIMEOUT_S if self._grows else START_TIMEOUT_S
        if busy or self._idle:
            self._last_staffed = time.monotonic()
        elif time.monotonic() - self._last_staffed > timeout_s:
            raise IncompleteError(
                f"No worker could start for {timeout_s} s: the cluster is busy or has no nodes for one (see `ray "
                "status`). Run the same command again when it has room."
            )
        self._share_gpus(nodes := live_nodes())
        room, tasks = self._slot.room(nodes), busy + schedule.waiting
        if self._had_room and not room:
            say(f"Waiting for a {'GPU ' * bool(self._slot.gpus)}node to join the cluster.")
        self._had_room = room > 0
        most = self._resources.workers or max(room, self._worthwhile(tasks, room))
        wanted = min(most, tasks) if self._grows else min(most, tasks, room)
        schedule.places = max(schedule.places, min(wanted, room))
        self._withdraw(max(wanted, room))
        for _ in range(wanted - len(self._calls) - len(self._idle)):
            actor = Actor.options(num_cpus=self._slot.cpus, num_gpus=self._slot.gpus).remote()  # type: ignore[attr-defined]
            start = actor.start.remote(self._setup, self._versions, self._slot, self._resources.threads_per_worker)
            self._calls[start] = _Member(actor)

    def _worthwhile(self, tasks: int, room: int) -> int:
        """How many workers the rest of the work is worth, by the pace so far."""
        seconds = tasks * sum(self._task_seconds) / max(len(self._task_seconds), 1)
        return min(max(math.ceil(seconds / WORK_FOR_EACH_S), 1), room + max(room, _FIRST_GROWTH))

    def _withdraw(self, keep: int) -> None:
        """Give up the latest of the actors that have not started, until the pool is no larger than this."""
        waiting = [reference for reference, member in self._calls.items() if member.sees_run is None]
        while waiting and len(self._calls) + len(self._idle) > keep:
            ray.kill(self._calls.pop(waiting.pop()).actor)

    def _assign(self, schedule: Schedule) -> None:
        while self._idle and self._gpu_bytes is None and (task := schedule.take()):
            sent = task if self._idle[-1].sees_run else task.portable()
            member = self._idle.pop()
            member.task, member.since = task, time.monotonic()
            member.deadline = member.since + self._resources.shard_timeout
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
                self._check_idle()
                if task or member.sees_run is None:
                    schedule.failed(task, cause or "its worker died")
                return
            answer = cause
        self._idle.append(member)
        if task:
            self._task_seconds.append(time.monotonic() - member.since)
            schedule.succeeded(task, answer)
        elif isinstance(answer, DensedetError):
            raise answer
        else:
            member.sees_run = answer
