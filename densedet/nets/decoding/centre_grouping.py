"""Which four extreme points make a box. Positions are in cells, and kinds are left, top, right, bottom and centre.

Trying every four of n peaks takes n⁴ steps. But a centre's x depends on left and right alone, and its y on top and
bottom, so each warm cell of the centre heatmap joins the pairs that meet in it.
"""

import numpy as np

from densedet.boxes import Floats, Ints
from densedet.compiled import compiled
from densedet.merge.grid import Grid, around, build_grid
from densedet.nets.decoding.peaks import Peaks, find_peaks, highest_nearby, mass_in, mass_table

FLOOR = 0.1
EDGE_WEIGHT = 0.1
NEAREST, BOXES_PER_CELL = 40, 10
"""The paper takes a photo's 40 best peaks of each kind. Here each centre has its own 40, so none goes without."""

_DENSE_NEAREST = 8
_ASKEW = 3


def group_as_published(heat: Floats, extras: Floats) -> tuple[Floats, Floats]:
    sides = _sides(heat, extras)
    members, centres = join(sides, heat[4] > FLOOR, NEAREST)
    scores = (sum(side.scores[own] for side, own in zip(sides, members.T, strict=True)) + heat[4].ravel()[centres]) / 5
    kept = _best_of_each(centres, scores, BOXES_PER_CELL)
    boxes = _boxes(sides, members[kept])
    return boxes, without_ghosts(boxes, scores[kept]) if len(boxes) else scores[kept]


def group_densely(heat: Floats, extras: Floats, *, midpoints: bool) -> tuple[Floats, Floats]:
    """A ghost holds other products' centres, and its points are seldom opposite one another."""
    sides = _sides(heat, extras)
    members, centres = join(sides, heat[4] > FLOOR, _DENSE_NEAREST)
    boxes = _boxes(sides, members)
    edges = np.prod([side.scores[own] for side, own in zip(sides, members.T, strict=True)], axis=0)
    scores = (edges * heat[4].ravel()[centres]) ** (1 / 5)
    table = mass_table(find_peaks(heat[4], extras[4], FLOOR), heat.shape[1:])
    scores *= _uncrowded(boxes, highest_nearby(heat[4]).ravel()[centres], table)
    if midpoints:
        centre, size = (boxes[:, :2] + boxes[:, 2:]) / 2, np.maximum(boxes[:, 2:] - boxes[:, :2], 1)
        for kind, side in enumerate(sides):
            askew = ((side.points[members[:, kind]] - centre) / size)[:, 1 - kind % 2]
            scores *= np.exp(-_ASKEW * askew**2)
    kept = _best_of_each(centres, scores, 1)
    return boxes[kept], scores[kept]


def join(sides: list[Peaks], warm: np.ndarray, nearest: int) -> tuple[Ints, Ints]:
    """Every four peaks that are the extremes of a box centred in a warm cell, and that cell's flat index."""
    if not all(len(side.scores) for side in sides):
        return np.empty((0, 4), np.int64), np.empty(0, np.int64)
    grids = tuple(build_grid(np.tile(side.points, 2)) for side in sides)
    rows = _join(tuple(side.points for side in sides), grids, np.flatnonzero(warm), warm.shape[1], nearest)
    return rows[:, :4], rows[:, 4]


@compiled
def aggregate_edges(heat: Floats) -> Floats:
    """A straight edge has no one extreme point. Along each row, a cell gains the falling scores on both its sides."""
    gained = np.zeros_like(heat)
    for row in range(len(heat)):
        for first, stop, step in ((1, heat.shape[1], 1), (heat.shape[1] - 2, -1, -1)):
            slope = 0.0
            for column in range(first, stop, step):
                before = heat[row, column - step]
                slope = slope + before if before <= heat[row, column] else 0.0
                gained[row, column] += slope
    return heat + EDGE_WEIGHT * gained


