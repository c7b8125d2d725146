"""COCO's interpolated precision, from pages of ranked detections that workers sweep side by side.

The driver only counts each page's true and false positives, which tells the next page where its curves stand. The sweep
also gives each photo's influence on AP: the derivative of AP with respect to that photo's weight.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from densedet.boxes import Floats, Ints
from densedet.compiled import compiled
from densedet.evaluation.matching import AREA_RANGES, CURVES, IOU_THRESHOLDS, ONE_RANGE
from densedet.evaluation.ranking import Ranking, fields, sort_records

RECALLS = np.linspace(0, 1, 101)
_EPSILON = np.spacing(1.0)
_THRESHOLDS = len(IOU_THRESHOLDS)

Mapper = Callable[[Callable[[Any], Any], Iterable[Any], int], Iterable[Any]]
"""Applies a function to a given number of items, and yields the results in any order."""


class Curves(NamedTuple):
    precision: Floats
    """Classes x area ranges x IoU thresholds x recalls; NaN where a class has no label in a range."""
    photo_influence: Floats
    """For each photo, the influence of its detections on the sum of the classes' APs."""
    class_influence: Floats
    """The same, summed by class. It equals each class's AP without interpolation."""


@dataclass(frozen=True)
class _Page:
    records: Ints
    classes: slice
    photos: int
    positives: Ints
    """Labels: the page's classes x area ranges."""
    counts: Ints
    """Of this page's detections and all better ones: the page's classes x (true positives, all judged) x curves."""
    tails: Floats
    """Sums over the true positives of worse pages: the page's classes x (1 / rank, precision / rank) x thresholds."""


def precision_curves(ranking: Ranking, positives: Ints, counts: Ints, photos: int, mapper: Mapper) -> Curves:
    """`positives` is classes x area ranges, and `counts` is what `count_outcomes` gives for all the records."""
    classes = len(positives)
    peaks = np.zeros((classes, CURVES, len(RECALLS)))
    by_photo, by_class = np.zeros(photos), np.zeros(classes)
    pages = _pages(ranking, positives, counts.copy(), photos)
    for span, page_peaks, photo_influence, class_influence in mapper(_swept, pages, ranking.page_count()):
        np.maximum(peaks[span], page_peaks, out=peaks[span])
        by_photo += photo_influence
        by_class[span] += class_influence
    precision = peaks.reshape(classes, len(AREA_RANGES), _THRESHOLDS, len(RECALLS))
    precision[positives == 0] = np.nan
    return Curves(precision, by_photo, by_class)


def count_outcomes(records: Ints, classes: int) -> Ints:
    """Classes x (true positives, detections that are not ignored) x curves."""
    counts, named = np.zeros((classes, 2, CURVES), np.int64), fields(records)
    _count(named["label"].astype(np.int64), records, counts)
    return counts


def _pages(ranking: Ranking, positives: Ints, remaining: Ints, photos: int) -> Iterator[_Page]:
    tails = np.zeros((len(positives), 2, _THRESHOLDS))
    for records in ranking.pages(len(positives)):
        labels = fields(records)["label"]
        span = slice(int(labels.min()), int(labels.max()) + 1)
        yield _Page(records, span, photos, positives[span], remaining[span].copy(), tails[span].copy())
        if ranking.page_count() > 1:  # only then can a class go on in the next page
            counts = count_outcomes(records, span.stop)[span]
            remaining[span] -= counts
            tails[span] += _tail(remaining[span, :, :_THRESHOLDS], counts[..., :_THRESHOLDS])


def _tail(before: Ints, within: Ints) -> Floats:
    """A page's share of `_Page.tails`, as if its true positives were evenly spread. Only intervals depend on it."""
    right, start = before[:, 0], np.maximum(before[:, 1], 1)
    density, end = within[:, 0] / np.maximum(within[:, 1], 1), start + within[:, 1]
    inverse_ranks = density * np.log(end / start)
    precisions = density * ((right - density * start) * (1 / start - 1 / end) + inverse_ranks)
    return np.stack([inverse_ranks, precisions], axis=1)


def _swept(page: _Page) -> tuple[slice, Floats, np.ndarray, np.ndarray]:
    records = sort_records(page.records)
    named, classes = fields(records), len(page.positives)
    labels = named["label"].astype(np.int64) - page.classes.start
    peaks, influence = np.zeros((classes, CURVES, len(RECALLS))), np.zeros(len(records))
    _sweep(labels, records, page.positives.copy(), page.counts.copy(), page.tails.copy(), peaks, influence)
    envelope = np.maximum.accumulate(peaks[..., ::-1], axis=-1)[..., ::-1]
    by_photo, by_class = np.bincount(named["photo"], influence, page.photos), np.bincount(labels, influence, classes)
    return page.classes, envelope, by_photo, by_class


@compiled
def _count(labels: Ints, records: Ints, counts: Ints) -> None:
    for row in range(len(labels)):
        right, judged = counts[labels[row], 0], counts[labels[row], 1]
        hits, kept = records[row, 2], ~records[row, 3]
        for curve in range(CURVES):
            right[curve] += hits >> curve & 1
            judged[curve] += kept >> curve & 1


@compiled
def _sweep(
    labels: Ints, records: Ints, positives: Ints, counts: Ints, tails: Floats, peaks: Floats, influence: Floats
) -> None:
    """Walk from the worst detection to the best, counting down.

    Precision peaks at a true positive, so `peaks` keeps the highest one between each recall step and the next. A
    detection's rank on a curve is the curve's count, less those `passed` in its area range, plus those of them that the
    curve ignored. So a plain false positive touches nothing but `passed`.
    """
    passed = np.zeros(positives.shape, np.int64)
    steps = np.full((len(positives), CURVES), len(RECALLS) - 1)
    costs = np.array([tails[label, 1].sum() for label in range(len(positives))])
    for row in range(len(labels)):
        label, effect = labels[row], 0.0
        for size in range(len(AREA_RANGES)):
            curve = size * _THRESHOLDS
            hit, ignored = records[row, 2] >> curve & ONE_RANGE, records[row, 3] >> curve & ONE_RANGE
            if ignored == ONE_RANGE:
                continue
            while hit | ignored:
                if hit & 1:
                    right, rank = counts[label, 0, curve], counts[label, 1, curve] - passed[label, size]
                    precision, recall = right / (rank + _EPSILON), right / positives[label, size]
                    step = steps[label, curve]
                    while RECALLS[step] > recall:
                        step -= 1
                    steps[label, curve], peaks[label, curve, step] = step, max(peaks[label, curve, step], precision)
                    counts[label, 0, curve] -= 1
                    if size == 0:  # it adds its own precision, and raises that of every worse true positive
                        inverse = 1 / rank
                        tails[label, 0, curve] += inverse
                        tails[label, 1, curve] += precision * inverse
                        costs[label] += precision * inverse
                        effect += precision + tails[label, 0, curve]
                elif ignored & 1:
                    counts[label, 1, curve] += 1
                    effect += tails[label, 1, curve] if size == 0 else 0.0
                curve, hit, ignored = curve + 1, hit >> 1, ignored >> 1
            passed[label, size] += 1
            if size == 0:  # like any detection, it pushes every worse true positive down a rank
                influence[row] = (effect - costs[label]) / (_THRESHOLDS * max(positives[label, 0], 1))
