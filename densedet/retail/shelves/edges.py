"""Shelf edges, traced along the ridges of the network's edge map."""

import numpy as np

from densedet.boxes import Floats, Ints, median
from densedet.compiled import compiled
from densedet.nets.architecture import SHELF_STRIDE

_FAINTEST = 0.2
"""The least probability of a point on a ridge."""
_MIN_STRENGTH = 4.0
"""The least sum of an edge's probabilities: about eight cells that are as likely as not."""
_STEP, _SKIP = 0.9, 3
"""In cells: how far a ridge may stray from its course, and how many columns it may miss."""
_CLOSEST, _CROWDING = 3.5, 0.5
"""The least distance of two shelves: in cells, and as a share of the photo's usual one."""
_UNCLEAR, _CLEAR = 0.45, 0.6
"""An edge's mean probability."""
_BRIDGE = 14
"""Pieces on one line join across this many cells, as behind a poster or a door's frame."""


def trace_edges(probabilities: np.ndarray) -> list[Floats]:
    """From a map of rows x columns to polylines from left to right, each N x 2 in pixels of the network's input."""
    edges = [edge for edge in _joined(_ridges(probabilities)) if _is_strong(edge)]
    edges.sort(key=lambda edge: -edge[:, 2].sum())
    closest = max(_CLOSEST, _CROWDING * _pitch(edges))
    return [_smoothed(edge) * SHELF_STRIDE for edge in _unshadowed(edges, probabilities.shape[1], closest)]


def _is_strong(edge: Floats) -> bool:
    strength = edge[:, 2].sum()
    return bool(strength >= _MIN_STRENGTH and strength > _UNCLEAR * len(edge))


def _pitch(edges: list[Floats]) -> float:
    """The usual distance between clear edges, in cells, or 0 if there are too few to tell."""
    points = np.vstack([np.empty((0, 3)), *(edge for edge in edges if edge[:, 2].sum() > _CLEAR * len(edge))])
    x, y, _ = points[np.lexsort((points[:, 1], points[:, 0]))].T
    steps = np.diff(y)[np.diff(x) == 0]
    return median(steps) if len(steps) > 40 else 0


def _unshadowed(edges: list[Floats], columns: int, closest: float) -> list[Floats]:
    """Without those that run just beside an earlier one, as a rail's lower side or the line between stacked packs."""
    kept: list[Floats] = []
    centres, heights = np.arange(columns) + 0.5, np.empty((len(edges), columns))
    for edge in edges:
        x, y, _ = edge.T
        beside = np.abs(heights[: len(kept)].take(x.astype(int), axis=1) - y) < closest
        if beside.sum(axis=1).max(initial=0) <= len(edge) / 2:
            heights[len(kept)] = np.interp(centres, x, y, left=np.inf, right=np.inf)
            kept.append(edge)
    return kept


def _ridges(probabilities: np.ndarray) -> list[Floats]:
    """The ridges of at least four peaks, by their left ends. Each is N x 3: x, y and the probability."""
    padded = np.zeros((probabilities.shape[1], len(probabilities) + 2), probabilities.dtype)
    padded[:, 1:-1] = probabilities.T
    flat = padded.ravel()  # column after column
    at = 1 + np.flatnonzero((flat[1:-1] > _FAINTEST) & (flat[1:-1] > flat[:-2]) & (flat[1:-1] >= flat[2:]))
    above, here, below = flat[at - 1], flat[at], flat[at + 1]
    shift = (below - above) / (above + here + below) * 1.3  # of the peak, for a ridge of this width
    column, row = np.divmod(at, padded.shape[1])
    x, y, ridge_of = column + 0.5, row - 1 + shift + 0.5, np.arange(len(at))
    _follow(x, y, ridge_of, ridge_of.copy(), ridge_of.copy())
    points, lengths = np.column_stack([x, y, here])[np.argsort(ridge_of, kind="stable")], np.bincount(ridge_of)
    long = lengths >= 4
    return [points[stop - length : stop] for length, stop in zip(lengths[long], lengths.cumsum()[long], strict=True)]


@compiled
def _follow(x: Floats, y: Floats, first: Ints, previous: Ints, following: Ints) -> None:
    """Column by column, each peak continues the ridge that heads for it.

    For each peak, this sets the first of its ridge and its two neighbours there. All three start as the peak itself.
    """
    for peak in range(len(x)):
        best, least, tip = peak, _STEP, peak - 1
        while tip >= 0 and x[peak] - x[tip] <= _SKIP:
            if following[tip] == tip and x[tip] < x[peak] and -_SKIP < y[peak] - y[tip] < _SKIP:
                back = tip
                for _ in range(5):
                    back = previous[back]
                stray = abs(y[tip] + (y[tip] - y[back]) / (x[tip] - x[back] + 1) * (x[peak] - x[tip]) - y[peak])
                if stray < least:
                    best, least = tip, stray
            tip -= 1
        first[peak], previous[peak], following[best] = first[best], best, peak


def _joined(pieces: list[Floats]) -> list[Floats]:
    edges: list[Floats] = []
    ends: list[float] = []
    for piece in pieces:  # they come in the order of their left ends
        start = piece.item(0, 0)
        strays = [(_stray(edges[at], piece), at) for at, end in enumerate(ends) if 0 < start - end <= _BRIDGE]
        least, best = min(strays, default=(np.inf, 0))
        if least < 1.2:
            edges[best], ends[best] = np.concatenate([edges[best], piece]), piece.item(-1, 0)
        else:
            edges.append(piece)
            ends.append(piece.item(-1, 0))
    return edges


def _stray(edge: Floats, piece: Floats) -> float:
    """How far, in cells, a piece starts from an edge's line."""
    (x0, y0), (x1, y1), (x2, y2) = map(_centre, (edge[-20:][:3], edge[-3:], piece[:3]))
    return abs(y1 + (y1 - y0) / (x1 - x0 + 1) * (x2 - x1) - y2)


def _centre(points: Floats) -> tuple[float, float]:
    x, y, _ = points.T.tolist()
    return sum(x) / len(x), sum(y) / len(y)


def _smoothed(edge: Floats) -> Floats:
    """A few points on a parabola fitted by least squares, which allows for a lens's bend."""
    x, y, _ = edge.T
    count, terms = 2 + len(edge) // 12, 3 if len(edge) > 30 else 2
    along = x[0] - 0.5 + np.arange(count) * ((x[-1] - x[0] + 1) / (count - 1))
    known, wanted = np.vander(x - x[0], terms), np.vander(along - x[0], terms)
    return np.column_stack([along, wanted @ np.linalg.solve(known.T @ known, y @ known)])
