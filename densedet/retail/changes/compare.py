"""Which places have emptied, stayed empty or been refilled since they were last seen."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from densedet.boxes import Floats, Ints, areas_of, as_boxes, enclosing
from densedet.multiview.geometry import IN_VIEW, centres, covered, inverse, share_in_view, warp_boxes
from densedet.records import Record
from densedet.retail.changes.holes import Holes
from densedet.retail.changes.revisits import Revisits
from densedet.retail.changes.spots import SPOTS, Fate, Revisit, Spot, Spots, had_product, spots_of
from densedet.retail.corrections.gaps import denials
from densedet.retail.fusion.tracks import same_holes, stocked_share, view_quality
from densedet.retail.model import CERTAIN, Change, GapTrack, Observation, PlacedPhoto, Realogram

Photos = Mapping[str, PlacedPhoto]


class ChangeThresholds(NamedTuple):
    stocked: float = 0.5
    """A place is stocked if products take up this share of its width."""
    beside: float = 0.5
    in_run: float = 0.8
    """In its own widths, how far an emptied spot may lie from a gap that it is a part of, and from the next spot."""
    compared: float = 0.9
    """The confidence of a gap that only the comparison shows."""
    hidden: float = 0.4
    """A place is not seen if this share of it is hidden."""


CHANGES = ChangeThresholds()


class Comparison(Record, frozen=True):
    """Totals over what a visit saw again: each pair is before and after."""

    facings: tuple[int, int]
    gaps: tuple[int, int]
    missing_facings: tuple[int, int]
    facings_not_seen: int
    """Of those that were known."""
    doubtful: bool
    """Whether most of the shelves were recognised only as well as others of the same plan would be."""


class Changes(NamedTuple):
    gaps: list[GapTrack]
    """The later visit's, with their status, and with those that only the comparison shows."""
    changes: list[Change]
    comparison: Comparison | None
    """None if it saw no known shelf."""
    fates: Sequence[Fate] = ()
    """Of the facings, then and now, that the other side had in view."""
    settled: frozenset[int] = frozenset()
    """The ids of the known facings and gaps that this visit outdates."""
    hidden: frozenset[int] = frozenset()
    """Those of the known facings that it had in its frame, but could not see."""
    denials: frozenset[int] = frozenset()
    """The ids of the corrections that deny a gap which only the comparison shows."""


class _Traced(NamedTuple):
    """A gap, and its place at the other visit."""

    gap: GapTrack
    here: Observation
    there: Observation
    link: Revisit


def changes(known: Realogram, after: Realogram, revisits: Revisits) -> Changes:
    """What has changed, against the store as it was last seen."""
    photos, holes = revisits.photos, Holes(after)
    links, back = ([pair.link for pair in own] for own in (revisits.onward, revisits.back))
    then, now = spots_of(revisits.onward), spots_of(revisits.back)
    traced = {each.gap.id: each for each in _traced(after.gaps, back, photos)}
    was, refills, unseen = _follow(known, holes, links, now)
    (lost, gaps), found = _lost(holes, then.emptied), list[Change]()
    for gap in gaps.values():
        found += _of_gap(gap, lost.get(gap.id, []), was.get(gap.id, []), traced.get(gap.id), photos)
    gaps, denied = _undenied(gaps, photos)
    found = [change for change in found if change.gap in gaps] + refills
    found += [
        Change("not_seen", old.missing_facings, old.since, old.observations[0], earlier_gap=old.id) for old in unseen
    ]
    for change in sorted(found, key=lambda change: -change.missing_facings):
        if change.gap and not gaps[change.gap].status:
            gaps[change.gap] = gaps[change.gap].but(status=change.status, since=change.since)

    replaced = {photo.content: photo for photo in revisits.replaced()}
    settled = {fate.facing for fate in then.seen}.union(*(photo.facing.tolist() for photo in replaced.values()))
    settled |= then.counted_again
    settled |= {gap.id for gap in known.gaps} - {gap.id for gap in unseen if gap.observations[0].photo not in replaced}
    settled.update(*(pair.photo.facing[pair.is_ignored[: len(pair.photo.boxes)]].tolist() for pair in revisits.onward))
    comparison = _comparison(known, then, now, found, links) if links else None
    fates = then.seen + now.seen
    return Changes(list(gaps.values()), found, comparison, fates, frozenset(settled), then.hidden, denied)


