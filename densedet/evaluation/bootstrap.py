"""How much the metrics would vary with another draw of photos.

Photos are resampled by their position, from a fixed seed. So two runs on the same photos get the same draws, and the
difference of their deviations is a paired bootstrap.
"""

import numpy as np

from densedet.boxes import Floats, Ints
from densedet.evaluation.scorer import Scores

RESAMPLES = 1000
MAX_UNITS = 1024
"""More photos than this are dealt into this many groups, which are resampled whole. The variance stays the same."""


def deviations(scores: Scores, order: Ints | slice = slice(None)) -> dict[str, Floats]:
    """For each metric, every resample's value minus the value on the photos as they are.

    A resample's count errors are exact. Its AP is the first-order one, from each photo's influence. `order`
    rearranges the photos, to pair them with another run's.
    """
    errors = scores.count_errors[order].astype(np.float64)
    units = min(len(errors), MAX_UNITS)
    # Dealt at random: in name order, the photos of one camera or bay may recur at a fixed distance.
    rng = np.random.default_rng(0)
    unit_of = rng.permutation(len(errors)) % units
    values = (np.ones(len(errors)), np.abs(errors), errors**2, errors, scores.influence[order])
    draws = np.vstack([np.arange(units), rng.integers(0, units, (RESAMPLES, units))])
    photos, absolute, squared, signed, ap = (np.bincount(unit_of, each)[draws].sum(axis=1) for each in values)
    resampled = {"mae": absolute / photos, "rmse": np.sqrt(squared / photos), "bias": signed / photos}
    resampled |= {} if scores.metrics.ap is None else {"ap": ap}
    return {name: value[1:] - value[0] for name, value in resampled.items()}


def interval(value: float, deviations: Floats) -> tuple[float, float]:
    """The central 95% of the resampled values."""
    tail = len(deviations) // 40
    low, high = value + np.sort(deviations)[[tail, -1 - tail]]
    return float(low), float(high)
