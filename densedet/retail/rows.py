"""Shelf rows from boxes.

The photo is straightened, neighbours with one base line form runs, runs that stand on other products are stacks, and
the runs left are joined along their line. A line that jumps, as it does between two bays, makes two rows.
"""

from dataclasses import dataclass

import numpy as np

from densedet.boxes import Detections, Floats, Ints, areas_of, typical_side
from densedet.compiled import compiled
from densedet.merge.grid import around, build_grid
from densedet.retail.perspective import Perspective

MIN_FACINGS = 3
_WEAKEST, _WEAKEST_AT_TOP = 0.2, 0.35
"""Of a good row's support. Above the shelves lie signs, lamps and cartons."""
_SLIVER = 0.55
"""A first or last row is cut off by the picture's edge if it has less than this of the usual height."""
_HEADROOM = 0.3
"""Between a row's products and the next shelf up, in typical object sides. Tiers behind a rail have less."""
_STACK_GAP = 0.13
"""A run is stacked if it is closer than this to what is under it, in typical object sides. A shelf is thicker."""


@dataclass(frozen=True)
class Row:
    base: Ints
    """The boxes that stand on the shelf, from left to right."""
    facings: Ints
    """Those and the ones stacked on them."""
    level: float
    height: float
    """Of a typical stack, in levels."""
    left: float
    right: float
    slope: float
    intercept: float

    def shares_length_with(self, other: "Row") -> float:
        return min(self.right, other.right) - max(self.left, other.left)

    def floor(self, x: Floats) -> Floats:
        return self.intercept + self.slope * x


def find_rows(counted: Detections, view: Perspective) -> list[Row]:
    """From the top down."""
    boxes = counted.boxes
    flat = view.straightened(boxes)
    runs = _runs(flat)
    under, clearance = _supports(flat, _STACK_GAP * 4 * typical_side(flat))
    stacked = np.zeros(len(boxes), bool)
    for run in runs:
        stacked[run] = np.median(clearance[run]) < _STACK_GAP * typical_side(flat)
    lines = _joined([run for run in runs if not stacked[run[0]]], flat)
    lines = _without_riders(_convincing([line for line in lines if len(line) >= MIN_FACINGS], counted), flat)

    owner = np.full(len(boxes), -1)
    for number, line in enumerate(lines):
        owner[line] = number
    foot = np.arange(len(boxes))
    for box in np.argsort(-flat[:, 3]):  # from the bottom up, so that what is under a box is settled first
        if owner[box] < 0 and under[box] >= 0:
            owner[box], foot[box] = owner[under[box]], foot[under[box]]
    tops = flat[:, 1].copy()
    np.minimum.at(tops, foot[stacked], flat[stacked, 1])

    rows = [_row(line, np.flatnonzero(owner == number), boxes, flat, tops, view) for number, line in enumerate(lines)]
    return _trimmed(sorted(rows, key=lambda row: row.level), counted)


def count_levels(rows: list[Row], side: float) -> int:
    """The most rows that fit above one another: with several bays, the shelves of the fullest."""
    counts: list[int] = []
    for row in rows:
        fitting = (
            count
            for count, above in zip(counts, rows, strict=False)
            if above.level <= row.level - row.height - _HEADROOM * side and above.shares_length_with(row) > 0
        )
        counts.append(1 + max(fitting, default=0))
    return max(counts)


def share_through_products(rows: list[Row], flat: Floats) -> float:
    """Of the rows' length. A real shelf runs between products; a line fitted to a pile or a corner does not."""
    crossed = sum(_crossed(np.delete(flat, row.base, 0), row.left, row.right, row.level) for row in rows)
    return crossed / sum(row.right - row.left for row in rows)


def bays_of(rows: list[Row], side: float) -> list[int]:
    """Each row's bay, from 1. A bay ends where at least two rows end and two others start."""
    lefts, rights = (np.array([getattr(row, end) for row in rows]) for end in ("left", "right"))
    borders: list[float] = []
    for x in np.sort(rights):
        meeting = min((np.abs(rights - x) < side).sum(), (np.abs(lefts - x - side / 2) < side).sum())
        if meeting >= 2 and (not borders or x - borders[-1] > 3 * side):
            borders.append(x)
    return (1 + np.searchsorted(borders, lefts + 2 * side)).tolist()  # type: ignore[no-any-return]


def _runs(flat: Floats) -> list[Ints]:
    order = np.argsort(flat[:, 0] + flat[:, 2])
    numbers = _chain(flat[order])
    by_run = np.argsort(numbers, kind="stable")
    return np.split(order[by_run], np.flatnonzero(np.diff(numbers[by_run])) + 1)


@compiled
def _chain(flat: Floats) -> Ints:
    """From left to right, each box continues the nearby run whose base line is closest to its own, or starts one."""
    numbers, count = np.empty(len(flat), np.int64), 0
    ends, floors, heights = np.empty(len(flat)), np.empty(len(flat)), np.empty(len(flat))
    for box in range(len(flat)):
        left, top, right, bottom = flat[box]
        best, least = count, 0.3
        for run in range(count):
            if -0.6 * (right - left) < left - ends[run] < 1.5 * max(right - left, heights[run] / 2):
                step = abs(bottom - floors[run]) / min(bottom - top, heights[run])
                if step < least:
                    best, least = run, step
        if best == count:
            floors[best], heights[best], count = bottom, bottom - top, count + 1
        numbers[box], ends[best] = best, right
        floors[best] += (bottom - floors[best]) / 2
        heights[best] += (bottom - top - heights[best]) / 2
    return numbers


