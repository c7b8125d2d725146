"""A photo's rows and gaps, from what was observed of its shelves and from its counted products."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from densedet.boxes import Floats, Ints, Size, median, typical_side
from densedet.retail.shelves.gaps import gap_probability, unoccupied
from densedet.retail.shelves.reading import TURNED, Observation
from densedet.retail.shelves.rows import (
    bays_of,
    count_levels,
    floor_at,
    is_outermost,
    length_of,
    obliqueness,
    row_numbers,
)
from densedet.settings import Settings

STEEP_RATIO = 2.0
"""How much larger products look at one end of a shelf than at the other."""
STEEP_DEGREES = 20
MIN_SHARE_IN_ROWS = 0.5
NO_SHELF, STEEP = "no shelf", "steep angle"
_STOCKED = 20
"""A photo with this many products shows what its stocked shelves look like."""
_SURE = 0.82
"""Above or below stocked shelves, a bare edge is mostly a sign, a roof or a plinth. Its gaps must be this likely."""
_SLIVER = 0.55
"""A row that the photo's top or bottom cuts counts if this much of the usual product's height is seen."""
_FACING_ASPECT = 0.45
"""Width over height, for a shelf in a photo without any product to measure by."""

Box = tuple[float, float, float, float]


class ShelfRow(Settings):
    row: int
    """From 1, bay by bay and from the top down."""
    bay: int
    facings: int
    occupancy: float | None
    """The share of its length that is no gap. None where the shelf lies below the picture."""
    line: Box
    """The shelf's edge, from its left end to its right."""


class GapCandidate(Settings):
    row: int
    box: Box
    missing_facings: int
    confidence: float
    """The probability that a product is missing there."""
    at_row_end: bool


class Survey(Settings):
    """In pixels of the upright original photo."""

    flags: list[str]
    not_assessed: str | None = None
    """Why it has no rows or gaps. Its count still stands."""
    levels: int | None = None
    rows: tuple[ShelfRow, ...] = ()
    gaps: tuple[GapCandidate, ...] = ()
    faint_gaps: tuple[Box, ...] = ()
    """Those under the threshold. They count nowhere, but tell what became of a planned product that was not found."""
    row_of: tuple[int, ...] = ()
    """Each counted detection's row, or 0."""


@dataclass(frozen=True)
class _Row:
    edge: Floats
    members: Ints
    """The places of its products among the counted ones."""
    gaps: list[GapCandidate] | None
    """None where its edge is not in the picture."""
    faint_gaps: Sequence[Box] = ()


def survey(seen: Observation, products: Floats, photo: Size, gap_threshold: float) -> Survey:
    """`products` are the counted boxes. Only gaps with a probability of at least `gap_threshold` are kept."""
    if TURNED in seen.flags:
        return Survey(flags=seen.flags, not_assessed="the photo lies on its side or upside down")
    rows = list(_rows(seen, products, photo, gap_threshold))
    if not rows:
        return Survey(flags=[*seen.flags, NO_SHELF], not_assessed="no shelf was found")
    degrees, ratio = obliqueness([row.edge for row in rows])
    if degrees > STEEP_DEGREES or ratio > STEEP_RATIO:
        return Survey(flags=[*seen.flags, STEEP], not_assessed="the view is too steep")
    rows += _cut_row(rows, products, photo)
    if len(products) >= _STOCKED and sum(len(row.members) for row in rows) < MIN_SHARE_IN_ROWS * len(products):
        return Survey(flags=seen.flags, not_assessed="most products stand on no shelf, as on pegs or a pallet")

    edges = [row.edge for row in rows]
    bays = bays_of(edges, typical_side(products) if len(products) else photo.width / 20)
    in_order = sorted(
        zip(bays, rows, strict=True), key=lambda pair: (pair[0], float(floor_at(pair[1].edge, photo.width / 2)))
    )
    records, gaps, row_of = [], [], np.zeros(len(products), int)
    for number, (bay, row) in enumerate(in_order, 1):
        empty = sum(gap.box[2] - gap.box[0] for gap in row.gaps or ()) / length_of(row.edge)
        occupancy = None if row.gaps is None else round(max(1 - empty, 0), 3) * bool(len(row.members))
        line = _rounded(*row.edge[0].tolist(), *row.edge[-1].tolist())
        records.append(ShelfRow(row=number, bay=bay, facings=len(row.members), occupancy=occupancy, line=line))
        gaps += [gap.model_copy(update={"row": number}) for gap in row.gaps or ()]
        row_of[row.members] = number
    gaps.sort(key=lambda gap: -gap.confidence)
    return Survey(
        flags=seen.flags,
        levels=count_levels(edges),
        rows=tuple(records),
        gaps=tuple(gaps),
        faint_gaps=tuple(box for row in rows for box in row.faint_gaps),
        row_of=tuple(row_of.tolist()),
    )


