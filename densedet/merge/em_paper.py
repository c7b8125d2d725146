"""The EM-Merger as published (Goldman et al., CVPR 2019)."""

import math
from typing import Literal

import numpy as np
from pydantic import NonNegativeInt

from densedet.boxes import Floats, Size, areas_of
from densedet.compiled import compiled
from densedet.errors import PhotoError
from densedet.merge.base import BaseMerger, Overlap
from densedet.merge.grid import Grid, build_grid
from densedet.merge.mixture import MIN_WEIGHT, Mixture, as_gaussians, fit, invert, squared_distance, within
from densedet.merge.nms import greedy_groups
from densedet.merge.ward import ward_clusters
from densedet.settings import Share

MAX_CANDIDATES = 100_000
"""The first clustering takes quadratic time."""


class EmPaper(BaseMerger):
    """The paper leaves open the linkage, the measure of overlap and the score: here Ward, IoU and the best member's."""

    name: Literal["em-paper"] = "em-paper"
    min_objectness: Share = 0.1
    soft_iou_share: Share = 1.0
    rounds: NonNegativeInt = 10
    prune_iou: Overlap = 0.3

    def mixture(self, boxes: Floats, scores: Floats, frame: Size) -> Mixture:
        """As many Gaussians as boxes of the mean area would fill the photo, fitted to the boxes' Gaussians."""
        if len(boxes) > MAX_CANDIDATES:
            raise PhotoError(f"{len(boxes):,} candidates are over em-paper's limit of {MAX_CANDIDATES:,}; use em")
        weights = np.maximum(scores, MIN_WEIGHT)
        first = ward_clusters(boxes, math.ceil(frame.width * frame.height / areas_of(boxes).mean()))
        return fit(build_grid(boxes), as_gaussians(boxes), weights / weights.sum(), first, self.rounds)

    def merge(self, boxes: Floats, scores: Floats, frame: Size) -> tuple[Floats, Floats]:
        mixture = self.mixture(boxes, scores, frame)
        strongest = np.argsort(-mixture.weights, kind="stable")[: np.count_nonzero(mixture.weights)]
        centres, deviations = mixture.clusters[strongest, :2], np.sqrt(mixture.clusters[strongest, 2:4])
        extents = np.hstack([centres - 2 * deviations, centres + 2 * deviations])
        _, kept = greedy_groups(build_grid(extents), extents, self.prune_iou)

        sizes = _median_sizes(build_grid(boxes), as_gaussians(boxes), mixture.clusters[strongest[kept]])
        best = np.zeros(len(mixture.weights))
        np.maximum.at(best, mixture.assignment, scores)
        return np.hstack([centres[kept] - sizes / 2, centres[kept] + sizes / 2]), best[strongest[kept]]


@compiled
def _median_sizes(grid: Grid, gaussians: Floats, clusters: Floats) -> Floats:
    """The median width and height of the candidates centred inside each cluster's two-sigma ellipse.

    There is always one: the members' mean squared distance is under 2.
    """
    inverses, near = invert(clusters), np.empty(len(gaussians), np.int64)
    sizes = np.empty((len(clusters), 2))
    for cluster in range(len(clusters)):
        nearby = near[: within(grid, clusters, cluster, 2.0, near)]
        inside = np.array([box for box in nearby if squared_distance(gaussians, box, inverses, cluster) <= 4])
        for axis in range(2):
            sizes[cluster, axis] = np.median(4 * np.sqrt(gaussians[inside, 2 + axis]))
    return sizes
