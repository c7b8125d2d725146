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
from densedet.evaluation.costs import FIXES
from densedet.evaluation.matching import AREA_RANGES, CURVES, IOU_THRESHOLDS, ONE_RANGE
from densedet.evaluation.ranking import Ranking, fields, sort_records

RECALLS = np.linspace(0, 1, 101)
_EPSILON = np.spacing(1.0)
_THRESHOLDS = len(IOU_THRESHOLDS)
BITS = CURVES + len(FIXES)
"""In a record's masks: COCO's curves, and then one for each kind of error that is put right."""

Mapper = Callable[[Callable[[Any], Any], Iterable[Any], int], Iterable[Any]]
"""Applies a function to a given number of items, and yields the results in any order."""


class Grid(NamedTuple):
    """Where precision is read: at ten IoUs and 101 recalls."""

    ious: Floats
    recalls: Floats


COCO_GRID = Grid(IOU_THRESHOLDS, RECALLS)


class Labels(NamedTuple):
    """What recall is a share of."""

    by_size: Ints
    """Classes x area ranges."""
    by_fix: Ints
    """Classes x `FIXES`, or x 0 where no costs are wanted."""


class Curves(NamedTuple):
    precision: Floats
    """Classes x area ranges x IoU thresholds x recalls; NaN where a class has no label in a range."""
    fixed_ap50: Floats
    """Shaped as `Labels.by_fix`."""
    photo_influence: Floats
    """For each photo, the influence of its detections on the sum of the classes' APs."""
    class_influence: Floats
    """The same, summed by class. It equals each class's AP without interpolation."""


@dataclass(frozen=True)
class _Page:
    records: Ints
    classes: slice
    photos: int
    recalls: Floats
    labels: Labels
    """Of the page's classes."""
    counts: Ints
    """Of this page's detections and all better ones: the page's classes x (true positives, all judged) x `BITS`."""
    tails: Floats
    """Sums over the true positives of worse pages: the page's classes x (1 / rank, precision / rank) x thresholds."""


def precision_curves(
    ranking: Ranking, labels: Labels, counts: Ints, photos: int, recalls: Floats, mapper: Mapper
) -> Curves:
    """`counts` is what `count_outcomes` gives for all the records."""
    classes, fixes = labels.by_fix.shape
    peaks, fixed = np.zeros((classes, CURVES, len(recalls))), np.zeros((classes, fixes, len(recalls)))
    by_photo, by_class = np.zeros(photos), np.zeros(classes)
    pages = _pages(ranking, labels, counts.copy(), photos, recalls)
    for span, page_peaks, photo_influence, class_influence in mapper(_swept, pages, ranking.page_count()):
        np.maximum(peaks[span], page_peaks[:, :CURVES], out=peaks[span])
        np.maximum(fixed[span], page_peaks[:, CURVES:], out=fixed[span])
        by_photo += photo_influence
        by_class[span] += class_influence
    precision = peaks.reshape(classes, len(AREA_RANGES), _THRESHOLDS, len(RECALLS))
    precision[labels.by_size == 0] = np.nan
    return Curves(precision, fixed.mean(axis=-1), by_photo, by_class)


def count_outcomes(records: Ints, classes: int) -> Ints:
    """Classes x (true positives, detections that are not ignored) x `BITS`."""
    counts, named = np.zeros((classes, 2, BITS), np.int64), fields(records)
    _count(named["label"].astype(np.int64), records, counts)
    return counts


def _pages(ranking: Ranking, labels: Labels, remaining: Ints, photos: int, recalls: Floats) -> Iterator[_Page]:
    tails = np.zeros((len(remaining), 2, _THRESHOLDS))
    for records in ranking.pages(len(remaining)):
        classes = fields(records)["label"]
        span = slice(int(classes.min()), int(classes.max()) + 1)
        own = Labels(labels.by_size[span], labels.by_fix[span])
        yield _Page(records, span, photos, recalls, own, remaining[span].copy(), tails[span].copy())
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
    named, (classes, fixes) = fields(records), page.labels.by_fix.shape
    labels = named["label"].astype(np.int64) - page.classes.start
    peaks, influence = np.zeros((classes, CURVES + fixes, len(RECALLS))), np.zeros(len(records))
    # Copies, since what Ray hands a worker is read-only.
    given: tuple[np.ndarray, ...] = (*page.labels, page.recalls, page.counts, page.tails)
    by_size, by_fix, recalls, counts, tails = map(np.copy, given)
    _sweep(labels, records, by_size, recalls, counts, tails, peaks, influence)
    if fixes:
        _sweep_fixes(labels, records, by_fix, recalls, counts, peaks)
    envelope = np.maximum.accumulate(peaks[..., ::-1], axis=-1)[..., ::-1]
    by_photo, by_class = np.bincount(named["photo"], influence, page.photos), np.bincount(labels, influence, classes)
    return page.classes, envelope, by_photo, by_class


@compiled
def _count(labels: Ints, records: Ints, counts: Ints) -> None:
    for row in range(len(labels)):
        right, judged = counts[labels[row], 0], counts[labels[row], 1]
        hits, kept = records[row, 2], ~records[row, 3]
        for curve in range(BITS):
            right[curve] += hits >> curve & 1
            judged[curve] += kept >> curve & 1


@compiled
def _sweep(
    labels: Ints,
    records: Ints,
    positives: Ints,
    recalls: Floats,
    counts: Ints,
    tails: Floats,
    peaks: Floats,
    influence: Floats,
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
                    while recalls[step] > recall:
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


@compiled
def _sweep_fixes(labels: Ints, records: Ints, positives: Ints, recalls: Floats, counts: Ints, peaks: Floats) -> None:
    """As `_sweep`, for the curves of `FIXES`: a class and a curve at a time, since nothing ties them together."""
    bounds = np.searchsorted(labels, np.arange(len(positives) + 1))
    for label in range(len(positives)):
        for curve in range(CURVES, BITS):
            right, rank, total = counts[label, 0, curve], counts[label, 1, curve], positives[label, curve - CURVES]
            row, end = bounds[label], bounds[label + 1]
            for step in range(len(recalls) - 1, -1, -1):
                least = max(int(recalls[step] * total) - 1, 1)
                while least <= right and least / total < recalls[step]:
                    least += 1
                # No branch on the hits, which nothing predicts. Products of whole numbers stand for the shares.
                best_right, best_rank = 0, 1
                while row < end and right >= least:
                    hit = records[row, 2] >> curve & 1
                    if hit * right * best_rank > best_right * rank:
                        best_right, best_rank = right, rank
                    row, right, rank = row + 1, right - hit, rank - (~records[row, 3] >> curve & 1)
                peaks[label, curve, step] = best_right / (best_rank + _EPSILON)
