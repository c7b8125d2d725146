"""All that an audit learns from one photo."""

import math

import numpy as np
from PIL import Image

from densedet.boxes import Detections, Flags, Floats, Size, rescaled, typical_side
from densedet.retail.copies import likeness_hash
from densedet.retail.gaps import Gap, extent, find_gaps, is_visible
from densedet.retail.perspective import Perspective
from densedet.retail.quality import faults
from densedet.retail.rows import MIN_FACINGS, Row, bays_of, count_levels, find_rows, share_through_products
from densedet.settings import Settings

STEEP_RATIO = 1.5
"""How much larger products look at one end of a shelf than at the other."""
STEEP_DEGREES = 20
MIN_SHARE_IN_ROWS = 0.8
MAX_SHARE_THROUGH_PRODUCTS = 0.08
NO_SHELF, STEEP = "no shelf", "steep angle"

Box = tuple[float, float, float, float]


class ShelfRow(Settings):
    row: int
    """From 1, bay by bay and from the top down."""
    bay: int
    facings: int
    occupancy: float | None
    """The share of its length that is not a gap candidate. None where the shelf lies below the picture."""
    line: Box
    """The shelf's edge, from its left end to its right."""


class GapCandidate(Settings):
    row: int
    box: Box
    missing_facings: int
    confidence: float
    at_row_end: bool


class Survey(Settings):
    """In pixels of the upright original photo."""

    sha256: str
    likeness: str
    flags: list[str]
    not_assessed: str | None = None
    """Why it has no rows or gaps. Its count still stands."""
    levels: int | None = None
    rows: tuple[ShelfRow, ...] = ()
    gaps: tuple[GapCandidate, ...] = ()
    row_of: tuple[int, ...] = ()
    """Each counted detection's row, or 0."""


def survey(picture: Image.Image, found: Detections, threshold: float, photo: Size, sha256: str) -> Survey:
    """`found` holds the weak detections too, in pixels of `picture`."""
    grey, counted, frame = picture.convert("L"), found.counted(threshold), Size(*picture.size)
    pixels = np.asarray(grey)
    seen = Survey(sha256=sha256, likeness=likeness_hash(grey), flags=faults(pixels, counted.boxes))
    if len(counted) < MIN_FACINGS:
        return _unassessed(seen, "no shelf with products was found", NO_SHELF)
    view = Perspective.of(counted.boxes)
    if len(rows := find_rows(counted, view)) > 2:
        view = view.refined(counted.boxes, [row.base for row in rows])
        rows = find_rows(counted, view)
    if not rows:
        return _unassessed(seen, "no shelf with products was found", NO_SHELF)
    if _is_steep(view, rows, frame):
        return _unassessed(seen, "the view is too steep", STEEP)
    flat = view.straightened(counted.boxes)
    if reason := _not_shelves(rows, flat, (counted.boxes[:, 1] < 3) | (counted.boxes[:, 3] > frame.height - 3)):
        return _unassessed(seen, reason)

    def placed(box: Floats) -> Box:
        x1, y1, x2, y2 = rescaled(box, frame, photo).round(1).tolist()
        return x1, y1, x2, y2

    records, gaps, row_of = [], [], np.zeros(len(counted), int)
    known: list[Gap] = []
    in_order = sorted(zip(bays_of(rows, typical_side(counted.boxes)), rows, strict=True), key=lambda pair: pair[0])
    for number, (bay, row) in enumerate(in_order, 1):
        visible = is_visible(row, frame.height)
        empty = list(find_gaps(pixels, row, extent(row, rows, frame.width), found, threshold)) if visible else []
        empty = [gap for gap in empty if not any(map(gap.repeats, known))]
        known += empty
        ends = np.array(
            [min([row.left, *(gap.box[0] for gap in empty)]), max([row.right, *(gap.box[2] for gap in empty)])]
        )
        occupancy = round(1 - sum(gap.box[2] - gap.box[0] for gap in empty) / np.ptp(ends), 3) if visible else None
        line = placed(np.column_stack([ends, row.floor(ends)]).ravel())
        records.append(ShelfRow(row=number, bay=bay, facings=len(row.facings), occupancy=occupancy, line=line))
        gaps += [
            GapCandidate(
                row=number,
                box=placed(gap.box),
                missing_facings=gap.missing,
                confidence=round(gap.confidence, 3),
                at_row_end=gap.at_end,
            )
            for gap in empty
        ]
        row_of[row.facings] = number
    gaps.sort(key=lambda gap: -gap.confidence)
    shelves = {
        "levels": count_levels(rows, typical_side(flat)),
        "rows": tuple(records),
        "gaps": tuple(gaps),
        "row_of": tuple(row_of.tolist()),
    }
    return seen.model_copy(update=shelves)


def _unassessed(seen: Survey, reason: str, *flags: str) -> Survey:
    return seen.model_copy(update={"not_assessed": reason, "flags": [*seen.flags, *flags]})


def _is_steep(view: Perspective, rows: list[Row], frame: Size) -> bool:
    length = np.percentile([row.right - row.left for row in rows], 75)
    sizes = view.magnification(view.middle + np.array([-0.5, 0.5]) * length)
    slope = view.tilt + view.spread * frame.height / 2
    return bool(sizes.max() > STEEP_RATIO * sizes.min() or abs(math.degrees(math.atan(slope))) > STEEP_DEGREES)


def _not_shelves(rows: list[Row], flat: Floats, cut: Flags) -> str | None:
    """A box that the picture's edge has `cut` need not be in a row."""
    standing, placed = sum(len(row.base) for row in rows), np.concatenate([row.facings for row in rows])
    if count_levels(rows, typical_side(flat)) <= 2 and standing < 0.3 * len(flat):
        return "the products are piled, as on a pallet"
    if len(placed) < MIN_SHARE_IN_ROWS * len(np.union1d(placed, np.flatnonzero(~cut))):
        return "the products do not stand in rows, as on pegs or in a heap"
    if share_through_products(rows, flat) > MAX_SHARE_THROUGH_PRODUCTS:
        return "the shelves do not line up, as in a corner or across several fixtures"
    return None
