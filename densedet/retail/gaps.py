"""Stretches of a row that look empty in the pixels, and not merely in the boxes.

A missed product has edges, or draws a weak detection. A door frame, or the space above a stack, has no shelf edge
under it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from densedet.boxes import Detections, Flags, Floats, Ints, mostly_shared
from densedet.retail.rows import Row

MIN_WIDTH = 0.65
"""In facings."""
MAX_EDGES = 0.6
"""Across a gap, against those across the row's products."""

# Heights at which pixels are read, as shares of a facing's height above the shelf.
_SPACE, _SHELF = np.linspace(0.15, 0.8, 12), np.linspace(-0.45, 0.1, 14)


@dataclass(frozen=True)
class Gap:
    box: Floats
    missing: int
    """The facings that would fit along the shelf there."""
    confidence: float
    """From 0 to 1. It ranks gaps, and is no probability."""
    at_end: bool

    def repeats(self, other: "Gap") -> bool:
        """Two rows can reach the same space where their bays meet."""
        return bool(mostly_shared(self.box[None], other.box)[0])


def extent(row: Row, rows: list[Row], picture_width: int) -> tuple[int, int]:
    """A shelf is taken to be as long as most of those above and below it, which finds gaps at its ends."""
    bay = [r for r in rows if r.shares_length_with(row) > 0.5 * (row.right - row.left)]
    left, right = sorted(r.left for r in bay)[(len(bay) - 1) // 2], sorted(r.right for r in bay)[len(bay) // 2]
    return max(int(min(left, row.left)), 0), min(int(max(right, row.right)), picture_width - 2)


def is_visible(row: Row, picture_height: int) -> bool:
    """Whether the shelf's edge is in the picture. Without it no gap can be told from anything else."""
    return bool(row.floor(np.array((row.left + row.right) / 2)) < picture_height - 0.1 * row.height)


def find_gaps(grey: np.ndarray, row: Row, span: tuple[int, int], found: Detections, threshold: float) -> Iterator[Gap]:
    """`found` holds the weak detections too, in pixels of `grey`."""
    x, own = np.arange(*span), found.boxes[row.base]
    centres = (own[:, 0] + own[:, 2]) / 2
    width, height = (np.interp(x, centres, _smoothed(own[:, axis + 2] - own[:, axis])) for axis in (0, 1))
    height, floor = np.maximum(height, 0.6 * row.height), row.floor(x.astype(float))
    cover = _cover(found, x, floor, height)
    taken = cover >= threshold
    if not taken.any() or not any(stop - start >= MIN_WIDTH * width[start] for start, stop in _stretches(~taken)):
        return

    def pixels(heights: Floats, shift: int = 0) -> Floats:
        y = (floor - heights[:, None] * height).clip(0, len(grey) - 1).astype(int)
        return np.asarray(grey[y, x + shift], float)

    # The busiest quarter of each column is left out: a price tag, a rail or a pusher may reach into an empty space.
    edges = np.sort(np.abs(pixels(_SPACE, 2) - pixels(_SPACE)), axis=0)[: len(_SPACE) * 3 // 4].mean(axis=0)
    shelf, beneath = pixels(_SHELF), _cover(found, x, floor + 0.3 * height, 0.3 * height)
    edges /= np.median(edges[taken]) + 1
    edges[_blurred(taken.astype(float), 3) > 0] = 0  # a neighbour's outline says nothing about the space beside it
    for start, stop in _stretches(~taken & (_blurred(edges, int(width.mean() / 4)) < MAX_EDGES)):
        part = slice(start, stop)
        facings = (stop - start) / width[part].mean()
        if facings < MIN_WIDTH or floor[start] < 0.7 * height[start]:  # too narrow, or mostly above the picture
            continue
        product = 2 * edges[part].mean() + (cover[part].mean() + beneath[part].mean() / 3) / threshold
        if (evidence := min(facings, 1.2) + 0.15 - product - _unlikeness(shelf[:, part], shelf[:, taken])) > 0:
            box = np.array([x[start], (floor - height)[part].mean(), x[stop - 1] + 1, floor[part].mean()])
            at_end = not (taken[:start].any() and taken[stop:].any())
            yield Gap(box, max(round(facings), 1), math.tanh(evidence), at_end)


def _unlikeness(under_gap: Floats, under_products: Floats) -> float:
    """From 0, where the shelf's edge goes on under the gap with the same contrast and the same greys."""
    profile, usual = under_gap.mean(axis=1), under_products.mean(axis=1)
    flatness = max(math.log((np.ptp(usual) + 1) / (np.ptp(profile) + 1)), 0)
    edge = _SHELF < -0.1
    return flatness + 0.8 * float(np.abs(profile - usual)[edge].mean() / (under_products[edge].std() + 10))


def _cover(found: Detections, x: Ints, floor: Floats, height: Floats) -> Floats:
    """For each column, the best score of a box that reaches into the space above the shelf."""
    boxes, cover = found.boxes, np.zeros(len(x))
    at = ((boxes[:, 0] + boxes[:, 2]) / 2 - x[0]).clip(0, len(x) - 1).astype(int)
    shared = np.minimum(boxes[:, 3], floor[at]) - np.maximum(boxes[:, 1], floor[at] - height[at])
    inside = np.flatnonzero(shared > 0.4 * np.minimum(height[at], boxes[:, 3] - boxes[:, 1]))[::-1]
    columns = np.maximum(boxes[inside, ::2].round().astype(int) - x[0], 0).tolist()
    for (start, stop), score in zip(columns, found.scores[inside], strict=True):
        cover[start:stop] = score
    return cover


def _smoothed(sizes: Floats) -> Floats:
    """The median of each size and its four neighbours."""
    near = np.arange(len(sizes))[:, None].clip(2, len(sizes) - 3) + np.arange(-2, 3)
    return np.sort(sizes[near % len(sizes)])[:, 2]


def _blurred(values: Floats, reach: int) -> Floats:
    return np.convolve(np.pad(values, reach, "edge"), np.full(2 * reach + 1, 1 / (2 * reach + 1)), "valid")


def _stretches(flags: Flags) -> list[list[int]]:
    """The start and stop of each run of true flags."""
    return list(np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist())
