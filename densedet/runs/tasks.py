"""What passes between a driver and its workers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from densedet.storage.sets import Shard


@dataclass(frozen=True)
class Task:
    """A whole shard or, once that has failed, one of its photos."""

    index: int
    shard: Shard
    rows: range
    given_up: str | None = None
    """If set, the photo is not opened: it is recorded as failed for this reason."""


@dataclass(frozen=True)
class Done:
    table: pa.Table
    seconds: dict[str, float]


class Worker(Protocol):
    """It returns its results and writes nothing, so a late or lost worker can do no harm."""

    def run(self, task: Task) -> Done: ...


WorkerFactory = Callable[[str, int | None], Worker]
"""Builds a worker where it will run, from its device (`cpu` or `cuda`) and its number of threads."""
