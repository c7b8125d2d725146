"""What became of the spot of each facing, as a photo of another visit shows it.

The detector misses other facings and gaps in every photo. So a spot has changed only if its pixels have. It is
empty only with evidence of that: the network sees empty space there, or, between two like views, it has gone plain
above a shelf edge that is still in view. Any other spot that has gone plain is hidden.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from densedet.boxes import Flags, Floats, Ints, areas_of, as_boxes, typical_side
from densedet.multiview.geometry import IN_VIEW, TwoView, centres, covered, share_in_view, shared_sides, warp_boxes
from densedet.records import Record
from densedet.retail.changes.appearance import Appearance
from densedet.retail.fusion.tracks import view_quality
from densedet.retail.model import PlacedPhoto, lasting_id


class SpotThresholds(NamedTuple):
    unlike: float = 0.15
    same: float = 0.75
    untouched: float = 0.9
    """Correlations: nothing of a spot's look is left; it looks as it did; it does whatever other photos show."""
    steady: float = 0.9
    """Under this steadiness, a spot that is no gap to the network is not empty: much else may have moved into it."""
    steady_if_unclear: float = 0.945
    steady_if_cut: float = 0.965
    """Likewise unless a sure product has left an untouched edge, since a lamp's reflection passes for a product too;
    and for a facing that its photo's border cuts."""
    sliver: float = 0.3
    """One that is cut to under this share of the usual side tells nothing."""
    different: float = 9
    different_if_blank: float = 6
    """In grey levels: a spot that differs less has not changed."""
    light: tuple[float, float] = (200, 238)
    """A lighter one may be glare or paper. The second is for a marked change that fits its spot, above a whole edge."""
    had: float = 0.3
    """A spot that had less than this share of the usual detail loses nothing to a gap: it was a box on a shadow."""
    left: tuple[float, float, float] = (0.6, 0.45, 0.3)
    """The share of detail that is left in an empty spot: if no product is detected in it, if one is, and if its outline
    still correlates."""
    leeway: float = 0.2
    """So much more may be left where that is little, and the edge under it is untouched."""
    edge_seen: float = 0.15
    edge_in_part: float = 0.45
    edge_whole: float = 0.85
    """Correlations under a spot: below the first something stands in the way, and below the last it may. A patch
    that is no counted facing's needs the second."""
    hidden: float = 0.3
    near_hidden: float = 0.18
    """A spot is not seen if this share of it is hidden. Nor is a changed one, with this share of its surroundings."""
    spill: tuple[float, float] = (12, 0.5)
    """A change fits its spot if the strips above and below differ by under so many grey levels and this share of it."""
    flat: float = 0.15
    printed: float = 0.35
    """A spot with under this spread is blank. One with a sure detection and more detail than this is a plain pack."""
    stack: float = 4
    """In its own heights, how far above its shelf a spot may lie."""
    occupied: float = 0.4
    sure_score: float = 0.55
    """The share of a spot that other products cover, if it is not vacated. With that score, nor is it hidden."""


SPOTS = SpotThresholds()


class Revisit(NamedTuple):
    """A link between the photos of two visits."""

    geometry: TwoView
    appearances: tuple[Appearance, Appearance]
    steadiness: float
    sure: bool

    def reversed(self) -> "Revisit":
        return Revisit(self.geometry.reversed(), self.appearances[::-1], self.steadiness, self.sure)

    def hidden(self, other: PlacedPhoto) -> Floats:
        """N x 4 in its second photo, which is `other`: boxes that cover what stands in the way there."""
        return np.vstack([other.hidden_boxes, self.appearances[0].obstacles])


