"""The default merger: the paper's mixture, with a greedy start, averaged boxes and rescoring."""

from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt

from densedet.boxes import Floats, Ints, Size
from densedet.compiled import compiled
from densedet.merge.base import BaseMerger, Overlap
from densedet.merge.grid import build_grid
from densedet.merge.mixture import MIN_WEIGHT, as_gaussians, fit
from densedet.merge.nms import greedy_groups


class Em(BaseMerger):
    name: Literal["em"] = "em"
    seed_iou: Overlap = 0.55
    sharpness: NonNegativeFloat = 3
    rounds: NonNegativeInt = 1

    def merge(self, boxes: Floats, scores: Floats, frame: Size) -> tuple[Floats, Floats]:
        grid = build_grid(boxes)
        weights = np.maximum(scores**self.sharpness, MIN_WEIGHT)
        seeds, _ = greedy_groups(grid, boxes, self.seed_iou)
        mixture = fit(grid, as_gaussians(boxes), weights, seeds, self.rounds)
        means, best = _summarise(boxes, scores, weights, mixture.assignment, mixture.weights)
        return means, best


@compiled
def _summarise(
    boxes: Floats, scores: Floats, weights: Floats, assignment: Ints, masses: Floats
) -> tuple[Floats, Floats]:
    means, best = np.zeros((len(masses), 4)), np.zeros(len(masses))
    for member, cluster in enumerate(assignment):
        best[cluster] = max(best[cluster], scores[member])
        for corner in range(4):
            means[cluster, corner] += weights[member] / masses[cluster] * boxes[member, corner]
    return means[masses > 0], best[masses > 0]
