"""Keeping OpenCV and NumPy on the thread that calls them, since photos and visits are already spread over the cores."""

from functools import cache
from typing import Any

import cv2

from densedet.media.process_wide import ProcessWide, Restore


def _limit_opencv() -> Restore:
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    return lambda: cv2.setNumThreads(before)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


one_opencv_thread = ProcessWide(_limit_opencv)
one_blas_thread = ProcessWide(lambda: _blas().limit(limits=1).restore_original_limits)
"""Where two threads multiply small matrices at once, OpenBLAS's own threads make that twenty times as slow."""