def _undenied(gaps: Mapping[int, GapTrack], photos: Photos) -> tuple[dict[int, GapTrack], frozenset[int]]:
    """The gaps that no correction denies, and the ids of the corrections that deny the others."""
    kept, denied = dict[int, GapTrack](), set[int]()
    for gap in gaps.values():
        photo = photos[(best := gap.observations[0]).photo]
        own = (
            [*compress(photo.denied, denials(photo, best.boxes)[0])]
            if photo.denied and gap.best.confidence < CERTAIN
            else []
        )
        denied.update(region.correction for region in own)
        kept |= {} if own else {gap.id: gap}
    return kept, frozenset(denied)


def _follow(
    before: Realogram, holes: Holes, links: Sequence[Revisit], now: Spots
) -> tuple[dict[int, list[_Traced]], list[Change], list[GapTrack]]:
    """The earlier gaps that each later one goes back to, the refills, and the gaps that were not seen."""
    arrived, was, photos = Holes(before).holding(now.gone), defaultdict(list), holes.photos
    unseen, refills = {gap.id: gap for gap in before.gaps}, []
    for old in _traced(before.gaps, links, photos):
        if photos[old.there.photo].ignores(old.there.boxes)[0]:
            del unseen[old.gap.id]
            continue
        there = holes.at(old.there)
        if spots := arrived.get(old.gap.id):
            is_whole = not there and _is_stocked(old.there, photos)
            missing = old.gap.missing_facings if is_whole else len(spots)
            refills.append(
                _refilled(spots, photos).but(missing_facings=missing, since=old.gap.since, earlier_gap=old.gap.id)
            )
        elif not there and not _is_stocked(old.there, photos):
            if not _is_clear(old, photos):
                continue
            there = [holes.add(old.there, old.gap.missing_facings, old.gap.best.confidence, old.gap.id)]
        del unseen[old.gap.id]
        for gap in there:
            was[gap.id].append(old)
    unlisted = {spot for spot in now.emptied if spot.pair.steady}.difference(*arrived.values())
    refills += [_refilled(run, photos).but(since=run[0].pair.other.date) for run in _runs(unlisted)]
    return was, refills, list(unseen.values())


def _lost(holes: Holes, emptied: Sequence[Spot]) -> tuple[dict[int, list[Spot]], dict[int, GapTrack]]:
    """By id, the products that each gap has lost, and the gaps. Spots in none, and beside none, make one more."""
    lost, room = holes.holding(emptied), {}
    for run in _runs(set(emptied).difference(*lost.values())):
        _, place = _around(run)
        (x1, y1, x2, y2), reach = place.box, (run[0].warped[2] - run[0].warped[0]) * CHANGES.beside
        near = ([x1, y1, x2, y2], [x1 - reach, y1, x1, y2], [x2, y1, x2 + reach, y2])
        beside = [gap for box in near for gap in holes.at(Observation.of(place.photo, np.array(box)))]
        gap = holes.widen(beside[0], place) if beside else holes.add(place, len(run), CHANGES.compared, run[0].id)
        lost[gap.id] += run
        room[gap.id] = len(lost[gap.id])
    return lost, {gap.id: gap.but(missing_facings=max(gap.missing_facings, room.get(gap.id, 0))) for gap in holes.gaps}


def _of_gap(
    gap: GapTrack,
    lost: Sequence[Spot],
    was: Sequence[_Traced],
    traced: _Traced | None,
    photos: Photos,
) -> Iterator[Change]:
    """Its changes. One that has grown is in part new. One that was only not detected before is not."""
    missing, best = gap.missing_facings, gap.observations[0]
    if was:
        old = min(was, key=lambda each: each.gap.since or 0)
        left = max(missing - len(lost), 1)
        yield Change("still_empty", left, old.gap.since, old.here, old.there if lost else best, gap.id, old.gap.id)
    if lost:
        then, now = _around(lost)
        if traced and not was and traced.here.photo == now.photo:
            now = _enclosing(photos[now.photo], np.array([now.box, traced.here.box]))
        yield Change(
            "newly_empty", len(lost) if was else missing, gap.since, then, now, gap.id, None, _products(then, photos)
        )
    elif traced and not was:
        looks = traced.link.appearances[1].of(photos[traced.there.photo].detection)
        changed = (looks.correlation < SPOTS.same) & (looks.difference > SPOTS.different)
        changed &= had_product(looks, photos[traced.there.photo])
        if _is_stocked(traced.there, photos) and changed[_standing(traced.there, photos)].any():
            yield Change(
                "newly_empty", missing, gap.since, traced.there, best, gap.id, None, _products(traced.there, photos)
            )
        else:
            yield Change("still_empty", missing, photos[traced.there.photo].date, traced.there, best, gap.id)


def _refilled(spots: Sequence[Spot], photos: Photos) -> Change:
    now, then = _around(spots)
    return Change("refilled", len(spots), None, then, now, stands=_products(now, photos))


