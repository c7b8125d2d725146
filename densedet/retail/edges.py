"""Shelf edges, traced along the ridges of the network's edge map."""

import numpy as np

from densedet.boxes import Floats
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
    pieces = [np.array(ridge) for ridge in _ridges(probabilities) if len(ridge) >= 4]
    edges = [edge for edge in _joined(pieces) if edge[:, 2].sum() >= _MIN_STRENGTH and edge[:, 2].mean() > _UNCLEAR]
    kept: list[Floats] = []
    closest = max(_CLOSEST, _CROWDING * _pitch(edges))
    for edge in sorted(edges, key=lambda edge: -edge[:, 2].sum()):
        if not any(_shadows(edge, stronger, closest) for stronger in kept):
            kept.append(edge)
    return [_smoothed(edge[:, :2]) * SHELF_STRIDE for edge in kept]


def _pitch(edges: list[Floats]) -> float:
    """The usual distance between clear edges, in cells, or 0 if there are too few to tell."""
    points = np.vstack([np.empty((0, 3)), *(edge for edge in edges if edge[:, 2].mean() > _CLEAR)])
    x, y, _ = points[np.lexsort((points[:, 1], points[:, 0]))].T
    steps = np.diff(y)[np.diff(x) == 0]
    return float(np.median(steps)) if len(steps) > 40 else 0


def _shadows(edge: Floats, stronger: Floats, closest: float) -> bool:
    """Whether it runs just beside another, as a rail's lower side or the line between stacked packs does."""
    apart = np.abs(edge[:, 1] - np.interp(edge[:, 0], stronger[:, 0], stronger[:, 1], left=np.inf, right=np.inf))
    return bool(np.mean(apart < closest) > 0.5)


def _ridges(probabilities: np.ndarray) -> list[list[tuple[float, float, float]]]:
    """Column by column, each peak continues the ridge that heads for it. A point is x, y and its probability."""
    padded = np.pad(probabilities, ((1, 1), (0, 0))).T
    above, here, below = padded[:, :-2], padded[:, 1:-1], padded[:, 2:]
    x, y = np.nonzero((here > _FAINTEST) & (here > above) & (here >= below))
    shift = (below - above)[x, y] / (above + here + below)[x, y] * 1.3  # of the peak, for a ridge of this width
    ridges: list[list[tuple[float, float, float]]] = []
    growing: list[list[tuple[float, float, float]]] = []
    for point in zip((x + 0.5).tolist(), (y + shift + 0.5).tolist(), here[x, y].tolist(), strict=True):
        best, least = None, _STEP
        for ridge in growing:
            (x1, y1, _), (x0, y0, _) = ridge[-1], ridge[max(len(ridge) - 6, 0)]
            if 0 < point[0] - x1 <= _SKIP and abs(point[1] - y1) < _SKIP:
                stray = abs(y1 + (y1 - y0) / (x1 - x0 + 1) * (point[0] - x1) - point[1])
                best, least = (ridge, stray) if stray < least else (best, least)
        if best is None:
            ridges.append(best := [])
            growing = [*(ridge for ridge in growing if point[0] - ridge[-1][0] <= _SKIP), best]
        best.append(point)
    return ridges


def _joined(pieces: list[Floats]) -> list[Floats]:
    edges: list[Floats] = []
    for piece in pieces:  # they come in the order of their left ends
        strays = [_stray(edge, piece) for edge in edges]
        if strays and min(strays) < 1.2:
            best = int(np.argmin(strays))
            edges[best] = np.vstack([edges[best], piece])
        else:
            edges.append(piece)
    return edges


def _stray(edge: Floats, piece: Floats) -> float:
    """How far, in cells, a piece starts from an edge's line."""
    if not 0 < piece[0, 0] - edge[-1, 0] <= _BRIDGE:
        return np.inf
    (x0, y0, _), (x1, y1, _), (x2, y2, _) = edge[-20:][:3].mean(0), edge[-3:].mean(0), piece[:3].mean(0)
    return float(abs(y1 + (y1 - y0) / (x1 - x0 + 1) * (x2 - x1) - y2))


def _smoothed(points: Floats) -> Floats:
    """A few points on a fitted parabola, which allows for a lens's bend."""
    x = np.linspace(points[0, 0] - 0.5, points[-1, 0] + 0.5, 2 + len(points) // 12)
    return np.column_stack([x, np.polyval(np.polyfit(points[:, 0], points[:, 1], 2 if len(points) > 30 else 1), x)])
