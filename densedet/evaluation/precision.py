"""Interpolated precision in one pass over detections sorted by score."""

from collections.abc import Iterable

import numpy as np

from densedet.boxes import Floats, Ints
from densedet.compiled import compiled
from densedet.evaluation.matching import AREA_RANGES, CURVES, IOU_THRESHOLDS, ONE_RANGE

RECALLS = np.linspace(0, 1, 101)
_EPSILON = np.spacing(1.0)


def interpolated_precision(ranked: Iterable[np.ndarray], positives: Ints) -> Floats:
    """Classes x area ranges x IoU thresholds x recalls; NaN where a class has no label in a range.

    `ranked` yields chunks of `ranking.RECORD`, and `positives` counts the labels by class and area range.
    """
    classes = len(positives)
    right, spared, step = (np.zeros((classes, CURVES), np.int64) for _ in range(3))
    met = np.zeros_like(positives)
    peaks = np.zeros((classes, CURVES, len(RECALLS)))
    for chunk in ranked:
        _advance(chunk["label"], chunk["hits"], chunk["ignored"], positives, met, right, spared, step, peaks)
    precision = np.maximum.accumulate(peaks[..., ::-1], axis=-1)[..., ::-1]
    precision = precision.reshape(classes, len(AREA_RANGES), len(IOU_THRESHOLDS), len(RECALLS))
    precision[positives == 0] = np.nan
    return precision


@compiled
def _advance(
    labels: Ints,
    hits: Ints,
    ignored: Ints,
    positives: Ints,
    met: Ints,
    right: Ints,
    spared: Ints,
    step: Ints,
    peaks: Floats,
) -> None:
    """Precision peaks at a hit, so keep the highest one seen between each recall step and the next.

    A curve has judged what its area range has `met`, less what it `spared`. Most detections touch nothing but `met`.
    """
    for row, label in enumerate(labels):
        for size in range(len(AREA_RANGES)):
            curve = size * len(IOU_THRESHOLDS)
            hit, excused = hits[row] >> curve & ONE_RANGE, ignored[row] >> curve & ONE_RANGE
            if excused == ONE_RANGE:
                continue
            met[label, size] += 1
            while hit | excused:
                spared[label, curve] += excused & 1
                if hit & 1:
                    right[label, curve] += 1
                    recall, at = right[label, curve] / positives[label, size], step[label, curve]
                    while at + 1 < len(RECALLS) and RECALLS[at + 1] <= recall:
                        at += 1
                    precision = right[label, curve] / (met[label, size] - spared[label, curve] + _EPSILON)
                    step[label, curve], peaks[label, curve, at] = at, max(peaks[label, curve, at], precision)
                curve, hit, excused = curve + 1, hit >> 1, excused >> 1