class Pair:
    """A photo, as an `other` shows it. Its arrays have a row for each counted detection, and then each bare patch."""

    def __init__(self, photo: PlacedPhoto, other: PlacedPhoto, link: Revisit) -> None:
        self.photo, self.other, self.link, self.geometry = photo, other, link, link.geometry
        self._seen = seen = link.appearances[0].of(photo.detection)
        self._boxes = boxes = np.concatenate([photo.boxes, seen.patches])
        self.warped, self.steady = link.geometry.warp(boxes), link.steadiness >= SPOTS.steady
        self.is_ignored = other.ignores(self.warped) | photo.ignores(boxes)
        self.in_frame = (share_in_view(self.warped, other.size) > IN_VIEW) & ~self.is_ignored
        self._is_cut = np.minimum(boxes[:, :2], photo.size - boxes[:, 2:]).min(axis=1) < 0.004 * max(photo.size)

        differs = (seen.correlation < SPOTS.same) | (seen.kept < SPOTS.left[0])
        is_blank = (seen.spread < SPOTS.flat) & (seen.kept < SPOTS.left[2])
        differs &= seen.difference > np.where(is_blank, SPOTS.different_if_blank, SPOTS.different)
        fits = self._fitting(differs)
        in_view = self.in_frame & (fits | ~self._hidden(differs))
        self.same = in_view & (seen.correlation > SPOTS.untouched) & (seen.kept > SPOTS.left[0])
        self.changed = differs & in_view
        self.vacated = self.changed.copy()
        self.vacated[self.vacated] = covered(self.warped[self.vacated], other.boxes) < SPOTS.occupied

        plain, in_gap = self._plain(), covered(self.warped, other.gap_boxes) > 0.5
        self.emptied = fits & in_view | self._emptied(plain, in_gap)
        self.vacated &= self.emptied | had_product(seen, photo)
        self.emptied |= self.vacated & in_gap & ~(seen.lightness > SPOTS.light[0])
        in_view &= self.emptied | ~plain
        in_view |= (restocked := self._restocked(self.in_frame & ~in_view))
        self.changed |= restocked
        self.quality = (
            in_view * view_quality(other, self.warped) * view_quality(photo, boxes) * link.geometry.support**2
        )

    def _hidden(self, differs: Flags) -> Flags:
        """Which spots something covers, and which of those that differ are slivers, or have something near them."""
        boxes, there, here = self._boxes, self.link.hidden(self.other), self.link.reversed().hidden(self.photo)
        near = np.maximum(covered(_widened(self.warped), there), covered(_widened(boxes), here)) > SPOTS.near_hidden
        is_thin = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) < SPOTS.sliver * (len(boxes) and typical_side(boxes))
        return np.asarray((covered(self.warped, there) >= SPOTS.hidden) | differs & (near | self._is_cut & is_thin))

    def _fitting(self, differs: Flags) -> Flags:
        """Which facings' spots have gone blank from just their top to their foot, or lie between two such.

        The network takes some holes for hidden, but an obstacle would not end where the product did.
        """
        seen, boxes = self._seen, self._boxes
        blank = differs & (self.link.steadiness >= SPOTS.steady_if_unclear) & (seen.correlation < SPOTS.same)
        blank &= ((seen.spread < SPOTS.flat) | (seen.detail < SPOTS.left[2])) & (seen.kept < 1)
        blank &= (seen.lightness < SPOTS.light[0]) & ~(seen.under < SPOTS.edge_seen) & (_scores(seen, self.photo) > 0)
        blank[blank] = covered(_widened(self.warped[blank]), seen.obstacles) < SPOTS.near_hidden
        was_shown = covered(boxes[blank], self.link.reversed().hidden(self.photo)) < SPOTS.near_hidden / 2
        blank[blank] = was_shown | (_scores(seen, self.photo)[blank] > SPOTS.sure_score)
        fits = blank & (seen.spill < np.clip(SPOTS.spill[1] * seen.difference, SPOTS.different, SPOTS.spill[0]))
        own, step = boxes[blank], np.diff(boxes[blank][:, ::2]) * (1, 0, 1, 0)
        fits[blank] |= np.minimum(covered(own + step, boxes[fits]), covered(own - step, boxes[fits])) > 0.5
        return fits

    def _emptied(self, plain: Flags, in_gap: Flags) -> Flags:
        """Which of the plain spots show an empty shelf."""
        seen, photo, other, counted = self._seen, self.photo, self.other, len(self.photo.boxes)
        on_shelf = _above_an_edge(self.warped, other) | (seen.under > SPOTS.edge_whole)
        is_clear = self.vacated & (seen.under > SPOTS.edge_whole) & (_scores(seen, photo) > SPOTS.sure_score)
        least = np.select([self._is_cut, is_clear], [SPOTS.steady_if_cut, SPOTS.steady], SPOTS.steady_if_unclear)
        runs_through = np.fmin(seen.above, seen.below) > SPOTS.spill[1] * seen.difference
        bare = in_gap | (covered(self.warped, as_boxes(other.survey.faint_gaps)) > 0.5)
        bare = plain & (bare | (self.link.steadiness >= least) & on_shelf & ~runs_through)
        is_marked = (seen.difference > 2 * SPOTS.different) & (seen.spill < SPOTS.spill[1] * seen.difference)
        bare &= seen.lightness < np.where(is_marked & (seen.under > SPOTS.edge_whole), *SPOTS.light[::-1])
        is_printed = bare & (seen.detail > SPOTS.printed) & (seen.spread > SPOTS.flat)
        bare[is_printed] = covered(self.warped[is_printed], other.boxes[other.scores > SPOTS.sure_score]) < 0.5

        patches = bare[counted:] & (seen.under[counted:] > SPOTS.edge_in_part)
        patches &= ((seen.spill < SPOTS.left[2] * seen.difference) & (seen.lightness < SPOTS.light[0]))[counted:]
        patches &= covered(seen.patches, photo.boxes[self.same[:counted] | (photo.facing == 0)]) < 0.5
        patches &= covered(_widened(seen.patches, 1), photo.boxes) > 0
        return np.asarray(np.r_[_unhidden(photo.boxes, bare[:counted], seen.under[:counted]), patches])

    def _restocked(self, doubted: Flags) -> Flags:
        """Which of the spots that seem hidden hold a sure product. Whole shelves may have changed."""
        spots, other, found = self.warped[doubted], self.other, doubted.copy()
        found[doubted] = covered(spots, other.boxes[other.scores > SPOTS.sure_score]) > SPOTS.occupied
        found[doubted] &= covered(spots, other.hidden_boxes) < SPOTS.hidden
        return found

    def _plain(self) -> Flags:
        """Which spots have lost their detail."""
        seen, (most_bare, most_plain, most_blank) = self._seen, SPOTS.left
        unlike = seen.correlation < SPOTS.unlike
        most = np.select([unlike | self.vacated, seen.correlation < SPOTS.same], [most_bare, most_plain], most_blank)
        most = np.where((seen.under > SPOTS.edge_whole) & (seen.detail < most_plain), most + SPOTS.leeway, most)
        lost = self.changed & (seen.kept < most) & (seen.detail < most_bare)
        return np.asarray(lost | self.vacated & unlike & (seen.detail < most_plain) & had_product(seen, self.photo))

    @cached_property
    def facing_there(self) -> Ints:
        """For each spot, the id of the other photo's facing that takes up most of it, or 0."""
        shares = np.multiply(*shared_sides(self.warped, self.other.boxes)) / (areas_of(self.warped)[:, None] + 1e-9)
        return np.asarray(
            np.r_[0, self.other.facing][np.c_[np.full(len(shares), SPOTS.occupied), shares].argmax(axis=1)]
        )

    def counted_again(self) -> list[int]:
        """The ids of the facings whose spots the other photo's facings of the same products take up."""
        products = dict(zip(self.other.facing.tolist(), self.other.products, strict=True))
        spots = zip(self.photo.facing.tolist(), self.photo.products, self.facing_there.tolist(), strict=False)
        return [facing for facing, product, there in spots if there and products[there] == product]


