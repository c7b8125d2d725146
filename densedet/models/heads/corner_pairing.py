"""Which top-left corner goes with which bottom-right one."""

import numpy as np

from densedet.boxes import Floats, Ints
from densedet.compiled import compiled
from densedet.models.heads.peaks import Peaks, find_peaks, mass_in, mass_table

FLOOR = 0.05
PARTNERS = 10
"""For each corner. The paper keeps 1,000 pairs of 100 corners; this keeps its ratio at any number of corners."""
MAX_DISTANCE = 0.5
"""Between two embeddings, as published."""

_NEIGHBOURLY_PARTNERS = 3
_INTRUSION, _DISTANCE, _SLIVER = 1.0, 1.0, 4.0
_SHIFT = 0.25


def pair_by_embedding(heat: Floats, extras: Floats) -> tuple[Floats, Floats]:
    """As published: any two corners in order whose embeddings are close, scored by their mean heat."""
    (first, own), (second, other) = _corners(heat, extras)
    starts, ends, _ = _best_partners(first, second, own, other, None, PARTNERS)
    return np.hstack([first.points[starts], second.points[ends]]), (first.scores[starts] + second.scores[ends]) / 2


def pair_by_layout(heat: Floats, extras: Floats) -> tuple[Floats, Floats]:
    """For packed scenes: a box that spans two products holds their inner corners, and loses its score by them."""
    (first, own), (second, other) = _corners(heat, extras)
    tables = np.stack([mass_table(corners, heat.shape[1:]) for corners in (first, second)])
    starts, ends, scores = _best_partners(first, second, own, other, tables, _NEIGHBOURLY_PARTNERS)
    return np.hstack([first.points[starts], second.points[ends]]), scores


def _corners(heat: Floats, extras: Floats) -> list[tuple[Peaks, Floats]]:
    """Each kind's peaks, with their embeddings."""
    peaks = [find_peaks(*maps, FLOOR) for maps in zip(heat, extras, strict=True)]
    return [(own, extras[kind, own.cells[:, 1], own.cells[:, 0], 2]) for kind, own in enumerate(peaks)]


@compiled
def _best_partners(
    first: Peaks, second: Peaks, own: Floats, other: Floats, tables: Floats | None, partners: int
) -> tuple[Ints, Ints, Floats]:
    """For each top-left corner, the bottom-right ones of most merit."""
    ends, merits = np.zeros((len(own), partners), np.int64), np.zeros((len(own), partners))
    for start in range(len(own)):
        weakest = 0
        for end in range(len(other)):
            if second.points[end, 0] <= first.points[start, 0] or second.points[end, 1] <= first.points[start, 1]:
                continue
            distance = abs(own[start] - other[end])
            if tables is None:
                merit = MAX_DISTANCE - distance
            else:
                merit = _layout_score(first, start, second, end, tables) * np.exp(-_DISTANCE * distance)
            if merit > merits[start, weakest]:
                ends[start, weakest], merits[start, weakest] = end, merit
                weakest = merits[start].argmin()
    kept = np.flatnonzero(merits.ravel() > 0)
    return kept // partners, ends.ravel()[kept], merits.ravel()[kept]


@compiled
def _layout_score(first: Peaks, start: int, second: Peaks, end: int, tables: Floats) -> float:
    """Each kind's rivals are sought in the box moved a little their own way, which leaves the neighbours' out."""
    left, top, right, bottom = (
        first.points[start, 0],
        first.points[start, 1],
        second.points[end, 0],
        second.points[end, 1],
    )
    short, long = min(right - left, bottom - top), max(right - left, bottom - top)
    shift, own = _SHIFT * short, first.scores[start] ** 2 + second.scores[end] ** 2
    mass = mass_in(tables[0], left - shift, top - shift, right - shift, bottom - shift)
    mass += mass_in(tables[1], left + shift, top + shift, right + shift, bottom + shift)
    # The facing corners of two neighbours make a sliver with nothing in it.
    shape = min(_SLIVER * short / long, 1.0) ** 2 * min(short, 1.0)
    return float(
        np.sqrt(first.scores[start] * second.scores[end]) * shape * np.exp(-_INTRUSION * max(mass / own - 1, 0))
    )
