"""Boxes as Gaussians, and the E and M steps that reduce many Gaussians to a few.

A Gaussian is a row `x, y, variance along x, variance along y, covariance`.
"""

from typing import NamedTuple

import numpy as np

from densedet.boxes import Floats, Ints
from densedet.compiled import compiled
from densedet.merge.grid import Grid, around

TOLERANCE = 1e-10
"""EM stops when its objective changes by less."""
MIN_WEIGHT = 1e-12
"""Keeps a cluster defined when all its members have a weight of zero."""
_REACH = 2.0
"""A cluster first meets the candidates centred within this many standard deviations."""


class Mixture(NamedTuple):
    assignment: Ints
    """Each candidate's cluster."""
    weights: Floats
    """Each cluster's weight; 0 for one that has lost all its members."""
    clusters: Floats
    objectives: Floats
    """The weighted sum of divergences after each E-step."""


@compiled
def as_gaussians(boxes: Floats) -> Floats:
    """Centred on the box, whose sides lie at two standard deviations."""
    gaussians = np.zeros((len(boxes), 5))
    for box in range(len(boxes)):
        for axis in range(2):
            gaussians[box, axis] = (boxes[box, axis] + boxes[box, axis + 2]) / 2
            gaussians[box, axis + 2] = ((boxes[box, axis + 2] - boxes[box, axis]) / 4) ** 2
    return gaussians


@compiled
def fit(grid: Grid, gaussians: Floats, weights: Floats, assignment: Ints, rounds: int) -> Mixture:
    """Alternate E and M steps from a first assignment. `grid` files the Gaussians' centres."""
    count = assignment.max() + 1
    masses, clusters = _m_step(gaussians, weights, assignment, count)
    log_determinants = np.log(gaussians[:, 2] * gaussians[:, 3])
    objectives = np.empty(rounds)
    for done in range(rounds):
        assignment, divergences = _e_step(grid, gaussians, log_determinants, masses, clusters, assignment)
        masses, clusters = _m_step(gaussians, weights, assignment, count)
        objectives[done] = (weights * divergences).sum()
        if done and abs(objectives[done - 1] - objectives[done]) < TOLERANCE:
            return Mixture(assignment, masses, clusters, objectives[: done + 1])
    return Mixture(assignment, masses, clusters, objectives)


@compiled
def _m_step(gaussians: Floats, weights: Floats, assignment: Ints, count: int) -> tuple[Floats, Floats]:
    """A cluster takes its members' summed weight, weighted mean, and weighted covariance plus spread."""
    masses, clusters = np.zeros(count), np.zeros((count, 5))
    for member, cluster in enumerate(assignment):
        masses[cluster] += weights[member]
    for member, cluster in enumerate(assignment):
        share = weights[member] / masses[cluster]
        clusters[cluster, 0] += share * gaussians[member, 0]
        clusters[cluster, 1] += share * gaussians[member, 1]
    for member, cluster in enumerate(assignment):
        share = weights[member] / masses[cluster]
        dx, dy = gaussians[member, 0] - clusters[cluster, 0], gaussians[member, 1] - clusters[cluster, 1]
        clusters[cluster, 2] += share * (gaussians[member, 2] + dx * dx)
        clusters[cluster, 3] += share * (gaussians[member, 3] + dy * dy)
        clusters[cluster, 4] += share * dx * dy
    return masses, clusters


@compiled
def _e_step(
    grid: Grid, gaussians: Floats, log_determinants: Floats, masses: Floats, clusters: Floats, previous: Ints
) -> tuple[Ints, Floats]:
    """Each candidate joins the cluster with the least KL(candidate ‖ cluster); it stays put on a tie.

    The result is exact. A cluster r standard deviations away has a divergence of at least r² / 2, so only a
    candidate with no good cluster nearby needs to meet them all.
    """
    inverses = invert(clusters)
    assignment, least = previous.copy(), np.empty(len(gaussians))
    for member, cluster in enumerate(previous):
        least[member] = _divergence(gaussians, log_determinants, member, inverses, cluster)

    alive = [cluster for cluster in range(len(masses)) if masses[cluster] > 0]
    near = np.empty(len(gaussians), np.int64)
    for cluster in alive:
        for place in range(within(grid, clusters, cluster, _REACH, near)):
            member = near[place]
            divergence = _divergence(gaussians, log_determinants, member, inverses, cluster)
            if divergence < least[member]:
                assignment[member], least[member] = cluster, divergence
    for member in range(len(gaussians)):
        if least[member] <= _REACH**2 / 2:
            continue
        for cluster in alive:
            divergence = _divergence(gaussians, log_determinants, member, inverses, cluster)
            if divergence < least[member]:
                assignment[member], least[member] = cluster, divergence
    return assignment, least


@compiled
def within(grid: Grid, clusters: Floats, cluster: int, deviations: float, found: Ints) -> int:
    """As `around`, for the bounding box of a cluster's ellipse."""
    reach_x, reach_y = deviations * np.sqrt(clusters[cluster, 2]), deviations * np.sqrt(clusters[cluster, 3])
    return around(grid, clusters[cluster, 0], clusters[cluster, 1], reach_x, reach_y, found)


@compiled
def invert(clusters: Floats) -> Floats:
    """Rows of `x, y`, the inverse covariance's `xx, yy, xy`, and the covariance's log determinant."""
    inverses = np.empty((len(clusters), 6))
    for cluster in range(len(clusters)):
        xx, yy, xy = clusters[cluster, 2], clusters[cluster, 3], clusters[cluster, 4]
        determinant = xx * yy - xy * xy
        inverses[cluster, 0], inverses[cluster, 1] = clusters[cluster, 0], clusters[cluster, 1]
        inverses[cluster, 2], inverses[cluster, 3] = yy / determinant, xx / determinant
        inverses[cluster, 4], inverses[cluster, 5] = -xy / determinant, np.log(determinant)
    return inverses


@compiled
def squared_distance(gaussians: Floats, member: int, inverses: Floats, cluster: int) -> float:
    """From a cluster's centre to a candidate's, in the cluster's standard deviations."""
    dx, dy = gaussians[member, 0] - inverses[cluster, 0], gaussians[member, 1] - inverses[cluster, 1]
    return float(inverses[cluster, 2] * dx * dx + inverses[cluster, 3] * dy * dy + 2 * inverses[cluster, 4] * dx * dy)


@compiled
def _divergence(gaussians: Floats, log_determinants: Floats, member: int, inverses: Floats, cluster: int) -> float:
    trace = inverses[cluster, 2] * gaussians[member, 2] + inverses[cluster, 3] * gaussians[member, 3]
    distance = squared_distance(gaussians, member, inverses, cluster)
    return float(trace + distance - 2 + inverses[cluster, 5] - log_determinants[member]) / 2
