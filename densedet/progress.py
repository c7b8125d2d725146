"""Progress bars and messages. They go to stderr, so that stdout holds results alone."""

import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")

LOG_INTERVAL_S = 30
BAR_DELAY_S = 0.3
"""Work that is over sooner shows no bar, and is spared the import of rich."""
_QUIET = ContextVar("quiet", default=False)
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """With control characters spelled out, so that a file's name cannot move the cursor or retitle the terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


@contextmanager
def quietly() -> Iterator[None]:
    """Without this thread's messages and bars."""
    token = _QUIET.set(True)
    try:
        yield
    finally:
        _QUIET.reset(token)


def say(message: str) -> None:
    if not _QUIET.get():
        print(printable(message), file=sys.stderr, flush=True)


class Bar:
    """A bar on a terminal; a line now and then in a log."""

    def __init__(self, title: str, total: int, done: float, unit: str = "") -> None:
        self._title, self._total, self._done, self._unit = title, total, done, unit
        self._first = time.monotonic(), done
        self._since, self._on_terminal = time.monotonic(), sys.stderr.isatty() and not _QUIET.get()
        self._progress: Progress | None = None

    def advance(self, steps: float = 1, note: str = "") -> None:
        self._done += steps
        waited = time.monotonic() - self._since
        if self._on_terminal and waited > BAR_DELAY_S:
            self._progress = self._progress or self._shown()
            self._progress.update(self._progress.task_ids[0], completed=self._done, note=note)
        elif waited > LOG_INTERVAL_S:
            say(f"{self._title}: {self._done:,.0f}{self._of_total()} {note}".rstrip() + self._time_left())
            self._since = time.monotonic()

    def _of_total(self) -> str:
        return self._unit or f"/{self._total:,}"

    def _time_left(self) -> str:
        began, first = self._first
        if not first < self._done < self._total:
            return ""
        seconds = (time.monotonic() - began) / (self._done - first) * (self._total - self._done)
        return f" ({timedelta(seconds=round(seconds))} left)"

    def close(self) -> None:
        if self._progress:
            self._progress.stop()

    def _shown(self) -> "Progress":
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

        progress = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TextColumn("{task.completed:.0f}" + self._unit) if self._unit else MofNCompleteColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.fields[note]}", markup=False),
            console=Console(stderr=True, highlight=False, soft_wrap=True),
            transient=True,
            redirect_stdout=False,
        )
        progress.add_task(self._title, total=self._total, completed=int(self._done), note="")
        progress.start()
        return progress


@contextmanager
def bar(title: str, total: int, done: float = 0, unit: str = "") -> Iterator[Bar]:
    """With a `unit`, such as %, the total is not shown."""
    progress = Bar(title, total, done, unit)
    try:
        yield progress
    finally:
        progress.close()


def track(items: Iterable[Item], title: str, total: int) -> Iterator[Item]:
    with bar(title, total) as progress:
        for item in items:
            yield item
            progress.advance()