def _rows(seen: Observation, products: Floats, photo: Size, gap_threshold: float) -> Iterator[_Row]:
    """An edge is a shelf's if products or gaps lie along much of it."""
    numbers, sizes = row_numbers(products, seen.edges), products[:, 2:] - products[:, :2]
    usual = _median_size(sizes) if len(products) else None
    stretches = seen.empty.tolist()
    for number, edge in enumerate(seen.edges):
        (members,) = (numbers == number).nonzero()
        own = [stretch for owner, *stretch in stretches if owner == number]
        gaps = list(_gaps(own, edge, products[members], usual)) if own else []
        doubtful = len(members) < 2 and len(products) >= _STOCKED and is_outermost(edge, seen.edges)
        least = max(gap_threshold, _SURE * doubtful)
        faint = [gap.box for gap in gaps if gap.confidence < least]
        gaps = [gap for gap in gaps if gap.confidence >= least]
        used = sizes[members, 0].sum() + sum(gap.box[2] - gap.box[0] for gap in gaps)
        in_view = usual is None or edge[:, 1].sum() / len(edge) > _SLIVER * usual[1]
        if in_view and used > 0.35 * length_of(edge) and len(members) + sum(g.missing_facings for g in gaps) >= 2:
            yield _Row(edge, members, gaps, faint)


def _gaps(
    stretches: list[list[float]], edge: Floats, own: Floats, usual: tuple[float, float] | None
) -> Iterator[GapCandidate]:
    """A facing is as large as a stretch's neighbours in its row, or else as the photo's `usual` product."""
    x, sizes = (own[:, 0] + own[:, 2]) / 2, own[:, 2:] - own[:, :2]
    raised, first, last = floor_at(edge, x) - own[:, 3], x.min(initial=np.inf), x.max(initial=-np.inf)
    for start, stop, height, emptiness, clarity in stretches:
        for left, right in unoccupied(start, stop, own[raised < 0.5 * height]):
            if len(own) >= 2:
                facing = _median_size(sizes[np.maximum(left - x, x - right).argsort()[:4]])
            else:
                facing = usual or (_FACING_ASPECT * height, height)
            facings, headroom = (right - left) / facing[0], height / facing[1]
            floor = float(floor_at(edge, (left + right) / 2))
            yield GapCandidate(
                row=0,
                box=_rounded(left, max(floor - height, 0), right, floor),
                missing_facings=max(round(facings), 1),
                confidence=round(gap_probability(emptiness, clarity, facings, headroom), 3),
                at_row_end=not (first < left and last > right),
            )


def _median_size(sizes: Floats) -> tuple[float, float]:
    """Width and height, of N x 2. Boxes that were cut to nothing at the photo's border give a pixel."""
    return median(sizes[:, 0]) or 1, median(sizes[:, 1]) or 1


def _rounded(x1: float, y1: float, x2: float, y2: float) -> Box:
    return round(x1, 1), round(y1, 1), round(x2, 1), round(y2, 1)


def _cut_row(rows: list[_Row], products: Floats, photo: Size) -> list[_Row]:
    """The products at the photo's bottom, if their shelf lies below it."""
    placed = np.concatenate([row.members for row in rows])
    if not len(placed):
        return []
    heights = products[:, 3] - products[:, 1]
    usual = median(heights[placed])
    at_bottom = products[:, 3] > photo.height - 0.3 * usual
    at_bottom[placed] = False
    members = np.flatnonzero(at_bottom)
    if len(members) < 4 or median(heights[members]) < _SLIVER * usual:
        return []
    edge = np.array([[products[members, 0].min(), photo.height], [products[members, 2].max(), photo.height]])
    return [_Row(edge, members, None)]
