"""Rows and bays. A row is a shelf's edge, with whatever stands on it."""

import numpy as np

from densedet.boxes import Floats, Ints


def floor_at(edge: Floats, x: Floats | float) -> Floats:
    return np.asarray(np.interp(x, edge[:, 0], edge[:, 1]))


def row_numbers(boxes: Floats, edges: list[Floats]) -> Ints:
    """For each box, the place of the nearest edge under it, or -1. It may stand on other boxes, or further back."""
    if not edges or not len(boxes):
        return np.full(len(boxes), -1)
    x, (width, height) = boxes[:, ::2].mean(axis=1), (boxes[:, 2:] - boxes[:, :2]).T
    drops = np.array([floor_at(edge, x) - boxes[:, 3] for edge in edges])
    beside = np.array([(edge[0, 0] - width < x) & (x < edge[-1, 0] + width) for edge in edges])
    reach = 3 * np.median(np.maximum(width, height))
    drops[~beside | (drops < -0.45 * height) | (drops > reach)] = np.inf
    return np.asarray(np.where(np.isfinite(drops.min(axis=0)), drops.argmin(axis=0), -1))


def is_outermost(edge: Floats, edges: list[Floats]) -> bool:
    """Whether no other edge runs above its middle, or none below."""
    x, y = edge.mean(axis=0)
    others = [float(floor_at(other, x)) for other in edges if other is not edge and other[0, 0] < x < other[-1, 0]]
    return not (others and min(others) < y < max(others))


def count_levels(edges: list[Floats]) -> int:
    """The most rows that one vertical line crosses: with several bays, the shelves of the fullest.

    A row's ends are left out, since they overlap those of the next bay.
    """
    spans = np.array([(edge[0, 0], edge[-1, 0]) for edge in edges])
    left, right = (spans + np.diff(spans) * (0.15, -0.15)).T
    return int(((left <= left[:, None]) & (left[:, None] <= right)).sum(axis=1).max())


def bays_of(edges: list[Floats], slack: float) -> list[int]:
    """Each row's bay, from 1. A bay ends where two rows end and two others start, within `slack` pixels."""
    lefts, rights = np.array([(edge[0, 0], edge[-1, 0]) for edge in edges]).T
    borders: list[float] = []
    for x in np.sort(rights):
        meeting = min((np.abs(rights - x) < slack).sum(), (np.abs(lefts - x - slack / 2) < slack).sum())
        if meeting >= 2 and (not borders or x - borders[-1] > 3 * slack):
            borders.append(x)
    return list((1 + np.searchsorted(borders, lefts + 2 * slack)).tolist())


def obliqueness(edges: list[Floats]) -> tuple[float, float]:
    """The long rows' median slope in degrees, and how much further apart they are at one end than at the other."""
    lengths = np.array([edge[-1, 0] - edge[0, 0] for edge in edges])
    ends = np.array([edge[[0, -1]] for edge, length in zip(edges, lengths, strict=True) if length > lengths.max() / 2])
    slopes = (ends[:, 1, 1] - ends[:, 0, 1]) / (ends[:, 1, 0] - ends[:, 0, 0])
    middle, half = ends[..., 0].mean(), np.median(ends[:, 1, 0] - ends[:, 0, 0]) / 2
    levels = ends[:, 0, 1] + slopes * (middle - ends[:, 0, 0])
    # Lines through one vanishing point have slopes that grow in proportion to their level.
    spread = abs(np.polyfit(levels, slopes, 1)[0]) * half if len(ends) > 2 and np.ptp(levels) > half / 4 else 0
    return float(np.degrees(np.arctan(abs(np.median(slopes))))), float((1 + spread) / max(1 - spread, 1e-3))
