"""Gaps: stretches above a shelf's edge that the network sees as empty, and in which no counted product stands."""

from collections.abc import Iterator

import numpy as np

from densedet.boxes import Flags, Floats
from densedet.nets.architecture import SHELF_STRIDE

FAINTEST = 0.2
"""The least probability of a stretch that is kept."""
_HEIGHTS = np.arange(8, 400, 4)
"""Where the map is read, in pixels above an edge."""
_STEP, _NARROWEST_PRODUCT = 2, 14
_PRIOR_ODDS, _TEMPERING = 0.78, 0.6
"""On real shelves the network is surer than it should be: stock that stands far back, in shadow, looks like none."""


def empty_stretches(
    probabilities: np.ndarray, edge_map: np.ndarray, edge: Floats, product_height: float
) -> Iterator[tuple[float, ...]]:
    """Along one edge: left, right and height in pixels of the network's input, emptiness, and the edge's clarity."""
    x = np.arange(edge[0, 0] + _STEP / 2, edge[-1, 0], _STEP)
    floor = np.interp(x, *edge.T)
    low = _HEIGHTS[max(0.9 * product_height, 16) >= _HEIGHTS]
    profile = _sampled(probabilities, x, floor - low[:, None]).mean(axis=0)
    clarity = _sampled(edge_map, x, floor + np.array([[-4], [0], [4]])).max(axis=0)
    for start, stop in _bridged(stretches(profile > FAINTEST)):
        # A stretch ends where the probability has fallen to half its peak.
        for first, last in _bridged(stretches(profile[start:stop] > profile[start:stop].max() / 2)) + start:
            part = slice(first, last)
            column = _sampled(probabilities, x[part][::4], floor[part][::4] - _HEIGHTS[:, None]).mean(axis=1)
            ended = np.flatnonzero((column < column[: len(low)].max() / 2) & (low[-1] < _HEIGHTS))
            height = _HEIGHTS[ended[0] if len(ended) else -1]
            yield (
                x[first] - _STEP / 2,
                x[last - 1] + _STEP / 2,
                height,
                profile[part].max(),
                clarity[part].mean(),
            )


def gap_probability(emptiness: float, clarity: float, facings: float, headroom: float) -> float:
    """That a product is missing from a stretch which is `facings` products wide and `headroom` products high.

    The network's odds that the space is empty fall where no product would fit in it, or no clear edge runs under it.
    """
    odds = _PRIOR_ODDS * (emptiness / max(1 - emptiness, 0.005)) ** _TEMPERING
    odds *= (min(facings / 1.15, 1) * min(headroom, 1) * min(clarity / 0.6, 1)) ** 1.5
    return float(odds / (1 + odds))


def unoccupied(left: float, right: float, products: Floats) -> Floats:
    """N x 2: the parts of a stretch that no product's box covers. Neighbours' boxes may overlap it a little."""
    x, margin = np.linspace(left, right, 201), 0.15 * (products[:, 2] - products[:, 0])
    covered = ((products[:, 0] + margin < x[:, None]) & (x[:, None] < products[:, 2] - margin)).any(axis=1)
    return np.asarray(x[stretches(np.asarray(~covered)) - (0, 1)])


def stretches(flags: Flags) -> np.ndarray:
    """N x 2: the start and stop of each run of true flags."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def _bridged(runs: np.ndarray) -> np.ndarray:
    """With those joined that lie too close for a product between them, as on two sides of a divider."""
    apart = np.repeat((runs[1:, 0] - runs[:-1, 1]) * _STEP > _NARROWEST_PRODUCT, 2)
    return runs.ravel()[np.r_[True, apart, True]].reshape(-1, 2) if len(runs) else runs


def _sampled(cells: np.ndarray, x: Floats, y: Floats) -> Floats:
    """A map at some pixels, by bilinear interpolation. Above the picture it is 0."""
    rows, columns = (
        (pixels / SHELF_STRIDE - 0.5).clip(0, size - 1) for pixels, size in zip((y, x), cells.shape, strict=True)
    )
    top, left = rows.astype(int), columns.astype(int)
    bottom, right = np.minimum(top + 1, len(cells) - 1), np.minimum(left + 1, cells.shape[1] - 1)
    upper, lower = (
        cells[row, left] + (cells[row, right] - cells[row, left]) * (columns - left) for row in (top, bottom)
    )
    return np.asarray((upper + (lower - upper) * (rows - top)) * (y >= 0))
