"""Agglomerative clustering with Ward's linkage, in quadratic time and linear memory."""

import numpy as np

from densedet.boxes import Floats, Ints
from densedet.compiled import compiled


def ward_clusters(points: Floats, count: int) -> Ints:
    """Each point's cluster, where N x 4 points are joined until `count` clusters remain. Equal points always join."""
    distinct, places, copies = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    pairs, costs = _joins(np.ascontiguousarray(distinct.T), copies.astype(np.float64))
    cheapest = np.argsort(costs, kind="stable")[: max(len(distinct) - count, 0)]
    return np.unique(_roots(pairs[cheapest], len(distinct)), return_inverse=True)[1][places]


@compiled
def _joins(centres: Floats, sizes: Floats) -> tuple[Ints, Floats]:
    """Every join of the dendrogram, as a point from each side and the cost, by following nearest-neighbour chains."""
    total = len(sizes)
    pairs, costs = np.empty((total - 1, 2), np.int64), np.empty(total - 1)
    names, chain, cost = np.arange(total), np.empty(total + 1, np.int64), np.empty(total)
    length, alive = 0, total
    while alive > 1:
        if length == 0:
            chain[0], length = 0, 1
        tip = chain[length - 1]
        a, b, c, d, size = centres[0, tip], centres[1, tip], centres[2, tip], centres[3, tip], sizes[tip]
        for other in range(alive):
            gap = (centres[0, other] - a) ** 2 + (centres[1, other] - b) ** 2
            gap += (centres[2, other] - c) ** 2 + (centres[3, other] - d) ** 2
            cost[other] = gap * (size * sizes[other]) / (size + sizes[other])
        cost[tip] = np.inf
        nearest = np.argmin(cost[:alive])
        if length == 1 or cost[nearest] < cost[chain[length - 2]]:
            chain[length] = nearest
            length += 1
            continue

        kept, gone = min(tip, chain[length - 2]), max(tip, chain[length - 2])
        pairs[total - alive, 0], pairs[total - alive, 1] = names[kept], names[gone]
        costs[total - alive] = cost[chain[length - 2]]
        centres[:, kept] += (centres[:, gone] - centres[:, kept]) * sizes[gone] / (sizes[kept] + sizes[gone])
        sizes[kept] += sizes[gone]
        length, alive = length - 2, alive - 1
        # The last living cluster moves into the freed slot.
        centres[:, gone], sizes[gone], names[gone] = centres[:, alive], sizes[alive], names[alive]
        for link in range(length):
            if chain[link] == alive:
                chain[link] = gone
    return pairs, costs


@compiled
def _roots(pairs: Ints, total: int) -> Ints:
    parents = np.arange(total)
    for one, other in pairs:
        parents[_root(parents, other)] = _root(parents, one)
    return np.array([_root(parents, point) for point in range(total)])


@compiled
def _root(parents: Ints, point: int) -> int:
    while parents[point] != point:
        parents[point] = parents[parents[point]]
        point = parents[point]
    return point
