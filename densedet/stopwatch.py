"""Time spent, by step."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    """Threads may share one, and their times add up. A step's time leaves out that of the steps inside it."""

    def __init__(self) -> None:
        self._lock, self._thread = threading.Lock(), threading.local()
        self._seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def __call__(self, step: str) -> Iterator[None]:
        outer, self._thread.step = getattr(self._thread, "step", None), step
        start = time.perf_counter()
        try:
            yield
        finally:
            seconds, self._thread.step = time.perf_counter() - start, outer
            with self._lock:
                self._seconds[step] += seconds
                if outer:
                    self._seconds[outer] -= seconds

    def take(self) -> dict[str, float]:
        """The seconds of each step since the last call."""
        with self._lock:
            seconds, self._seconds = dict(self._seconds), defaultdict(float)
        return seconds
