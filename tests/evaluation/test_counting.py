import numpy as np

from densedet.evaluation.counting import CountTally, F1Tally


def test_false_boxes_make_up_for_misses_in_a_count_but_not_in_f1():
    scores, hits = np.array([0.9] * 6 + [0.2] * 4), np.arange(10) < 6
    counts, f1 = CountTally(), F1Tally()
    counts.add(scores, 10)
    f1.add(scores, hits, 10)
    assert counts.best_threshold() < 0.2 < f1.best_threshold() < 0.9