@compiled
def _supports(flat: Floats, reach: float) -> tuple[Ints, Floats]:
    """The box just under each box, or -1, and the space between them."""
    grid, near = build_grid(flat), np.empty(len(flat), np.int64)
    under, clearance = np.full(len(flat), -1), np.full(len(flat), reach)
    for box in range(len(flat)):
        left, top, right, bottom = flat[box]
        for other in near[: around(grid, (left + right) / 2, bottom, grid.widest / 2, reach + grid.tallest / 2, near)]:
            shared = min(right, flat[other, 2]) - max(left, flat[other, 0])
            lower = flat[other, 3] > bottom + 0.3 * min(bottom - top, flat[other, 3] - flat[other, 1])
            if lower and shared > 0.4 * min(right - left, flat[other, 2] - flat[other, 0]):
                space = flat[other, 1] - bottom
                if space < clearance[box]:
                    under[box], clearance[box] = other, space
    return under, clearance


def _joined(runs: list[Ints], flat: Floats) -> list[Ints]:
    """Join runs across gaps, where one goes on at the level at which another stops and no other bay lies between."""
    lines: list[Ints] = []
    ends, side = np.empty((len(runs), 2)), typical_side(flat)
    for run in sorted(runs, key=lambda run: flat[run[0], 0]):
        level, height = flat[run[:3], 3].mean(), (flat[run[:3], 3] - flat[run[:3], 1]).mean()
        steps = np.abs(ends[: len(lines), 0] - level) / ((ends[: len(lines), 1] + height) / 2)
        best = int(steps.argmin()) if lines and steps.min() < 0.45 else None
        if best is not None and _crossed(flat, flat[lines[best][-1], 2], flat[run[0], 0], level, height / 4) < 2 * side:
            lines[best] = np.append(lines[best], run)
        else:
            best = len(lines)
            lines.append(run)
        last = lines[best][-6:]
        ends[best] = flat[last, 3].mean(), (flat[last, 3] - flat[last, 1]).mean()
    return [line[np.argsort(flat[line, 0])] for line in lines]


def _crossed(flat: Floats, left: float, right: float, level: float, depth: float = 0) -> float:
    """The length over which a line runs through the upper parts of boxes, at least `depth` below their tops."""
    through = flat[(flat[:, 1] + depth < level) & (level < 0.35 * flat[:, 1] + 0.65 * flat[:, 3])]
    return float((np.minimum(through[:, 2], right) - np.maximum(through[:, 0], left)).clip(0).sum())


def _support(lines: list[Ints], counted: Detections) -> Floats:
    """Each line's scores, weighted by size, against a good line's. A carton weighs little more than a product."""
    weights = counted.scores * np.minimum(np.sqrt(areas_of(counted.boxes)), 1.3 * typical_side(counted.boxes))
    support = np.array([weights[line].sum() for line in lines])
    return support / np.percentile(support, 75) if lines else support


def _convincing(lines: list[Ints], counted: Detections) -> list[Ints]:
    """Reflections and price tags line up too, but they are few and score low beside the photo's real rows."""
    return [line for line, own in zip(lines, _support(lines, counted), strict=True) if own > _WEAKEST]


def _trimmed(rows: list[Row], counted: Detections) -> list[Row]:
    if len(rows) < 3:
        return rows
    whole = np.array([row.height for row in rows]) >= _SLIVER * np.median([row.height for row in rows])
    first = np.argmax(whole & (_support([row.base for row in rows], counted) >= _WEAKEST_AT_TOP))
    return rows[first : np.flatnonzero(whole)[-1] + 1]


def _without_riders(lines: list[Ints], flat: Floats) -> list[Ints]:
    """Drop a line that runs through a longer one's products: back stock, price tags, or the halves of products."""
    kept: list[tuple[Ints, float, float]] = []
    for line in sorted(lines, key=lambda line: -(flat[line, 2] - flat[line, 0]).sum()):
        top, floor = np.median(flat[line][:, [1, 3]], axis=0)
        x = (flat[line, 0] + flat[line, 2]) / 2
        for other, other_top, other_floor in kept:
            shared = min(floor, other_floor) - max(top, other_top)
            if (
                shared > 0.3 * min(floor - top, other_floor - other_top)
                and np.mean((x > flat[other[0], 0]) & (x < flat[other[-1], 2])) > 0.5
            ):
                break
        else:
            kept.append((line, top, floor))
    return [line for line, *_ in kept]


def _row(base: Ints, facings: Ints, boxes: Floats, flat: Floats, tops: Floats, view: Perspective) -> Row:
    """Its own slope, drawn towards the photo's where it has few facings."""
    level = np.median(flat[base, 3])
    x, y = (boxes[base, 0] + boxes[base, 2]) / 2, boxes[base, 3]
    dx, prior = x - x.mean(), 30 * np.mean(boxes[base, 3] - boxes[base, 1]) ** 2
    slope = (dx @ (y - y.mean()) + prior * view.slope(level)) / (dx @ dx + prior)
    height = float(np.median(flat[base, 3] - tops[base]))
    left, right = boxes[base, 0].min(), boxes[base, 2].max()
    return Row(base, facings, float(level), height, left, right, float(slope), float(np.median(y - slope * x)))
