"""A photo's rows and gaps, from what was observed of its shelves and from its counted products."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from densedet.boxes import Floats, Ints, Size, areas_of, as_boxes, median, typical_side
from densedet.multiview.geometry import covered
from densedet.retail.model import Box, GapCandidate, ShelfRow, Survey
from densedet.retail.shelves.gaps import gap_probability, unoccupied
from densedet.retail.shelves.reading import TURNED, ShelfReading
from densedet.retail.shelves.rows import (
    bays_of,
    count_levels,
    floor_at,
    is_outermost,
    length_of,
    obliqueness,
    occupancy_of,
    row_numbers,
)

NO_SHELF, STEEP, HIDDEN = "no shelf", "steep angle", "hidden"


class SurveyThresholds(NamedTuple):
    steep_ratio: float = 2.0
    steep_degrees: float = 20
    """A view is too steep if products look so much larger at one end of a shelf, or its rows slope so."""
    stocked: int = 20
    in_rows: float = 0.5
    """A photo with so many products shows what its stocked shelves look like. This share must stand in rows."""
    used: float = 0.35
    """The share of an edge's length that products and gaps take up, if it is a shelf's."""
    sure: float = 0.82
    """Above or below stocked shelves, a bare edge is mostly a sign, roof or plinth. Its gaps must be this likely."""
    sliver: float = 0.55
    """A row that the photo's top or bottom cuts counts if this much of the usual product's height is seen."""
    facing_aspect: float = 0.45
    """Width over height, for a shelf in a photo without any product to measure by."""
    hidden_gap: float = 0.3
    much_hidden: float = 0.2
    """The hidden share from which a stretch is no gap, and from which the shelves must be photographed again."""


SURVEY = SurveyThresholds()


class _Row(NamedTuple):
    edge: Floats
    members: Ints
    """The places of its products among the counted ones."""
    gaps: list[GapCandidate] | None
    """None where its edge is not in the picture."""
    faint_gaps: Sequence[Box] = ()


def survey(seen: ShelfReading, products: Floats, photo: Size, gap_threshold: float) -> tuple[Survey, Ints]:
    """The survey, with the gaps from a probability of `gap_threshold`, and each of the N x 4 `products`' row, or 0."""
    found, row_of = _survey(seen, products, photo, gap_threshold)
    shelves = _around(products, photo)
    much = np.average(covered(shelves, seen.hidden), weights=areas_of(shelves) + 1) > SURVEY.much_hidden
    much &= found.not_assessed is None or NO_SHELF in found.flags
    return found.but(flags=found.flags + (HIDDEN,) * bool(much), hidden=tuple(map(tuple, seen.hidden.tolist()))), row_of


def _around(products: Floats, photo: Size) -> Floats:
    """N x 4, in bands: where the shelves are. They may go on behind what stands beside the products."""
    if not len(products):
        return np.array([[0.0, 0, *photo]])
    reach = typical_side(products) * np.array([-2, 0, 2, 0])
    heights = np.linspace(products[:, 1].min(), products[:, 3].max(), 7)
    boxes = []
    for top, bottom in pairwise(heights):
        own = products[inside] if (inside := (products[:, 3] > top) & (products[:, 1] < bottom)).any() else products
        boxes.append((own[:, 0].min(), top, own[:, 2].max(), bottom))
    return np.asarray((np.array(boxes) + reach).clip(0, (*photo, *photo)))


