"""Rows and bays. A row is a shelf's edge, with whatever stands on it."""

import math

import numpy as np

from densedet.boxes import Floats, Ints, median


def floor_at(edge: Floats, x: Floats | float) -> Floats:
    return np.asarray(np.interp(x, edge[:, 0], edge[:, 1]))


def row_numbers(boxes: Floats, edges: list[Floats]) -> Ints:
    """For each box, the place of the nearest edge under it, or -1. It may stand on other boxes, or further back."""
    if not edges or not len(boxes):
        return np.full(len(boxes), -1)
    x1, y1, x2, y2 = boxes.T
    x, width, height = (x1 + x2) / 2, x2 - x1, y2 - y1
    drops = np.array([floor_at(edge, x) for edge in edges]) - y2
    lefts, rights = _ends(edges)[..., None]
    beside, reach = (lefts - width < x) & (x < rights + width), 3 * median(np.maximum(width, height))
    under = beside & (drops >= -0.45 * height) & (drops <= reach)
    return np.asarray(np.where(under.any(axis=0), np.where(under, drops, np.inf).argmin(axis=0), -1))


def length_of(edge: Floats) -> float:
    """Across the picture."""
    return float(edge[-1, 0] - edge[0, 0])


def occupancy_of(edge: Floats, gaps: Floats, facings: int) -> float:
    """The share of a row's length that is none of its N x 4 gaps."""
    return round(max(1 - sum((gaps[:, 2] - gaps[:, 0]).tolist()) / length_of(edge), 0), 3) * bool(facings)


def is_outermost(edge: Floats, edges: list[Floats]) -> bool:
    """Whether no other edge runs above its middle, or none below."""
    x, y = edge.mean(axis=0)
    others = [float(floor_at(other, x)) for other in edges if other is not edge and other[0, 0] < x < other[-1, 0]]
    return not (others and min(others) < y < max(others))


def count_levels(edges: list[Floats]) -> int:
    """The most rows that one vertical line crosses: with several bays, the shelves of the fullest.

    A row's ends are left out, since they overlap those of the next bay.
    """
    starts, stops = _ends(edges)
    left, right = starts + 0.15 * (stops - starts), stops - 0.15 * (stops - starts)
    return int(((left <= left[:, None]) & (left[:, None] <= right)).sum(axis=1).max())


def bays_of(edges: list[Floats], slack: float) -> list[int]:
    """Each row's bay, from 1. A bay ends where two rows end and two others start, within `slack` pixels."""
    lefts, rights = _ends(edges)
    ends = np.sort(rights)[:, None]
    meeting = np.minimum(*((np.abs(apart) < slack).sum(axis=1) for apart in (rights - ends, lefts - ends - slack / 2)))
    borders: list[float] = []
    for x in ends[meeting >= 2, 0]:
        if not borders or x - borders[-1] > 3 * slack:
            borders.append(x)
    return list((1 + np.searchsorted(borders, lefts + 2 * slack)).tolist())


def obliqueness(edges: list[Floats]) -> tuple[float, float]:
    """The long rows' median slope in degrees, and how much further apart they are at one end than at the other."""
    longest = max(map(length_of, edges))
    x1, y1, x2, y2 = np.array(
        [edge[0].tolist() + edge[-1].tolist() for edge in edges if length_of(edge) > longest / 2]
    ).T
    slopes, middle, half = (y2 - y1) / (x2 - x1), (x1 + x2).mean() / 2, median(x2 - x1) / 2
    levels = y1 + slopes * (middle - x1)
    levels -= levels.mean()
    # Lines through one vanishing point have slopes that grow in proportion to their level.
    spread = abs(levels @ slopes) / (levels @ levels) * half if len(levels) > 2 and np.ptp(levels) > half / 4 else 0
    return math.degrees(math.atan(abs(median(slopes)))), float((1 + spread) / max(1 - spread, 1e-3))


def _ends(edges: list[Floats]) -> Floats:
    """2 x N: where each starts, and where it stops."""
    return np.array([(edge.item(0, 0), edge.item(-1, 0)) for edge in edges]).T
