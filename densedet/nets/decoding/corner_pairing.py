"""Which top-left corner goes with which bottom-right one."""

import numpy as np

from densedet.boxes import Floats, Ints
from densedet.compiled import compiled
from densedet.nets.decoding.peaks import Peaks, find_peaks, mass_in, mass_table

FLOOR = 0.1
PARTNERS = 10
"""For each corner. The paper keeps 1,000 pairs of 100 corners; this keeps its ratio at any number of corners."""
MAX_DISTANCE = 0.5
"""Between two embeddings, as published."""

_DENSE_PARTNERS = 2
_SLIMMEST = 4
"""A box that is longer than this many times its breadth loses score."""


def pair_by_embedding(heat: Floats, extras: Floats) -> tuple[Floats, Floats]:
    """As published: any two corners in order whose embeddings are close, scored by their mean heat."""
    first, second = (find_peaks(*maps, FLOOR) for maps in zip(heat, extras, strict=True))
    starts, ends, _ = _best_partners(first, second, None, PARTNERS)
    return np.hstack([first.points[starts], second.points[ends]]), (first.scores[starts] + second.scores[ends]) / 2


def pair_by_layout(heat: Floats, extras: Floats) -> tuple[Floats, Floats]:
    """For packed scenes: a box that spans two products holds their inner corners, and loses its score by them.

    The embedding has no say. On shelves, any weight given to it lowered AP.
    """
    first, second = (find_peaks(*maps, FLOOR) for maps in zip(heat, extras, strict=True))
    tables = np.stack([mass_table(corners, heat.shape[1:]) for corners in (first, second)])
    starts, ends, scores = _best_partners(first, second, tables, _DENSE_PARTNERS)
    return np.hstack([first.points[starts], second.points[ends]]), scores


@compiled
def _best_partners(first: Peaks, second: Peaks, tables: Floats | None, partners: int) -> tuple[Ints, Ints, Floats]:
    """For each top-left corner, the bottom-right ones of most merit."""
    ends, merits = np.zeros((len(first.scores), partners), np.int64), np.zeros((len(first.scores), partners))
    for start in range(len(first.scores)):
        weakest = 0
        for end in range(len(second.scores)):
            if second.points[end, 0] <= first.points[start, 0] or second.points[end, 1] <= first.points[start, 1]:
                continue
            if tables is None:
                merit = MAX_DISTANCE - abs(first.embeddings[start, 0] - second.embeddings[end, 0])
            else:
                merit = _layout_score(first, start, second, end, tables)
            if merit > merits[start, weakest]:
                ends[start, weakest], merits[start, weakest] = end, merit
                weakest = merits[start].argmin()
    kept = np.flatnonzero(merits.ravel() > 0)
    return kept // partners, ends.ravel()[kept], merits.ravel()[kept]


@compiled
def _layout_score(first: Peaks, start: int, second: Peaks, end: int, tables: Floats) -> float:
    """Each kind's rivals are sought in the box moved a little their own way, which leaves the neighbours' out."""
    left, top = first.points[start, 0], first.points[start, 1]
    right, bottom = second.points[end, 0], second.points[end, 1]
    short, long = min(right - left, bottom - top), max(right - left, bottom - top)
    shift, own = short / 4, first.scores[start] ** 2 + second.scores[end] ** 2
    mass = mass_in(tables[0], left - shift, top - shift, right - shift, bottom - shift)
    mass += mass_in(tables[1], left + shift, top + shift, right + shift, bottom + shift)
    # The facing corners of two neighbours make a sliver with nothing in it.
    shape = min(_SLIMMEST * short / long, 1.0) ** 2 * min(short, 1.0)
    return float(np.sqrt(first.scores[start] * second.scores[end]) * shape * np.exp(-max(mass / own - 1, 0)))