class Spot(NamedTuple):
    pair: Pair
    at: int

    @property
    def id(self) -> int:
        """Its facing's. A bare patch has one like it."""
        photo = self.pair.photo
        return (
            int(photo.facing[self.at])
            if self.at < len(photo.facing)
            else lasting_id(photo.content, self.pair.other.content, self.at)
        )

    @property
    def warped(self) -> Floats:
        """In the other photo."""
        return np.asarray(self.pair.warped[self.at])

    @property
    def placed(self) -> Floats:
        """In the frame of the other photo's section."""
        return np.asarray(warp_boxes(self.warped[None], self.pair.other.to_section)[0])


class Fate(Record, frozen=True):
    """What another visit shows in a facing's spot."""

    facing: int
    look: Literal["same", "changed", "empty"]
    there: int
    """The id of the facing that stands there, or 0."""


class Spots(NamedTuple):
    """Of one side's facings, each in the other side's latest view of it, and of those the best."""

    seen: list[Fate]
    hidden: frozenset[int]
    """The ids of those that are in its frame, but not seen."""
    gone: list[Spot]
    """Those that have changed, and have no product in them."""
    emptied: list[Spot]
    """With the bare patches that are no counted facing's spot."""
    counted_again: frozenset[int]
    """The ids of those in whose spot the other side counts a facing of the same product, whether it is seen or not."""