@compiled
def without_ghosts(boxes: Floats, scores: Floats) -> Floats:
    """Halve the score of a box that contains boxes whose scores sum to over three times its own."""
    grid, near, result = build_grid(boxes), np.empty(len(boxes), np.int64), scores.copy()
    for box in range(len(boxes)):
        left, top, right, bottom = boxes[box]
        inside = -scores[box]
        for other in near[
            : around(grid, (left + right) / 2, (top + bottom) / 2, (right - left) / 2, (bottom - top) / 2, near)
        ]:
            if (
                boxes[other, 0] >= left
                and boxes[other, 1] >= top
                and boxes[other, 2] <= right
                and boxes[other, 3] <= bottom
            ):
                inside += scores[other]
                if inside > 3 * scores[box]:
                    result[box] /= 2
                    break
    return result


def _sides(heat: Floats, extras: Floats) -> list[Peaks]:
    sides = []
    for kind in range(4):
        edges = aggregate_edges(heat[kind]) if kind % 2 else aggregate_edges(heat[kind].T.copy()).T
        peaks = find_peaks(edges, extras[kind], FLOOR)
        sides.append(peaks._replace(scores=np.minimum(peaks.scores, 1)))
    return sides


def _boxes(sides: list[Peaks], members: Ints) -> Floats:
    return np.column_stack([side.points[members[:, kind], kind % 2] for kind, side in enumerate(sides)])


@compiled
def _best_of_each(groups: Ints, scores: Floats, count: int) -> Ints:
    """The places of each group's highest scores. A group's members lie together."""
    kept, start = np.zeros(len(groups), np.bool_), 0
    for stop in range(1, len(groups) + 1):
        if stop == len(groups) or groups[stop] != groups[start]:
            rest = scores[start:stop].copy()
            for _ in range(min(count, len(rest))):
                best = rest.argmax()
                kept[start + best], rest[best] = True, -1
            start = stop
    return np.flatnonzero(kept)


@compiled
def _uncrowded(boxes: Floats, own: Floats, table: Floats) -> Floats:
    factors = np.empty(len(boxes))
    for box in range(len(boxes)):
        left, top, right, bottom = boxes[box]
        factors[box] = np.exp(-max(mass_in(table, left, top, right, bottom) / own[box] ** 2 - 1, 0))
    return factors


@compiled
def _join(points: tuple[Floats, ...], grids: tuple[Grid, ...], warm: Ints, columns: int, nearest: int) -> Ints:
    lefts, tops, rights, bottoms = points
    rows: list[int] = []
    scratch = np.empty(max(len(lefts), len(tops), len(rights), len(bottoms)), np.int64)
    for cell in warm:
        row, column = divmod(cell, columns)
        near = [
            _nearest(points[kind], grids[kind], kind, column + 0.5, row + 0.5, nearest, scratch) for kind in range(4)
        ]
        upright = [(t, b) for t in near[1] for b in near[3] if row <= (tops[t, 1] + bottoms[b, 1]) / 2 < row + 1]
        for left in near[0]:
            for right in near[2]:
                if not column <= (lefts[left, 0] + rights[right, 0]) / 2 < column + 1:
                    continue
                high, low = min(lefts[left, 1], rights[right, 1]), max(lefts[left, 1], rights[right, 1])
                for top, bottom in upright:
                    first, last = min(tops[top, 0], bottoms[bottom, 0]), max(tops[top, 0], bottoms[bottom, 0])
                    if (
                        tops[top, 1] <= high
                        and low <= bottoms[bottom, 1]
                        and lefts[left, 0] <= first
                        and last <= rights[right, 0]
                    ):
                        rows.extend((left, top, right, bottom, cell))
    return np.array(rows, np.int64).reshape(-1, 5)


@compiled
def _nearest(points: Floats, grid: Grid, kind: int, x: float, y: float, count: int, scratch: Ints) -> Ints:
    """The peaks nearest to a cell's middle, among those on their own side of it."""
    axis, sign, reach = kind % 2, 1 if kind < 2 else -1, grid.cell * np.sqrt(count)
    while True:
        met = around(grid, x, y, reach, reach, scratch)
        own: Ints = scratch[:met][sign * (points[scratch[:met], axis] - (y if axis else x)) <= 0.5]
        if len(own) >= count or met == len(points):
            order = np.argsort((points[own, 0] - x) ** 2 + (points[own, 1] - y) ** 2)
            return own[order[:count]]
        reach *= 2
