"""Which observations in a section's photos are of one facing, or of one gap.

Where several photos show a spot, they vote on what is there, each by how well it shows it. Adding up what any of them
shows would let the count grow with the number of photos.
"""

import datetime
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from densedet.boxes import Flags, Floats, Ints, areas_of, as_boxes
from densedet.multiview.geometry import TwoView, centres, covered, share_in_view, shared_sides, warp_boxes
from densedet.multiview.union_find import UnionFind
from densedet.retail.model import CERTAIN, GapTrack, Observation, ShelfPhoto, lasting_id


class FusionThresholds(NamedTuple):
    same_facing: float = 0.4
    """The share of the smaller box that two observations of one facing have in common. A photo's edge may cut one."""
    same_hole: tuple[float, float] = (0.3, 0.5)
    """Likewise for gaps, of their width and of their height."""
    clear_score: float = 0.6
    hidden: float = 0.25
    """A view that has boxes on under this share of so sure a facing has no vote: someone may stand in the way."""
    stocked: float = 0.6
    """A view with products on this share of a gap's width denies it."""
    no_gap: float = 0.5
    """The weight of one that has no products there, but not even a faint gap either."""
    unknown: float = 0.2
    """The weight of a view that cannot name a facing. One that names it weighs its score, from 0.5."""
    unassessed: float = 0.05
    """The weight of a view in which no rows could be found."""
    most_perspective: float = 1.6
    """How much larger a section's frame may show one corner of a photo than another."""
    rounds: int = 3
    """Of looking for implied links, and how many a photo gains in each."""


FUSION = FusionThresholds()
Edge = tuple[int, int, TwoView]
"""A link, with its photos' places in the section. Each is there in both directions."""


def view_quality(photo: ShelfPhoto, boxes: Floats) -> Floats:
    """For each of N x 4 boxes, how well the photo shows it: best in its middle, and hardly where it is hidden."""
    x, y = (centres(boxes) / photo.size).clip(0, 1).T
    clarity = float(photo.scores.mean()) ** 2 if len(photo.scores) else 0.25
    clarity *= FUSION.unassessed if photo.survey.not_assessed else 1
    shown = share_in_view(boxes, photo.size) - 0.99 * covered(boxes, photo.hidden_boxes)
    return np.asarray(x * (1 - x) * y * (1 - y) * shown.clip(0) * clarity)


def same_holes(boxes: Floats, others: Floats) -> Flags:
    """N x M: whether two gaps, in one frame, are parts of one hole."""
    least = np.minimum((boxes[:, 2:] - boxes[:, :2])[:, None], others[:, 2:] - others[:, :2]) * FUSION.same_hole
    width, height = shared_sides(boxes, others)
    return np.asarray((width > least[..., 0]) & (height > least[..., 1]))


def stocked_share(holes: Floats, products: Floats) -> Floats:
    """How much of each hole's width the products in it take up."""
    width, height = shared_sides(holes, products)
    tallness = np.minimum((holes[:, 3] - holes[:, 1])[:, None], products[:, 3] - products[:, 1])
    return np.asarray((width * (height > 0.5 * tallness)).sum(axis=1) / (holes[:, 2] - holes[:, 0] + 1e-9))


def facing_tracks(photos: list[ShelfPhoto], edges: list[Edge]) -> list[tuple[Ints, Flags]]:
    """For each photo, its `PlacedPhoto.facing` and `counted`."""
    ids = np.concatenate([lasting_id(photo.content) + photo.detection for photo in photos])
    if not edges:
        return [(ids, np.ones(len(ids), bool))]
    starts = np.cumsum([0, *(len(photo.boxes) for photo in photos)])
    spans, owner = [slice(*span) for span in pairwise(starts)], np.repeat(np.arange(len(photos)), np.diff(starts))
    pairs: list[tuple[float, int, int]] = []
    views = []
    for first, second, link in edges:
        photo, other, span = photos[first], photos[second], spans[first]
        warped = link.warp(photo.boxes)
        shared = np.multiply(*shared_sides(warped, other.boxes))
        if first < second:
            pairs += _same_facings(warped, other.boxes, shared, starts[[first, second]])
        taken = shared.sum(axis=1) + np.multiply(*shared_sides(warped, other.gap_boxes)).sum(axis=1)
        hidden = (photo.scores >= FUSION.clear_score) & (taken < FUSION.hidden * areas_of(warped))
        there = view_quality(other, warped) * ~hidden
        views += [(span.start + at, second, there[at]) for at in np.flatnonzero(there).tolist()]

    tracks, shown_in = UnionFind(len(ids)), [1 << photo for photo in owner.tolist()]
    for _, one, another in sorted(pairs, reverse=True):
        one, another = tracks.find(one), tracks.find(another)
        if not shown_in[one] & shown_in[another]:  # no photo shows a facing twice
            shown_in[tracks.union(one, another)] = shown_in[one] | shown_in[another]
    track = np.array([tracks.find(observation) for observation in range(len(ids))], np.int64)
    quality = np.concatenate([view_quality(photo, photo.boxes) for photo in photos])
    best, earliest = _highest(track, quality), _highest(track, -np.take([photo.arrival for photo in photos], owner))
    against: dict[tuple[int, int], float] = {}
    for observation, second, weight in views:
        if not shown_in[own := int(track[observation])] >> second & 1:
            against[own, second] = weight
    votes = np.bincount(track, quality).astype(float)  # of no facings, it would be whole numbers
    votes[track[np.concatenate([photo.decided for photo in photos]).astype(bool)]] = np.inf
    np.subtract.at(votes, np.array([own for own, _ in against], int), list(against.values()))
    counted = (best == np.arange(len(ids))) & (votes[track] >= 0)
    ids = ids[earliest] * counted[best]
    return [(ids[span], counted[span]) for span in spans]


