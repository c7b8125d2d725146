"""The default merger: the paper's mixture, with a greedy start, averaged boxes and rescoring."""

from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt

from densedet.boxes import Floats, Size
from densedet.compiled import compiled
from densedet.merge.base import BaseMerger, Overlap
from densedet.merge.grid import area, build_grid, overlapping, shared_area
from densedet.merge.mixture import MIN_WEIGHT, as_gaussians, fit
from densedet.merge.nms import greedy_groups
from densedet.settings import Share

_SLIVER = 0.1
"""Boxes are sure to meet if their IoU is at least this. Less covers too little to matter."""


class Em(BaseMerger):
    name: Literal["em"] = "em"
    soft_iou_share: Share = 0.75
    seed_iou: Overlap = 0.7
    """The first clusters are the groups that NMS forms at this IoU."""
    sharpness: NonNegativeFloat = 3
    """A candidate's weight is its score to this power. A large value leaves only the best one's box."""
    rounds: NonNegativeInt = 0
    """Of the E and M steps. On shelves they add nothing to the first clusters."""
    half_support: NonNegativeFloat = 0.5
    """A cluster whose squared scores sum to this loses half its score: real objects draw many candidates."""
    cover_penalty: Share = 0.8
    """The share of its score that a box loses when better boxes cover all of it."""

    def merge(self, boxes: Floats, scores: Floats, frame: Size) -> tuple[Floats, Floats]:
        weights = np.maximum(scores**self.sharpness, MIN_WEIGHT)
        means, best, support = _cluster(boxes, scores, weights, self.seed_iou, self.rounds)
        supported = best * support / (support + self.half_support)
        return means, supported * (1 - self.cover_penalty * _covered(means, supported) ** 2)


@compiled
def _cluster(
    boxes: Floats, scores: Floats, weights: Floats, seed_iou: float, rounds: int
) -> tuple[Floats, Floats, Floats]:
    """Each cluster's weighted mean box, best score, and sum of squared scores."""
    grid = build_grid(boxes)
    seeds, _ = greedy_groups(grid, boxes, seed_iou)
    assignment, masses, _, _ = fit(grid, as_gaussians(boxes), weights, seeds, rounds)

    places = np.cumsum(masses > 0) - 1  # EM leaves some clusters empty
    count = places[-1] + 1
    means, best, support = np.zeros((count, 4)), np.zeros(count), np.full(count, MIN_WEIGHT)
    for member, cluster in enumerate(assignment):
        place, share = places[cluster], weights[member] / masses[cluster]
        best[place] = max(best[place], scores[member])
        support[place] += scores[member] ** 2
        for corner in range(4):
            means[place, corner] += share * boxes[member, corner]
    return means, best, support


@compiled
def _covered(boxes: Floats, scores: Floats) -> Floats:
    """The share of each box that better ones cover. It finds boxes that straddle two products, or take part of one.

    A box over twice as large covers in proportion less, so a small product in front of a large one is kept.
    """
    grid, near = build_grid(boxes), np.empty(len(boxes), np.int64)
    covered = np.zeros(len(boxes))
    for box in range(len(boxes)):
        for place in range(overlapping(grid, boxes, box, _SLIVER, near)):
            other = near[place]
            if scores[other] > scores[box]:
                covered[box] += shared_area(boxes, box, other) / max(area(boxes, box), area(boxes, other) / 2)
    return np.minimum(covered, 1)