def _survey(seen: ShelfReading, products: Floats, photo: Size, gap_threshold: float) -> tuple[Survey, Ints]:
    flags, row_of = tuple(seen.flags), np.zeros(len(products), np.int64)
    if TURNED in flags:
        return Survey(flags, "the photo lies on its side or upside down"), row_of
    rows = list(_rows(seen, products, photo, gap_threshold))
    if not rows:
        return Survey((*flags, NO_SHELF), "no shelf was found"), row_of
    degrees, ratio = obliqueness([row.edge for row in rows])
    if degrees > SURVEY.steep_degrees or ratio > SURVEY.steep_ratio:
        return Survey((*flags, STEEP), "the view is too steep"), row_of
    rows += _cut_row(rows, products, photo)
    if len(products) >= SURVEY.stocked and sum(len(row.members) for row in rows) < SURVEY.in_rows * len(products):
        return Survey(flags, "most products stand on no shelf, as on pegs or a pallet"), row_of

    edges = [row.edge for row in rows]
    bays = bays_of(edges, typical_side(products) if len(products) else photo.width / 20)
    in_order = sorted(
        zip(bays, rows, strict=True), key=lambda pair: (pair[0], float(floor_at(pair[1].edge, photo.width / 2)))
    )
    records, gaps = [], []
    for number, (bay, row) in enumerate(in_order, 1):
        holes = as_boxes([gap.box for gap in row.gaps or ()])
        occupancy = None if row.gaps is None else occupancy_of(row.edge, holes, len(row.members))
        line = _rounded(*row.edge[0].tolist(), *row.edge[-1].tolist())
        records.append(ShelfRow(row=number, bay=bay, facings=len(row.members), occupancy=occupancy, line=line))
        gaps += [_under(gap, edges).but(row=number) for gap in row.gaps or ()]
        row_of[row.members] = number
    gaps.sort(key=lambda gap: -gap.confidence)
    faint = tuple(box for row in rows for box in row.faint_gaps)
    return Survey(flags, None, count_levels(edges), tuple(records), tuple(gaps), faint), row_of


def _rows(seen: ShelfReading, products: Floats, photo: Size, gap_threshold: float) -> Iterator[_Row]:
    """An edge is a shelf's if products or gaps lie along much of it."""
    numbers, sizes = row_numbers(products, seen.edges), products[:, 2:] - products[:, :2]
    usual = _median_size(sizes) if len(products) else None
    stretches = seen.empty.tolist()
    for number, edge in enumerate(seen.edges):
        (members,) = (numbers == number).nonzero()
        own = [stretch for owner, *stretch in stretches if owner == number]
        gaps = list(_gaps(own, edge, products[members], usual)) if own else []
        gaps = [gap for gap in gaps if covered(np.array([gap.box]), seen.hidden)[0] < SURVEY.hidden_gap]
        doubtful = len(members) < 2 and len(products) >= SURVEY.stocked and is_outermost(edge, seen.edges)
        least = max(gap_threshold, SURVEY.sure * doubtful)
        faint = [gap.box for gap in gaps if gap.confidence < least]
        gaps = [gap for gap in gaps if gap.confidence >= least]
        used = sizes[members, 0].sum() + sum(gap.box[2] - gap.box[0] for gap in gaps)
        room = sum(gap.missing_facings for gap in gaps)
        in_view = usual is None or edge[:, 1].sum() / len(edge) > SURVEY.sliver * usual[1]
        if in_view and used > SURVEY.used * length_of(edge) and len(members) + room >= 2:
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
                facing = usual or (SURVEY.facing_aspect * height, height)
            facings, headroom = (right - left) / facing[0], height / facing[1]
            floor = float(floor_at(edge, (left + right) / 2))
            yield GapCandidate(
                row=0,
                box=_rounded(left, max(floor - height, 0), right, floor),
                missing_facings=max(round(facings), 1),
                confidence=round(gap_probability(emptiness, clarity, facings, headroom), 3),
                at_row_end=not (first < left and last > right),
            )


def _under(gap: GapCandidate, edges: list[Floats]) -> GapCandidate:
    """Cut off at the shelf above. Where that is empty too, the network sees one empty space."""
    x1, top, x2, floor = gap.box
    x, lowest = (x1 + x2) / 2, floor - 0.25 * (floor - top)
    above = [y for edge in edges if edge[0, 0] < x < edge[-1, 0] and (y := float(floor_at(edge, x))) < lowest]
    return gap.but(box=_rounded(x1, max([top, *above]), x2, floor))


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
    if len(members) < 4 or median(heights[members]) < SURVEY.sliver * usual:
        return []
    edge = np.array([[products[members, 0].min(), photo.height], [products[members, 2].max(), photo.height]])
    return [_Row(edge, members, None)]