def spots_of(pairs: Sequence[Pair]) -> Spots:
    """From all the pairs that lead from one side's photos to the other's, the latest first."""
    best: dict[int, tuple[float, Pair, int]] = {}
    same = set[int]()
    for pair in pairs:
        for at, (facing, quality) in enumerate(zip(pair.photo.facing.tolist(), pair.quality.tolist(), strict=False)):
            better, rival, _ = best.get(facing, (0, pair, 0))
            if facing and quality and rival.other.date == pair.other.date:
                best[facing] = (quality, pair, at) if quality > better else best[facing]
                same |= {facing} if pair.same[at] else set()
    doubted = [(pair, at) for facing, (_, pair, at) in best.items() if facing not in same]
    gone = [Spot(pair, at) for pair, at in doubted if pair.vacated[at] or pair.emptied[at]]
    emptied = [spot for spot in gone if spot.pair.emptied[spot.at]]
    taken = defaultdict(list)
    for spot in emptied:
        taken[spot.pair.other.section].append(spot.placed)
    for pair in pairs:
        for at in np.flatnonzero(pair.emptied).tolist():
            spot, own = Spot(pair, at), taken[pair.other.section]
            if at >= len(pair.photo.boxes) and covered(spot.placed[None], np.reshape(own, (-1, 4))) < 0.3:
                own.append(spot.placed)
                emptied.append(spot)
    looks: dict[int, Literal["changed", "empty"]] = {
        int(pair.photo.facing[at]): "empty" if pair.emptied[at] else "changed"
        for pair, at in doubted
        if pair.changed[at] or pair.emptied[at]
    }
    seen = [
        Fate(facing, looks.get(facing, "same"), int(pair.facing_there[at])) for facing, (_, pair, at) in best.items()
    ]
    framed = (pair.photo.facing[pair.in_frame[: len(pair.photo.boxes)]].tolist() for pair in pairs)
    again = frozenset().union(*(pair.counted_again() for pair in pairs))
    return Spots(seen, frozenset().union(*framed).difference(best), gone, emptied, again)


def had_product(seen: Appearance, photo: PlacedPhoto) -> Flags:
    """Which spots were more than a faint box on a shadow."""
    is_clear = (_scores(seen, photo) > SPOTS.sure_score) | (seen.difference > 2 * SPOTS.different)
    return np.asarray((seen.detail > SPOTS.had * seen.kept) & is_clear)


def _scores(seen: Appearance, photo: PlacedPhoto) -> Floats:
    """Of each spot's detection. A patch has 0."""
    return np.asarray(np.r_[photo.scores, np.zeros(len(seen.patches))])


def _widened(boxes: Floats, share: float = 0.25) -> Floats:
    return np.asarray(boxes + np.tile(boxes[:, 2:] - boxes[:, :2], 2) * (-share, -share, share, share))


def _above_an_edge(boxes: Floats, photo: PlacedPhoto) -> Flags:
    """Which have one of the photo's shelves under their middle. All do in a photo without rows, as of pegs."""
    x1, y1, x2, y2 = as_boxes([row.line for row in photo.survey.rows]).T
    (x, y), heights = centres(boxes).T[..., None], (boxes[:, 3] - boxes[:, 1])[:, None]
    drop = y1 + (y2 - y1) * (x - x1) / np.maximum(x2 - x1, 1) - y
    return np.asarray(((x1 < x) & (x < x2) & (drop > 0) & (drop < SPOTS.stack * heights)).any(axis=1) | (not len(x1)))


def _unhidden(boxes: Floats, bare: Flags, under: Floats) -> Flags:
    """Which `bare` spots have their shelf's edge in view, which a plain coat would hide. A stack goes by its foot."""
    shown = bare & ~(under < SPOTS.edge_seen)
    for at in sorted(np.flatnonzero(bare & ~shown).tolist(), key=lambda at: -boxes[at, 3]):
        x1, y1, x2, y2 = boxes[at]
        shown[at] = covered(np.array([[x1, y2, x2, y2 + 0.3 * (y2 - y1)]]), boxes[shown])[0] > 0.5
    if (hidden := bare & ~shown).any():  # those at its sides have a part of their edge
        reach = boxes[hidden] + np.diff(boxes[hidden][:, ::2]) * (-1, 0, 1, 0)
        shown &= ~((under < SPOTS.edge_whole) & (covered(boxes, reach) > 0.4))
    return shown
