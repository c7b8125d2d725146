"""Keeping OpenCV and NumPy on the thread that calls them, since photos and visits are already spread over the cores."""

import threading
from collections.abc import Callable
from contextlib import ContextDecorator
from functools import cache
from typing import Any

import cv2

Restore = Callable[[], object]


class _OneThread(ContextDecorator):
    """A library has one count for the whole process. The last thread to leave puts the calling program's back."""

    def __init__(self, limit: Callable[[], Restore]) -> None:
        self._lock, self._inside, self._limit = threading.Lock(), 0, limit

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._restore = self._limit()
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._restore()


def _limit_opencv() -> Restore:
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    return lambda: cv2.setNumThreads(before)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


one_opencv_thread = _OneThread(_limit_opencv)
one_blas_thread = _OneThread(lambda: _blas().limit(limits=1).restore_original_limits)
"""Where two threads multiply small matrices at once, OpenBLAS's own threads make that twenty times as slow."""
