"""Interpolated precision in one pass over detections sorted by score."""

from collections.abc import Iterable

import numpy as np

from densedet.boxes import Floats, Ints
from densedet.compiled import compiled
from densedet.metrics.matching import AREA_RANGES, CURVES, IOU_THRESHOLDS

RECALLS = np.linspace(0, 1, 101)
_EPSILON = np.spacing(1.0)


def interpolated_precision(ranked: Iterable[np.ndarray], positives: Ints) -> Floats:
    """Classes x area ranges x IoU thresholds x recalls; NaN where a class has no label in a range.

    `ranked` yields chunks of `ranking.RECORD`, and `positives` counts the labels by class and area range.
    """
    classes = len(positives)
    right, judged, step = (np.zeros((classes, CURVES), np.int64) for _ in range(3))
    peaks = np.zeros((classes, CURVES, len(RECALLS)))
    for chunk in ranked:
        _advance(chunk["label"], chunk["hits"], chunk["ignored"], positives, right, judged, step, peaks)
    precision = np.maximum.accumulate(peaks[..., ::-1], axis=-1)[..., ::-1]
    precision = precision.reshape(classes, len(AREA_RANGES), len(IOU_THRESHOLDS), len(RECALLS))
    precision[positives == 0] = np.nan
    return precision


@compiled
def _advance(
    labels: Ints, hits: Ints, ignored: Ints, positives: Ints, right: Ints, judged: Ints, step: Ints, peaks: Floats
) -> None:
    """Precision peaks at a hit, so keep the highest one seen between each recall step and the next."""
    for row, label in enumerate(labels):
        for curve in range(CURVES):
            judged[label, curve] += 1 - (ignored[row] >> curve & 1)
            if hits[row] >> curve & 1:
                right[label, curve] += 1
                recall = right[label, curve] / positives[label, curve // len(IOU_THRESHOLDS)]
                while step[label, curve] + 1 < len(RECALLS) and RECALLS[step[label, curve] + 1] <= recall:
                    step[label, curve] += 1
                precision = right[label, curve] / (judged[label, curve] + _EPSILON)
                peaks[label, curve, step[label, curve]] = max(peaks[label, curve, step[label, curve]], precision)
