"""Keeping OpenCV on the thread that calls it, since photos and visits are already spread over the cores."""

import threading
from contextlib import ContextDecorator

import cv2


class _OneThread(ContextDecorator):
    """OpenCV has one count for the whole process. The last thread to leave puts the calling program's back."""

    def __init__(self) -> None:
        self._lock, self._inside, self._before = threading.Lock(), 0, 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._before = cv2.getNumThreads()
                cv2.setNumThreads(1)
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                cv2.setNumThreads(self._before)


one_opencv_thread = _OneThread()
