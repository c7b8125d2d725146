"""Which task runs next, and what follows a failure: at least once in execution, exactly once in result."""

from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import replace

import pyarrow as pa

from densedet.errors import DensedetError
from densedet.runs.tasks import Done, Task
from densedet.stopwatch import total_seconds
from densedet.storage.sets import Shard, hash_names

ATTEMPTS = 2
"""A photo on its own is given up when it has cost this many workers."""


class Schedule:
    """A shard that costs a worker is run again photo by photo, so that the cause fails alone."""

    def __init__(self, shards: Mapping[int, Shard], on_finished: Callable[[int, Done], None]) -> None:
        self.abandoned: dict[int, str] = {}
        """The shards that cannot be finished, with the cause."""
        self._on_finished = on_finished
        self._queue = deque(Task(index, shard, range(shard.photos)) for index, shard in shards.items())
        self._parts: dict[int, dict[int, Done]] = {index: {} for index in shards}
        self._failures: Counter[tuple[int, int]] = Counter()

    @property
    def is_over(self) -> bool:
        return not self._parts

    @property
    def waiting(self) -> int:
        return len(self._queue)

    def take(self) -> Task | None:
        while self._queue:
            if (task := self._queue.popleft()).index in self._parts:
                return task
        return None

    def succeeded(self, task: Task, done: Done) -> None:
        if (parts := self._parts.get(task.index)) is None:
            return
        parts[task.rows.start] = done
        if len(task.rows) < task.shard.photos and len(parts) < task.shard.photos:
            return
        table = pa.concat_tables(parts[row].table for row in sorted(parts))
        if hash_names(table["id"].to_pylist()) != task.shard.ids_sha256:
            raise DensedetError(f"A worker returned other photos than those of {task.shard.name}.")
        del self._parts[task.index]
        self._on_finished(task.index, Done(table, total_seconds(part.seconds for part in parts.values())))

    def failed(self, task: Task, cause: str) -> None:
        """The worker died, hung or raised while it held this task."""
        if len(task.rows) > 1:
            self._queue.extendleft(replace(task, rows=range(row, row + 1)) for row in reversed(task.rows))
            return
        self._failures[task.index, task.rows.start] += 1
        failures = self._failures[task.index, task.rows.start]
        if failures < ATTEMPTS:
            self._queue.append(task)  # at the back, so that one dying node is not both attempts
        elif failures < 2 * ATTEMPTS:
            self._queue.append(replace(task, given_up=task.given_up or f"{cause}, on each of {ATTEMPTS} tries"))
        else:
            self.abandon(task, f"{task.shard.name} could not be read: {cause}.")

    def abandon(self, task: Task, cause: str) -> None:
        self.abandoned[task.index] = cause
        self._parts.pop(task.index, None)
