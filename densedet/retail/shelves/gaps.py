"""Gaps: stretches above a shelf's edge that the network sees as empty, and in which no counted product stands."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from densedet.boxes import Flags, Floats
from densedet.nets.architecture import SHELF_STRIDE

_HEIGHTS, _ACROSS_EDGE = np.arange(8, 400, 4, dtype=np.float32), np.array([-4, 0, 4], np.float32)
"""Where the maps of empty space and of edges are read, in pixels above an edge."""
_STEP = 2
_POINTS = 200
"""A stretch is compared with the products' boxes in this many steps."""

Run = tuple[int, int]


class StretchThresholds(NamedTuple):
    faintest: float = 0.2
    """The least probability of a stretch that is kept."""
    narrowest_product: int = 14
    """In pixels of the network's input."""
    prior_odds: float = 0.78
    tempering: float = 0.6
    """On real shelves the network is surer than it should be: stock far back, in shadow, looks like none."""
    roomy: float = 1.15
    clear: float = 0.6
    """The odds fall under so many facings' width, and under this clarity of the edge."""


STRETCHES = StretchThresholds()


def empty_stretches(
    probabilities: np.ndarray, edge_map: np.ndarray, edge: Floats, product_height: float
) -> Iterator[tuple[float, ...]]:
    """Along one edge: left, right and height in pixels of the network's input, emptiness, and the edge's clarity."""
    x = np.arange(edge[0, 0] + _STEP / 2, edge[-1, 0], _STEP)
    floor = np.interp(x, edge[:, 0], edge[:, 1])
    low = _HEIGHTS[max(0.9 * product_height, 16) >= _HEIGHTS]
    profile = _sampled(probabilities, x, floor, low).sum(axis=0) / len(low)
    for start, stop in _bridged(stretches(profile > STRETCHES.faintest)):
        # A stretch ends where the probability has fallen to half its peak.
        for first, last in _bridged(stretches(profile[start:stop] > profile[start:stop].max() / 2)):
            part = slice(start + first, start + last)
            column = _sampled(probabilities, x[part][::4], floor[part][::4], _HEIGHTS).sum(axis=1)
            ended = column[len(low) :] < column[: len(low)].max() / 2
            height = _HEIGHTS[len(low) + ended.argmax() if ended.any() else -1]
            clarity = _sampled(edge_map, x[part], floor[part], _ACROSS_EDGE).max(axis=0).sum() / (last - first)
            yield x[part][0] - _STEP / 2, x[part][-1] + _STEP / 2, height, profile[part].max(), clarity


def gap_probability(emptiness: float, clarity: float, facings: float, headroom: float) -> float:
    """That a product is missing from a stretch which is `facings` products wide and `headroom` products high.

    The network's odds that the space is empty fall where no product would fit in it, or no clear edge runs under it.
    """
    odds = STRETCHES.prior_odds * (emptiness / max(1 - emptiness, 0.005)) ** STRETCHES.tempering
    odds *= (min(facings / STRETCHES.roomy, 1) * min(headroom, 1) * min(clarity / STRETCHES.clear, 1)) ** 1.5
    return float(odds / (1 + odds))


def unoccupied(left: float, right: float, products: Floats) -> list[tuple[float, float]]:
    """The parts of a stretch that no product's box covers. Neighbours' boxes may overlap it a little."""
    near = products[(products[:, 0] < right) & (products[:, 2] > left)].tolist()
    step, free = (right - left) / _POINTS, np.ones(_POINTS + 1, bool)
    x = left + step * np.arange(_POINTS + 1)
    for x1, _, x2, _ in near:
        margin = 0.15 * (x2 - x1)
        free &= (x <= x1 + margin) | (x >= x2 - margin)
    return [(left + step * start, left + step * (stop - 1)) for start, stop in stretches(free)]


def stretches(flags: Flags) -> list[Run]:
    """The start and stop of each run of true flags."""
    padded = np.zeros(len(flags) + 2, bool)
    padded[1:-1] = flags
    changes = (padded[1:] != padded[:-1]).nonzero()[0].tolist()
    return list(zip(changes[::2], changes[1::2], strict=True))


def _bridged(runs: list[Run]) -> list[Run]:
    """With those joined that lie too close for a product between them, as on two sides of a divider."""
    joined = runs[:1]
    for start, stop in runs[1:]:
        if (start - joined[-1][1]) * _STEP > STRETCHES.narrowest_product:
            joined.append((start, stop))
        else:
            joined[-1] = joined[-1][0], stop
    return joined


def _sampled(cells: np.ndarray, x: Floats, floor: Floats, heights: np.ndarray) -> np.ndarray:
    """Heights x points: a map so many pixels above each point, interpolated. Above the picture it is 0."""
    rows = (floor.astype(np.float32) - heights[:, None]) / SHELF_STRIDE - 0.5
    columns = (x / SHELF_STRIDE - 0.5).astype(np.float32)[None].repeat(len(heights), axis=0)
    return np.asarray(
        cv2.remap(cells, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) * (rows >= -0.5)
    )
