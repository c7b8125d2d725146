"""Count errors, and the choice of a count threshold."""

from typing import NamedTuple

import numpy as np

from densedet.boxes import Flags, Floats, Ints
from densedet.compiled import compiled

THRESHOLDS = np.round(np.linspace(0.01, 0.99, 197), 3)


class CountErrors(NamedTuple):
    mae: float
    rmse: float
    bias: float
    """The mean of predicted minus true count."""


class CountTally:
    """Running count errors at each of several thresholds."""

    def __init__(self, thresholds: Floats = THRESHOLDS) -> None:
        self.thresholds = thresholds
        self.photos = 0
        self._sums = np.zeros((3, len(thresholds)), np.int64)

    def add(self, scores: Floats, true_count: int) -> Ints:
        """Add one photo, whose scores are best first, and return its error at each threshold."""
        self.photos += 1
        return _add_errors(scores, self.thresholds, true_count, self._sums)

    def errors(self) -> list[CountErrors]:
        means = (self._sums / self.photos).T.tolist()
        return [CountErrors(absolute, squared**0.5, signed) for absolute, squared, signed in means]

    def best_threshold(self) -> float:
        """The threshold of least MAE, averaged over its neighbours: with few photos the curve is jagged."""
        smooth = np.convolve(np.pad(self._sums[0], 4, "edge"), [1, 2, 3, 4, 5, 4, 3, 2, 1], "valid")
        least = np.flatnonzero(smooth == smooth.min())
        return float(self.thresholds[least[len(least) // 2]])


class F1Tally:
    """Running F1 at each of `THRESHOLDS`. Unlike in a count, a false box makes up for no miss."""

    def __init__(self) -> None:
        self._hits, self._boxes = np.zeros((2, len(THRESHOLDS)), np.int64)

    def add(self, scores: Floats, hits: Flags, true_count: int) -> None:
        """Add one photo, whose scores are best first."""
        counted = np.searchsorted(-scores, -THRESHOLDS, "right")
        self._hits += np.append(0, np.cumsum(hits))[counted]
        self._boxes += counted + true_count

    def best_threshold(self) -> float:
        """The middle of those that are within two standard errors of the best: the curve's top is flat."""
        f1 = 2 * self._hits / np.maximum(self._boxes, 1)
        best = f1.argmax()
        error = np.sqrt(f1[best] * (1 - f1[best]) / max(self._boxes[best] / 2, 1))
        near = THRESHOLDS[f1 >= f1[best] - 2 * error]
        return float(near[len(near) // 2])


@compiled
def _add_errors(scores: Floats, thresholds: Floats, true_count: int, sums: Ints) -> Ints:
    errors: Ints = np.searchsorted(-scores, -thresholds, "right") - true_count
    for place, error in enumerate(errors):
        sums[0, place] += abs(error)
        sums[1, place] += error**2
        sums[2, place] += error
    return errors
