"""The default merger: the paper's mixture, with a greedy start, averaged boxes and rescoring."""

from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt

from densedet.boxes import Floats, Ints, Size
from densedet.compiled import compiled
from densedet.merge.base import BaseMerger, Overlap
from densedet.merge.grid import area, build_grid, overlapping, shared_area
from densedet.merge.mixture import MIN_WEIGHT, as_gaussians, fit
from densedet.merge.nms import nms_groups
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
    """Of the E and M steps. On shelves they add next to nothing to the first clusters."""
    half_support: NonNegativeFloat = 0.5
    """A cluster whose squared scores sum to this loses half its score: real objects draw many candidates."""
    cover_penalty: Share = 0.8
    """The share of its score that a box loses when better boxes cover all of it."""

    def merge(self, boxes: Floats, scores: Floats, frame: Size) -> tuple[Floats, Floats]:
        weights = np.maximum(scores**self.sharpness, MIN_WEIGHT)
        assignment, _ = nms_groups(boxes, self.seed_iou)
        if self.rounds:
            assignment = fit(build_grid(boxes), as_gaussians(boxes), weights, assignment, self.rounds).assignment
            _, assignment = np.unique(assignment, return_inverse=True)  # EM leaves some clusters empty
        means, best, support = _clusters(boxes, scores, weights, assignment)
        supported = best * support / (support + self.half_support)
        return means, supported * (1 - self.cover_penalty * _covered(means, supported) ** 2)


def _clusters(boxes: Floats, scores: Floats, weights: Floats, assignment: Ints) -> tuple[Floats, Floats, Floats]:
    """Each cluster's weighted mean box, best score, and sum of squared scores."""
    masses = np.bincount(assignment, weights)
    shares = weights / masses[assignment]
    means = np.column_stack([np.bincount(assignment, shares * side) for side in boxes.T]).astype(np.float64)
    best, support = np.zeros(len(masses)), np.full(len(masses), MIN_WEIGHT)
    np.maximum.at(best, assignment, scores)
    np.add.at(support, assignment, scores**2)
    return means, best, support


@compiled
def _covered(boxes: Floats, scores: Floats) -> Floats:
    """The share of each box that better ones cover. It finds boxes that straddle two products, or take part of one.

    A box over twice as large covers in proportion less, so a small product in front of a large one is kept.
    """
    grid, near, covered = build_grid(boxes), np.empty(len(boxes), np.int64), np.empty(len(boxes))
    for box in range(len(boxes)):
        total = 0.0
        for place in range(overlapping(grid, boxes, box, _SLIVER, near)):
            other = near[place]
            share = shared_area(boxes, box, other) / max(area(boxes, box), area(boxes, other) / 2)
            total += share * (scores[other] > scores[box])  # a branch could not be foreseen, and would cost more
        covered[box] = min(total, 1.0)
    return covered
