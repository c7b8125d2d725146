import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from densedet.boxes import Detections, Targets
from densedet.evaluation.oracle import difference_from_pycocotools
from densedet.evaluation.ranking import Ranking
from densedet.evaluation.scorer import Protocol, Scorer
from densedet.runs.reducer import reduce
from densedet.storage.location import Location
from tests.made_up import stored_run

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
    return scorer.finish()


@settings(max_examples=100)
@given(st.lists(photos(), min_size=1, max_size=6), st.sampled_from([None, 1, 7, 300]), st.sampled_from([1, 13, 10**6]))
def test_precision_is_equal_however_little_memory_the_sort_has(pairs, cap, capacity):
    assert difference_from_pycocotools(score(pairs, cap, Ranking(capacity)), pairs, cap) <= 1e-12


@settings(max_examples=30)
@given(st.lists(photos(), min_size=1, max_size=8), st.integers(1, 8), st.randoms(use_true_random=False))
def test_a_stored_run_is_equal_for_any_shard_size_and_finishing_order(tmp_path_factory, pairs, shard_size, order):
    run = stored_run(Location.of(tmp_path_factory.mktemp("run")), pairs, shard_size, CLASSES, order)
    assert (
        difference_from_pycocotools(reduce(run.spec, run.results(class_agnostic=False), Protocol()).scores, pairs, None)
        <= 1e-12
    )


def test_recall_stops_at_300_detections_as_in_pycocotools():
    boxes = [[20 * n, 0, 20 * n + 15, 15] for n in range(400)]
    pairs = [(Detections.of(boxes, np.linspace(1, 0.6, 400)), Targets.of(boxes))]
    assert score(pairs).metrics.ar300 == 0.75
    assert difference_from_pycocotools(score(pairs), pairs, None) <= 1e-12


def test_the_comparison_notices_a_wrong_score():
    targets = Targets.of([[0, 0, 10, 10]])
    right, wrong = Detections.of(targets.boxes, [1]), Detections.of(targets.boxes + 50, [1])
    assert difference_from_pycocotools(score([(right, targets)]), [(wrong, targets)], None) == pytest.approx(1)