def _comparison(
    before: Realogram, then: Spots, now: Spots, found: Sequence[Change], links: Sequence[Revisit]
) -> Comparison:
    were = [change for change in found if change.status in {"still_empty", "refilled"}]
    are = [change for change in found if change.gap]
    staying = {change.earlier_gap for change in were if change.gap and change.earlier_gap}
    gaps = len({change.gap for change in were if change.gap})
    gaps += sum(not change.gap and change.earlier_gap not in staying for change in were)
    return Comparison(
        facings=(max(len(now.seen) - len(now.gone) + len(then.gone), 0), len(now.seen)),
        gaps=(gaps, len({change.gap for change in are})),
        missing_facings=(sum(each.missing_facings for each in were), sum(each.missing_facings for each in are)),
        facings_not_seen=sum(int(photo.counted.sum()) for photo in before.photos.values()) - len(then.seen),
        doubtful=2 * sum(link.sure for link in links) < len(links),
    )


def _traced(gaps: Sequence[GapTrack], links: Sequence[Revisit], photos: Photos) -> Iterator[_Traced]:
    """Those that the other visit shows a good part of, each in its latest view, and of those the best."""
    shown, views = defaultdict(list), defaultdict(list)
    for seen in (seen for gap in gaps for seen in gap.observations):
        shown[seen.photo].append(seen)
    for link in (link for link in links if link.geometry.first in shown):
        own, other = shown[link.geometry.first], photos[link.geometry.second]
        warped = link.geometry.warp(boxes := as_boxes([seen.box for seen in own]))
        quality = view_quality(other, warped) * areas_of(boxes) * link.geometry.support**2
        in_view = (share_in_view(warped, other.size) > IN_VIEW / 2) & (
            covered(warped, link.hidden(other)) < CHANGES.hidden
        )
        for at in np.flatnonzero(in_view).tolist():
            views[own[at]].append(((other.date, quality[at]), (own[at], _enclosing(other, warped[at : at + 1]), link)))
    for gap in gaps:
        if candidates := [view for seen in gap.observations for view in views[seen]]:
            yield _Traced(gap, *max(candidates, key=lambda view: view[0])[1])


def _is_clear(old: _Traced, photos: Photos) -> bool:
    """Whether all of its place is in view, and what lies just around it looks as it did."""
    (x1, y1, x2, y2), geometry = old.here.box, old.link.geometry
    near = np.abs(geometry.correspondences[:, 0] - centres(old.here.boxes)) < ((x2 - x1 + y2 - y1) / 2, y2 - y1)
    in_view = share_in_view(geometry.warp(old.here.boxes), photos[old.there.photo].size) > IN_VIEW
    return bool(near.all(axis=1).any() and in_view)


def _runs(spots: Iterable[Spot]) -> list[list[Spot]]:
    """The spots in groups that stand side by side, each from left to right."""
    runs: dict[int, list[tuple[Floats, list[Spot]]]] = defaultdict(list)
    for box, spot in sorted(((spot.placed, spot) for spot in spots), key=lambda each: each[0].tolist()):
        own, reach = runs[spot.pair.other.section], box - ((box[2] - box[0]) * CHANGES.in_run, 0, 0, 0)
        beside = np.flatnonzero(same_holes(reach[None], np.reshape([last for last, _ in own], (-1, 4))))
        own.append((box, [*(own.pop(beside[0])[1] if len(beside) else []), spot]))
    return [run for own in runs.values() for _, run in own]


def _around(spots: Sequence[Spot]) -> tuple[Observation, Observation]:
    """The box around some spots, in the photo of their products and in the other: the pair that has most of them."""
    pairs = [spot.pair for spot in spots]
    pair = max(pairs, key=pairs.count)
    frame = inverse(pair.other.to_section)
    boxes = np.array([spot.warped if spot.pair is pair else warp_boxes(spot.placed[None], frame)[0] for spot in spots])
    return _enclosing(pair.photo, pair.geometry.reversed().warp(boxes)), _enclosing(pair.other, boxes)


def _enclosing(photo: PlacedPhoto, boxes: Floats) -> Observation:
    return Observation.of(photo.content, enclosing(boxes).clip(0, (*photo.size, *photo.size)))


def _is_stocked(place: Observation, photos: Photos) -> bool:
    return bool(stocked_share(place.boxes, photos[place.photo].boxes)[0] > CHANGES.stocked)


def _standing(place: Observation, photos: Photos) -> Ints:
    """The places, in its photo's arrays, of the detections that stand there."""
    return np.flatnonzero(covered(photos[place.photo].boxes, place.boxes) > 0.5)


def _products(place: Observation, photos: Photos) -> tuple[str | None, ...]:
    return tuple(photos[place.photo].products[_standing(place, photos)])
