"""Choosing a count threshold on few photos."""

import numpy as np

from densedet.boxes import Candidates, Size, Targets
from densedet.formats.labels.classes import ClassMap
from densedet.merge import NoMerger
from densedet.training.validation import Proposed, validate
from tests.merge.crowds import shelf

FRAME, BOXES = Size(2000, 2000), shelf(10, 8, 40, 50)


def photo(random):
    """Of 80 places, 40 hold a product. A few of those are never found, and each photo has its own level of scores."""
    scores = np.r_[random.normal(0.6, 0.12, 40), random.exponential(0.07, 40)] * random.uniform(0.7, 1.3)
    scores[: random.integers(8)] = 0
    return Proposed(
        Candidates(BOXES, scores.clip(0, 1), None, np.zeros(80, int), frame=FRAME), FRAME, Targets.of(BOXES[:40])
    )


def test_few_photos_choose_a_steadier_threshold_than_their_counts_alone_would():
    random, classes = np.random.default_rng(0), ClassMap.between(["a"], ["a"])
    draws = [[photo(random) for _ in range(3)] for _ in range(30)]
    steady, by_counts = (
        np.std([validate(photos, [NoMerger()], classes, objective=objective)[0].threshold for photos in draws])
        for objective in ("steady", "mae")
    )
    assert steady < 0.8 * by_counts
