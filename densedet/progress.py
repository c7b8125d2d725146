"""Progress bars and messages. They go to stderr, so that stdout holds results alone."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

Item = TypeVar("Item")

LOG_INTERVAL_S = 30
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    _console.print(message)


class Bar:
    """A bar on a terminal; a line now and then in a log."""

    def __init__(self, progress: Progress, title: str, total: int, done: int) -> None:
        self._progress, self._title, self._total, self._done = progress, title, total, done
        self._task = progress.add_task(title, total=total, completed=done, note="")
        self._logged = time.monotonic()

    def advance(self, steps: int = 1, note: str = "") -> None:
        self._done += steps
        self._progress.update(self._task, completed=self._done, note=note)
        if not _console.is_terminal and time.monotonic() - self._logged > LOG_INTERVAL_S:
            say(f"{self._title}: {self._done:,}/{self._total:,} {note}".rstrip())
            self._logged = time.monotonic()


@contextmanager
def bar(title: str, total: int, done: int = 0) -> Iterator[Bar]:
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    with Progress(*columns, console=_console, transient=True, disable=not _console.is_terminal) as progress:
        yield Bar(progress, title, total, done)


def track(items: Iterable[Item], title: str, total: int) -> Iterator[Item]:
    with bar(title, total) as progress:
        for item in items:
            yield item
            progress.advance()
