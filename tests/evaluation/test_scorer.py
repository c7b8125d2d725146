import numpy as np
import pytest

from densedet.boxes import Detections, Targets
from densedet.evaluation.counting import CountTally
from densedet.evaluation.scorer import Protocol, Scorer


def row_of(count):
    return np.array([[50.0 * n, 0, 50 * n + 40, 40] for n in range(count)]).reshape(-1, 4)


def metrics(*photos, **protocol):
    scorer = Scorer(1, Protocol(**protocol))
    for found, labelled, score in photos:
        scorer.add(Detections.of(row_of(found), [score] * found), Targets.of(row_of(labelled)))
    return scorer.result().metrics


@pytest.mark.parametrize("count", [150, 533])
def test_labels_scored_against_themselves_are_perfect(count):
    result = metrics((count, count, 0.9))
    assert (result.ap, result.mae) == (pytest.approx(1), 0)


def test_a_cap_cuts_ap_but_never_a_count():
    result = metrics((533, 533, 0.9), max_detections=300)
    assert (result.ap, result.mae) == (pytest.approx(57 / 101), 0)


def test_one_perfect_box_for_two_labels():
    assert metrics((1, 2, 0.9)).ap == pytest.approx(51 / 101)


def test_a_photo_without_detections_counts_in_the_errors():
    assert metrics((0, 4, 0.9)).ap == 0
    result = metrics((0, 4, 0.9), (5, 3, 0.9))
    assert (result.mae, result.rmse, result.bias) == (3, pytest.approx(10**0.5), -1)


def test_without_labels_ap_is_undefined_and_counts_are_scored():
    result = metrics((3, 0, 0.9))
    assert (result.ap, result.mae) == (None, 3)
    assert result.undefined()["ap"] == "the labels hold no boxes"


def test_lower_scores_leave_ap_alone_and_collapse_counts():
    assert metrics((9, 9, 0.5)).mae == 0
    result = metrics((9, 9, 0.5 * 0.7))
    assert (result.ap, result.mae) == (pytest.approx(1), 9)


def test_a_crowd_region_is_not_counted():
    scorer = Scorer(1, Protocol())
    scorer.add(Detections.of(row_of(1), [1]), Targets.of(row_of(2), crowd=[False, True]))
    assert scorer.result().metrics.mae == 0


def test_the_best_threshold_lies_midway_between_true_and_false_boxes():
    tally = CountTally()
    tally.add(np.array([0.9, 0.8, 0.2, 0.1]), 2)
    assert tally.best_threshold() == pytest.approx(0.5, abs=0.01)
