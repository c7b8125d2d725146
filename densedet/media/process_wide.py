"""Changing a library's setting for a while, where it has only one for the whole process."""

import threading
from collections.abc import Callable
from contextlib import ContextDecorator

Restore = Callable[[], object]


class ProcessWide(ContextDecorator):
    """The first thread to enter makes the change, and the last to leave puts the calling program's setting back."""

    def __init__(self, change: Callable[[], Restore]) -> None:
        self._lock, self._inside, self._change = threading.Lock(), 0, change

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._restore = self._change()
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._restore()
