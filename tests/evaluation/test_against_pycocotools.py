import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from densedet.boxes import Detections, Targets
from densedet.evaluation.matching import Batch, match
from densedet.evaluation.oracle import difference_from_pycocotools
from densedet.evaluation.ranking import Ranking
from densedet.evaluation.scorer import Protocol, Scorer
from densedet.pipeline.reducing import reduce_run
from densedet.storage.location import Location
from tests.made_up import stored_run
from tests.merge.crowds import shelf
from tests.simulated import detect

CLASSES = 3


def boxes_from(rng, count, unit):
    """On a coarse lattice, so that IoUs tie and fall exactly on thresholds, and areas on the size limits."""
    corners = rng.integers(0, 4, (count, 2))
    return np.hstack([corners, corners + rng.choice([0, 2, 3, 4, 4, 5, 12], (count, 2))]) * unit


@st.composite
def photos(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    unit, classes = draw(st.sampled_from([8.0, 8.0, 9.7, 24.0])), draw(st.integers(1, CLASSES))
    labelled, found = draw(st.integers(0, 25)), draw(st.integers(0, 40))
    truth = boxes_from(rng, labelled, unit)
    targets = Targets.of(truth, rng.integers(0, classes, labelled), rng.random(labelled) < 0.15)
    boxes = np.vstack(
        [boxes_from(rng, found, unit), truth[: found // 2] + rng.normal(0, 1, (1, 2)).repeat(2, 0).ravel()]
    )
    return Detections.of(boxes, rng.integers(0, 6, len(boxes)) / 5, rng.integers(0, classes, len(boxes))), targets


def score(pairs, cap=None, ranking=None):
    scorer = Scorer(CLASSES, Protocol(max_detections=cap), ranking)
    for pair in pairs:
        scorer.add(*pair)
    return scorer.result()


@pytest.mark.slow
@settings(max_examples=100)
@given(st.lists(photos(), min_size=1, max_size=6), st.sampled_from([None, 1, 7, 300]), st.sampled_from([1, 13, 10**6]))
def test_precision_is_equal_however_little_memory_the_sort_has(pairs, cap, capacity):
    assert difference_from_pycocotools(score(pairs, cap, Ranking(capacity)), pairs, cap) <= 1e-12


@pytest.mark.slow
@given(st.lists(photos(), min_size=1, max_size=8), st.integers(1, 4), st.sampled_from([1, 20, 9000]), st.randoms())
def test_precision_is_equal_for_any_batches_merged_in_any_order(pairs, size, page_size, order):
    starts, total = list(range(0, len(pairs), size)), Scorer(CLASSES, Protocol(), Ranking(page_size))
    order.shuffle(starts)
    for first in starts:
        part = Scorer(CLASSES, Protocol(), Ranking(page_size))
        part.add_batch(Batch.of(pairs[first : first + size]), first)
        total.merge(pickle.loads(pickle.dumps(part)))
    scores = total.result(lambda function, pages, _: reversed(list(map(function, pages))))
    assert difference_from_pycocotools(scores, pairs, None) <= 1e-12


def test_a_stored_run_of_several_chunks_and_many_classes_is_equal(tmp_path, monkeypatch):
    monkeypatch.setattr("densedet.pipeline.results.BATCH_PHOTOS", 7)
    monkeypatch.setattr("densedet.evaluation.ranking.PAGE_CLASSES", 2)
    rng, pairs = np.random.default_rng(0), []
    for _ in range(40):
        truth, labels = boxes_from(rng, 9, 24.0), rng.integers(0, 5, 9)
        pairs.append(
            (Detections.of(truth + rng.integers(0, 5), rng.random(9).round(1), labels), Targets.of(truth, labels))
        )
    run = stored_run(Location.of(tmp_path), pairs, 5)
    assert len(run.chunks()) == 6
    assert difference_from_pycocotools(reduce_run(run, Protocol()).scores, pairs, None) <= 1e-12


def test_a_photos_influence_is_what_ap_loses_without_it():
    """Against AP without COCO's 101 steps of recall, which would blur so small a change."""
    rng, truth = np.random.default_rng(0), shelf(10, 8)
    pairs = [(detect(truth, rng), Targets.of(truth)) for _ in range(60)]

    def smooth_ap(photos):
        batch = Batch.of(photos)
        hits = match(batch).hits[np.argsort(-batch.detections.scores, kind="stable"), None] >> np.arange(10) & 1
        return (hits * hits.cumsum(axis=0) / np.arange(1, len(hits) + 1)[:, None]).sum() / 10 / len(batch.targets)

    losses = np.array([smooth_ap(pairs) - smooth_ap(pairs[:n] + pairs[n + 1 :]) for n in range(60)])
    for ranking, error in ((Ranking(), 0.05), (Ranking(2000), 0.1)):
        assert np.std(score(pairs, ranking=ranking).influence - losses) < error * np.std(losses)


@pytest.mark.slow
def test_recall_stops_at_300_detections_as_in_pycocotools():
    boxes = [[20 * n, 0, 20 * n + 15, 15] for n in range(400)]
    pairs = [(Detections.of(boxes, np.linspace(1, 0.6, 400)), Targets.of(boxes))]
    assert score(pairs).metrics.ar300 == 0.75
    assert difference_from_pycocotools(score(pairs), pairs, None) <= 1e-12


def test_the_comparison_notices_a_wrong_score():
    targets = Targets.of([[0, 0, 10, 10]])
    right, wrong = Detections.of(targets.boxes, [1]), Detections.of(targets.boxes + 50, [1])
    assert difference_from_pycocotools(score([(right, targets)]), [(wrong, targets)], None) == pytest.approx(1)