def voted_names(photos: list[ShelfPhoto], facings: list[tuple[Ints, Flags]]) -> list[ShelfPhoto]:
    """The photos, in which all observations of a facing bear the name that most of them give."""
    if len(photos) == 1 or not any(any(photo.products) for photo in photos):
        return photos
    ballots: dict[int, dict[str | None, list[tuple[float, int, int]]]] = defaultdict(lambda: defaultdict(list))
    for place, (photo, (ids, _)) in enumerate(zip(photos, facings, strict=True)):
        weights = np.where(photo.products == None, FUSION.unknown, photo.product_scores)  # noqa: E711
        for at in np.flatnonzero(ids).tolist():
            ballots[ids[at]][photo.products[at]].append((weights[at], place, at))
    voted = [
        replace(each, products=each.products.copy(), product_scores=each.product_scores.copy(), rivals=[*each.rivals])
        for each in photos
    ]
    for names in (names for names in ballots.values() if len(names) > 1):
        *losers, winner = sorted(names.values(), key=lambda own: sum(weight for weight, *_ in own))
        _, source, surest = max(winner)
        for _, place, at in chain(*losers):
            for column in ("products", "product_scores", "rivals"):
                getattr(voted[place], column)[at] = getattr(photos[source], column)[surest]
    return voted


def _highest(track: Ints, values: np.ndarray) -> Ints:
    """For each observation, the one of its track with the highest value."""
    highest, ascending = np.zeros(len(track), np.int64), np.argsort(values)
    highest[track[ascending]] = ascending
    return highest[track]


def _same_facings(boxes: Floats, others: Floats, shared: Floats, starts: Ints) -> Iterator[tuple[float, int, int]]:
    """The IoU and the places of each pair that are each other's best match."""
    if shared.size:
        areas, other_areas = areas_of(boxes), areas_of(others)
        iou = shared / (areas[:, None] + other_areas - shared + 1e-9)
        own, other = np.arange(len(boxes)), iou.argmax(axis=1)
        same = iou.argmax(axis=0)[other] == own
        same &= shared[own, other] > FUSION.same_facing * np.minimum(areas, other_areas[other])
        places = (own[same] + starts[0]).tolist(), (other[same] + starts[1]).tolist()
        yield from zip(iou[own, other][same].tolist(), *places, strict=True)


def gap_tracks(
    photos: list[ShelfPhoto], frames: list[Floats], edges: list[Edge], section: int, date: datetime.date | None
) -> Iterator[GapTrack]:
    """As yet on no shelf. A gap is left out if the views that show none there outvote it."""
    seen = [(photo, gap) for photo in photos for gap in photo.survey.gaps]
    starts = np.cumsum([0, *(len(photo.survey.gaps) for photo in photos)])
    tracks, denial = UnionFind(len(seen)), np.zeros(len(seen))
    for first, second, link in (edge for edge in edges if photos[edge[0]].survey.gaps):
        warped, other, span = link.warp(photos[first].gap_boxes), photos[second], slice(*starts[first : first + 2])
        same = same_holes(warped, other.gap_boxes)
        for one, another in (np.argwhere(same) + starts[[first, second]]).tolist():
            tracks.union(one, another)
        unlike = ~same_holes(warped, as_boxes(other.survey.faint_gaps)).any(axis=1) * (not other.survey.not_assessed)
        stocked = stocked_share(warped, other.boxes) > FUSION.stocked
        denied = np.maximum(stocked, FUSION.no_gap * unlike) * ~same.any(axis=1)
        denial[span] += view_quality(other, warped) * denied

    quality = np.concatenate([view_quality(photo, photo.gap_boxes) for photo in photos])
    placed = np.concatenate([warp_boxes(photo.gap_boxes, frame) for photo, frame in zip(photos, frames, strict=True)])
    widths = placed[:, 2] - placed[:, 0]
    merit = widths * quality**0.2 * [gap.confidence for _, gap in seen]
    votes = np.where([gap.confidence == CERTAIN for _, gap in seen], np.inf, quality)
    merit[votes == np.inf] = np.inf
    for members in (members for members in tracks.groups() if denial[members].max() <= votes[members].sum()):
        origin, own = min((seen[member] for member in members), key=lambda each: each[0].arrival)
        members.sort(key=lambda member: -merit[member])
        best, box = seen[members[0]][1], placed[members[0]].copy()
        if best.at_row_end:  # it may go on beyond this photo
            box[::2] = placed[members, 0].min(), placed[members, 2].max()
        missing = round(best.missing_facings * (box[2] - box[0]) / max(widths[members[0]], 1e-9))
        observations = tuple(Observation(seen[member][0].content, seen[member][1].box) for member in members)
        yield GapTrack(
            lasting_id(origin.content, own.box), section, 0, tuple(box.tolist()), missing, observations, best, date
        )
