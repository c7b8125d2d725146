"""What became of the spot of each facing, as a photo of another visit shows it.

The detector misses other facings and gaps in every photo. So a spot has changed only if its pixels have, and one that
has gone bare is empty even if no gap was detected there.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from densedet.boxes import Flags, Floats, areas_of
from densedet.retail.landmarks import FAINT_SCORE
from densedet.retail.linked import ShelfPhoto
from densedet.retail.planes import Link, Looks, centres, moved_boxes, share_in_view, shared_sides
from densedet.retail.sections import view_quality

IN_VIEW = 0.6
_SAME = 0.5
"""From this correlation a spot looks as it did."""
_BARE, _BLANK = 0.5, 0.3
"""The share of a product's detail that is left in a bare spot, and in one that is bare whatever is detected in it."""
_EDGE_SEEN = 0.25
"""The least correlation under a spot. Below it, something stands in the way."""


class Pair:
    """A photo, as an `other` shows it. Its arrays have a row for each counted detection, and then each faint one."""

    def __init__(self, photo: ShelfPhoto, other: ShelfPhoto, link: Link) -> None:
        self.photo, self.other, self.link = photo, other, link
        boxes = np.concatenate([photo.boxes, photo.faint])
        self.moved = moved = link.moved(boxes)
        looks = Looks(*(np.append(each, np.full(len(boxes), np.nan))[: len(boxes)] for each in link.looks[0]))
        in_view = share_in_view(moved, other.size) > IN_VIEW
        self.quality = in_view * view_quality(other, moved) * view_quality(photo, boxes) * link.likeness**2
        self.changed = in_view & (looks.likeness < _SAME)
        self.vacated = self.changed.copy()
        self.vacated[self.changed] = covered(moved[self.changed], other.boxes) < 0.4
        bare = self.changed & (looks.detail < np.where(self.vacated, _BARE, _BLANK))
        self.emptied = _unhidden(boxes, bare, looks.under) | self.vacated & (covered(moved, other.gap_boxes) > 0.5)
        if len(faint := len(photo.boxes) + np.flatnonzero(self.emptied[len(photo.boxes) :])):
            self.emptied[faint] = _in_line(boxes[faint], photo.boxes)


class Spot(NamedTuple):
    pair: Pair
    at: int

    @property
    def score(self) -> float:
        scores = self.pair.photo.scores
        return float(scores[self.at]) if self.at < len(scores) else FAINT_SCORE

    @property
    def moved(self) -> Floats:
        """In the other photo."""
        return np.asarray(self.pair.moved[self.at])

    @property
    def placed(self) -> Floats:
        """In the frame of the other photo's section."""
        return np.asarray(moved_boxes(self.moved[None], self.pair.other.to_section)[0])


class Spots(NamedTuple):
    """Of one visit's facings, each in the other visit's best view of it."""

    seen: list[int]
    """The numbers of those that are in view."""
    changed: list[Spot]
    emptied: list[Spot]
    """With those of faint detections."""

    @property
    def gone(self) -> int:
        """How many facings have no product in their spot."""
        return sum(bool(pair.vacated[at] or pair.emptied[at]) for pair, at in self.changed)


def spots_of(pairs: Sequence[Pair]) -> Spots:
    best: dict[int, tuple[float, Pair, int]] = {}
    for pair in pairs:
        for at, (facing, quality) in enumerate(zip(pair.photo.facing.tolist(), pair.quality.tolist(), strict=False)):
            if facing and quality > best.get(facing, (0,))[0]:
                best[facing] = quality, pair, at
    changed = [Spot(pair, at) for _, pair, at in best.values() if pair.changed[at]]
    emptied = [spot for spot in changed if spot.pair.emptied[spot.at]]
    taken = defaultdict(list)
    for spot in emptied:
        taken[spot.pair.other.section].append(spot.placed)
    for pair in pairs:
        for at in np.flatnonzero(pair.emptied).tolist():
            spot, own = Spot(pair, at), taken[pair.other.section]
            if at >= len(pair.photo.boxes) and covered(spot.placed[None], np.reshape(own, (-1, 4))) < 0.3:
                own.append(spot.placed)
                emptied.append(spot)
    return Spots(list(best), changed, emptied)


def covered(boxes: Floats, others: Floats) -> Floats:
    """The share of each box that the others take up."""
    return np.asarray(np.multiply(*shared_sides(boxes, others)).sum(axis=1) / (areas_of(boxes) + 1e-9))


def _unhidden(boxes: Floats, bare: Flags, under: Floats) -> Flags:
    """A coat is as plain as an empty shelf, but it also hides the shelf's edge. A stack is judged at its foot."""
    shown = bare & ~(under < _EDGE_SEEN)
    for at in sorted(np.flatnonzero(bare & ~shown).tolist(), key=lambda at: -boxes[at, 3]):
        x1, y1, x2, y2 = boxes[at]
        shown[at] = covered(np.array([[x1, y2, x2, y2 + 0.3 * (y2 - y1)]]), boxes[shown])[0] > 0.5
    return shown


def _in_line(faint: Floats, products: Floats) -> Flags:
    """Whether each stands among products of about its size, and is no part of one."""
    sizes = (faint[:, 2:] - faint[:, :2])[:, None]
    near = (np.abs(centres(faint)[:, None] - centres(products)) < sizes * (4, 0.6)).all(axis=2)
    alike = np.abs(np.log(areas_of(faint)[:, None] / (areas_of(products) + 1e-9) + 1e-9)) < 1.2
    return np.asarray((near & alike).any(axis=1) & (covered(faint, products) < 0.4))
