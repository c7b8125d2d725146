"""Which task runs next, and what follows a failure: at least once in execution, exactly once in result."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from densedet.errors import IncompleteError
from densedet.pipeline.stage import Stage, Worker
from densedet.progress import say
from densedet.storage.location import Location

ATTEMPTS = 2
"""A task that cannot be split is given up when it has cost this many workers."""
PATIENCE = 10
"""Workers lost in a row, beyond one for each place in the pool, before the run stops."""


class Setup(NamedTuple):
    """What every worker is given once."""

    stages: Sequence[Stage] = ()
    photos: Location | None = None
    """A worker must be able to see this."""
    run: Location | None = None
    """A file in the run's folder. A worker that cannot see it is sent what it needs from there."""


class Capacity(NamedTuple):
    workers: int
    """How many tasks run at once."""
    cores: int
    """That one task has."""


class Task(ABC):
    """It returns its result and writes nothing, so a late or lost worker can do no harm."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def run(self, worker: Worker) -> Any: ...

    def split(self) -> Sequence[Self]:
        """Smaller tasks that do the same, if there are any."""
        return ()

    def portable(self) -> Self:
        """With all that it reads from the run's folder, for a worker that cannot see it."""
        return self


class GivenUp(NamedTuple):
    cause: str


class Schedule:
    """A task that costs a worker is run again in pieces, so that the cause fails alone."""

    def __init__(self, tasks: Iterable[Task], count: int) -> None:
        """Tasks are drawn only as workers fall free. `count` says about how many there are."""
        self.finished: deque[tuple[Task, Any]] = deque()
        """Each task with its result, with `GivenUp`, or with the `DensedetError` that it raised."""
        self.places = 0
        """The most workers that there have been."""
        self._fresh, self._undrawn = iter(tasks), count
        self._retries: deque[Task] = deque()
        self._second_tries: deque[Task] = deque()
        self._failed: list[Task] = []
        self._running = self._lost_in_a_row = 0
        self._drained = False

    @property
    def is_over(self) -> bool:
        return not (self._running or self.waiting)

    @property
    def waiting(self) -> int:
        return len(self._retries) + len(self._second_tries) + (0 if self._drained else max(self._undrawn, 1))

    def take(self) -> Task | None:
        task = self._retries.popleft() if self._retries else next(self._fresh, None)
        if task is None:
            self._drained = True
            task = self._second_tries.popleft() if self._second_tries else None
        self._undrawn -= 1
        self._running += task is not None
        return task

    def succeeded(self, task: Task, result: Any) -> None:
        self._running -= 1
        self._lost_in_a_row = 0
        self.finished.append((task, result))

    def failed(self, task: Task | None, cause: str | BaseException) -> None:
        """A worker died, hung or raised while it held this task or, without one, while it started."""
        if isinstance(cause, BaseException):
            cause = f"its worker raised {type(cause).__name__}: {cause}"
        say(f"{task.name if task else 'Starting'}: {cause}.")
        self._lost_in_a_row += 1
        if self._lost_in_a_row > PATIENCE + self.places:
            raise IncompleteError(
                f"{self._lost_in_a_row} workers were lost in a row; the last time, {cause}. Check the nodes' memory "
                "and installation, then run the same command again."
            )
        if task is None:
            return
        self._running -= 1
        if pieces := task.split():
            self._retries.extend(pieces)
        elif sum(task is earlier for earlier in self._failed) + 1 < ATTEMPTS:
            self._failed.append(task)
            self._second_tries.append(task)  # last, so that one dying node is not both attempts
        else:
            self.finished.append((task, GivenUp(f"{cause}, on each of {ATTEMPTS} tries")))
