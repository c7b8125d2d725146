"""Errors by class and by box, against plain restatements of their rules."""

import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask

from densedet.boxes import Detections, Size, Targets
from densedet.evaluation.costs import FIXES
from densedet.evaluation.matching import Batch, match
from densedet.evaluation.mistakes import KINDS, nearest_labels
from densedet.evaluation.ranking import Ranking
from densedet.evaluation.reducer import Reducer
from densedet.evaluation.scorer import Protocol, Scorer
from densedet.formats.labels.classes import ClassMap
from densedet.storage.photos import Photo
from tests.evaluation.test_against_pycocotools import CLASSES, photos

NAMES = ("a", "b", "c")


def ious(detections, targets):
    sized = [np.hstack([each.boxes[:, :2], each.boxes[:, 2:] - each.boxes[:, :2]]) for each in (detections, targets)]
    table = np.reshape(mask.iou(*sized, [0] * len(targets)), (len(detections), len(targets))) * ~targets.crowd
    same = detections.labels[:, None] == targets.labels
    return [np.pad(table * side, ((0, 0), (0, 1))) for side in (same, ~same)]


def plain_ap50(pairs, fix, cap):
    """Put one kind of error right in lists of hits, and sort them all."""
    points, positives, labelled = [[] for _ in range(CLASSES)], np.zeros(CLASSES), np.zeros(CLASSES)
    for detections, targets in pairs:
        ranks = np.array([(detections.labels[:row] == label).sum() for row, label in enumerate(detections.labels)])
        detections = detections[ranks < (cap or 999)]
        hits, ignored, finders = match(Batch.of([(detections, targets)]))
        unfound = set(np.flatnonzero((finders < 0) & ~targets.crowd))
        unexplained = set(unfound)
        for row, (own, other) in enumerate(zip(*ious(detections, targets), strict=True)):
            label, score = detections.labels[row], detections.scores[row]
            if hits[row] & 1:
                points[label].append((score, 1))
                continue
            rules = {
                "badly_placed": 0.1 <= own.max() <= 0.5,
                "wrong_class": other.max() >= 0.5,
                "duplicate": own.max() >= 0.5,
                "background": other.max() <= 0.1,
                "wrong_class_and_place": True,
            }
            kind = next(kind for kind, holds in rules.items() if holds)
            meant = {"badly_placed": own.argmax(), "wrong_class": other.argmax()}.get(kind)
            if meant in unexplained and kind == fix:
                points[targets.labels[meant]].append((score, 1))
            elif fix not in (kind, "false_positives") and not ignored[row] & 1:
                points[label].append((score, 0))
            unexplained.discard(meant)
        labelled += np.bincount(targets.labels[~targets.crowd], minlength=CLASSES)
        gone = list({"missed": unexplained, "false_negatives": unfound}.get(fix, ()))
        positives -= np.bincount(targets.labels[gone], minlength=CLASSES)
    aps = []
    for own, total, before in zip(points, positives + labelled, labelled, strict=True):
        right = np.cumsum([hit for _, hit in sorted(own, key=lambda point: -point[0])])
        best = np.append(np.maximum.accumulate((right / np.arange(1, len(own) + 1))[::-1])[::-1], 0)
        if before and (total or own):
            aps.append(best[np.searchsorted(right / max(total, 1), np.linspace(0, 1, 101))].mean())
    return np.mean(aps or 1)


@pytest.mark.slow
@given(st.lists(photos(), min_size=1, max_size=5), st.sampled_from([None, 4]), st.sampled_from([7, 10**6]))
def test_a_cost_is_what_ap50_gains_by_the_fix_however_little_memory_the_sort_has(pairs, cap, page_size):
    total = Scorer(CLASSES, Protocol(max_detections=cap), Ranking(page_size), costs=True)
    plain = Scorer(CLASSES, Protocol(max_detections=cap))
    for first, pair in reversed(list(enumerate(pairs))):
        part = Scorer(CLASSES, Protocol(max_detections=cap), Ranking(page_size), costs=True)
        part.add_batch(Batch.of([pair]), first)
        total.merge(part)
    plain.add_batch(Batch.of(pairs), 0)
    scores = total.result()
    np.testing.assert_array_equal(scores.precision, plain.result().precision)
    ap50 = scores.metrics.ap50
    expected = None if ap50 is None else {fix: max(plain_ap50(pairs, fix, cap) - ap50, 0) for fix in FIXES}
    assert scores.costs == pytest.approx(expected, abs=1e-12)


@given(photos())
def test_the_nearest_labels_are_those_of_trying_every_pair(pair):
    batch = Batch.of([pair])
    matches = match(batch)
    false = matches.hits & 1 == 0
    best = np.column_stack([table.max(axis=1) for table in ious(*pair)])
    np.testing.assert_allclose(nearest_labels(batch, matches).overlaps[false], best[false])


@pytest.mark.slow
@given(st.lists(photos(), min_size=1, max_size=6), st.randoms())
def test_classes_confusions_and_the_log_agree_for_batches_merged_in_any_order(pairs, order):
    classes = ClassMap.between(NAMES, NAMES)
    total = Reducer(classes, Protocol())
    for first in order.sample(range(len(pairs)), len(pairs)):
        part = Reducer(classes, Protocol())
        part.add([Photo(f"{first}.jpg", Size(400, 400))], Batch.of([pairs[first]]), first)
        total.merge(pickle.loads(pickle.dumps(part)))
    reduction = total.result()

    for label, own in enumerate(reduction.classes.values()):
        counted = np.array([(each.counted(0.5).labels == label).sum() for each, _ in pairs])
        labelled = np.array([(each.labels[~each.crowd] == label).sum() for _, each in pairs])
        errors = counted - labelled
        assert (own.mae, own.rmse**2, own.bias) == pytest.approx(
            (abs(errors).mean(), (errors**2).mean(), errors.mean())
        )
        assert (own.photos, own.found + own.missed) == (np.count_nonzero(counted + labelled), labelled.sum())

    log = [error for errors in reduction.errors for error in errors]
    assert [error["photo"] for error in log] == sorted(error["photo"] for error in log)
    assert Counter(KINDS[error["kind"]] for error in log) == Counter(reduction.outcomes._asdict() | {"found": 0})
    confused = Counter((NAMES[e["labelled"]], NAMES[e["predicted"]]) for e in log if KINDS[e["kind"]] == "wrong_class")
    assert {(pair.labelled, pair.predicted): pair.boxes for pair in reduction.confusions.commonest(9)} == confused


def test_a_box_on_another_class_is_a_confusion_though_it_touches_its_own():
    targets = Targets.of([[0, 0, 10, 10], [7, 0, 17, 10]], [0, 1])
    reducer = Reducer(ClassMap.between(NAMES, NAMES), Protocol())
    reducer.add([Photo("a.jpg", Size(20, 10))], Batch.of([(Detections.of(targets.boxes, [0.9, 0.8], 1), targets)]), 0)
    assert reducer.result().classes["a"].taken_for == "b"
