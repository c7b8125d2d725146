"""The gate on speed. Two models take turns on the same photos, so whatever else the machine does slows both alike."""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from densedet.evaluation.gate import Check

PHOTOS = 12
_FEWEST_PAIRS, _MOST_PAIRS, _SECONDS = 4, 2000, 60
"""Timing ends at the latest after so many pairs, or after that time once the fewest are done."""
_SURE = 4
"""It ends sooner once every photo has had a turn, and the mean is so many standard errors from the tolerance."""
_NOTICED_SECONDS = 0.002
"""A model that needs less than this more for a photo passes, whatever share that is."""

Detector = Callable[[bytes], object]


def speed_check(baseline: Detector, run: Detector, photos: Sequence[bytes], tolerance: float) -> Check:
    """The run's time as a share of the baseline's: the geometric mean over pairs of turns."""
    for detect in (baseline, run):  # a first call loads, compiles and allocates
        detect(photos[0])
    started, pairs = time.monotonic(), list[tuple[float, float]]()
    while True:
        rounds, place = divmod(len(pairs), len(photos))
        order = 1 if (rounds + place) % 2 else -1  # the second finds the photo in the caches
        before, after = [_seconds(detect, photos[place]) for detect in (baseline, run)[::order]][::order]
        pairs.append((before, after))
        if len(pairs) < _FEWEST_PAIRS:
            continue
        logarithms = np.diff(np.log(pairs))
        mean, error = logarithms.mean(), logarithms.std(ddof=1) / math.sqrt(len(pairs))
        is_clear = len(pairs) >= PHOTOS and abs(mean - math.log1p(tolerance)) > _SURE * error
        if is_clear or len(pairs) >= _MOST_PAIRS or time.monotonic() - started > _SECONDS:
            break
    change, low, high = np.expm1(mean + error * np.array([0, -1.96, 1.96]))
    is_slower = change > tolerance and low > 0 and np.diff(pairs).mean() > _NOTICED_SECONDS
    return Check(
        metric="speed",
        baseline=1,
        run=1 + change,
        change=change,
        interval=(low, high),
        tolerance=tolerance,
        passed=not is_slower,
    )


def _seconds(detect: Detector, photo: bytes) -> float:
    started = time.perf_counter()
    detect(photo)
    return time.perf_counter() - started
