"""Which places have emptied, stayed empty or been refilled since the visit before."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from densedet.boxes import Floats, Ints, areas_of
from densedet.multiview.geometry import IN_VIEW, Link, centres, covered, inverse, moved_boxes, share_in_view
from densedet.retail.changes.spots import SAME, Pair, Spot, Spots, spots_of
from densedet.retail.fusion.sections import same_holes, stocked_share, view_quality
from densedet.retail.model import Change, Comparison, Gap, ShelfPhoto, Sighting, Visit
from densedet.retail.tables import CORNERS

Between = tuple[ShelfPhoto, ShelfPhoto, Link]
"""An earlier photo, a later one, and how they lie."""


class _Traced(NamedTuple):
    """A gap, and its place at the other visit."""

    gap: Gap
    here: Sighting
    there: Sighting
    pair: Pair


def compare(earlier: Visit, later: Visit, links: Iterable[Between]) -> None:
    """Fill in the later visit's changes, and add to it the gaps that only the comparison shows."""
    onward = [Pair(*each) for each in _unrivalled(links)]
    back = [Pair(pair.other, pair.photo, pair.link.reversed()) for pair in onward]
    before, after = spots_of(onward), spots_of(back)
    for photo in earlier.photos:
        photo.seen_after = np.isin(photo.facing, before.seen)
    for photo in later.photos:
        photo.seen_before = np.isin(photo.facing, after.seen)

    found_now = {traced.gap: traced for traced in _traced(later.gaps, back)}
    was, refills, unseen = _follow(earlier, later, onward, after)
    lost = _lost(later, before.emptied)
    for gap in later.gaps:
        changes = _of_gap(gap, lost.get(gap, []), was.get(gap, []), found_now.get(gap))
        gap.change = max(changes, key=lambda change: change.missing_facings, default=None)
        later.changes += changes
    later.changes += refills
    later.changes += [
        Change("not_seen", old.missing_facings, old.since, old.sighting, None, None, old) for old in unseen
    ]
    later.unseen = unseen
    if onward:
        facings = sum(int(photo.counted.sum()) for photo in earlier.photos)
        gaps, missing = _gap_totals(later.changes)
        later.comparison = Comparison(
            facings=(max(len(after.seen) - len(after.gone) + len(before.gone), 0), len(after.seen)),
            gaps=gaps,
            missing_facings=missing,
            facings_not_seen=facings - len(before.seen),
            doubtful=2 * sum(pair.link.sure for pair in onward) < len(onward),
        )


def catch_up(unseen: Sequence[Gap], later: Visit, links: Iterable[Between]) -> None:
    """Follow the gaps of older visits that none has seen since. Those that stay `unseen` are passed on."""
    left = dict.fromkeys(unseen)
    for old in _traced(unseen, [Pair(*each) for each in _unrivalled(links)]):
        del left[old.gap]
        now = _gaps_at(later, old.there)
        for gap in (gap for gap in now if not gap.change):
            [gap.change] = _of_gap(gap, [], [old], None)
            later.changes.append(gap.change)
        if not now and _is_stocked(old.there):
            missing, stands = old.gap.missing_facings, _standing(old.there)
            change = Change("refilled", missing, old.gap.since, old.here, old.there, None, old.gap, stands=stands)
            later.changes.append(change)
    later.unseen += left


def _follow(
    earlier: Visit, later: Visit, onward: Sequence[Pair], after: Spots
) -> tuple[dict[Gap, list[_Traced]], list[Change], list[Gap]]:
    """The earlier gaps that each later one goes back to, the refills, and the gaps that were not seen."""
    arrived, was = _by_gap(earlier, after.gone), defaultdict(list)
    unseen, refills = dict.fromkeys(earlier.gaps), []
    for old in _traced(earlier.gaps, onward):
        now = _gaps_at(later, old.there)
        if spots := arrived.get(old.gap):
            refills.append(_refilled(spots, old, partly=bool(now)))
        elif not now and not _is_stocked(old.there):
            if not _is_clear(old):
                continue
            now = [_add_gap(later, old.there, old.gap.missing_facings, old.gap.seen["confidence"])]
        del unseen[old.gap]
        for gap in now:
            was[gap].append(old)
    unlisted = {spot for spot in after.emptied if spot.pair.steady}.difference(*arrived.values())
    return was, [*refills, *map(_refilled, _runs(unlisted))], list(unseen)


def _lost(later: Visit, emptied: Sequence[Spot]) -> dict[Gap, list[Spot]]:
    """The products that each gap has lost. Those that lie in none, and beside none, make a gap of their own."""
    lost = _by_gap(later, emptied)
    for run in _runs(set(emptied).difference(*lost.values())):
        _, place = _around(run)
        reach = (run[0].moved[2] - run[0].moved[0]) * np.array([-0.5, 0, 0.5, 0])
        beside = _gaps_at(later, Sighting(place.photo, place.box + reach))
        gap = beside[0] if beside else _add_gap(later, place, len(run), max(spot.score for spot in run))
        lost[gap] += run
        gap.missing_facings = max(gap.missing_facings, len(lost[gap]))
    return lost


def _is_stocked(place: Sighting) -> bool:
    return bool(stocked_share(place.box[None], place.photo.boxes)[0] > 0.5)


def _unrivalled(links: Iterable[Between]) -> Iterator[Between]:
    """Where one stretch of shelves is like those of two sections, only the likest is the same."""
    claims: dict[ShelfPhoto, list[tuple[int, Floats]]] = defaultdict(list)
    for before, after, link in sorted(links, key=lambda each: -each[2].likeness):
        spans = np.hstack([link.ties.min(axis=0), link.ties.max(axis=0)])
        ends = (before, after.section, spans[:1]), (after, before.section, spans[1:])
        rivals = ((span, [taken for by, taken in claims[photo] if by != section]) for photo, section, span in ends)
        if all(covered(span, np.reshape(taken, (-1, 4)))[0] < 0.5 for span, taken in rivals):
            for photo, section, span in ends:
                claims[photo].append((section, span))
            yield before, after, link


def _traced(gaps: Sequence[Gap], pairs: Sequence[Pair]) -> Iterator[_Traced]:
    """Those that the other visit shows a good part of, each in its best view."""
    views = defaultdict(list)
    for pair in pairs:
        boxes = pair.photo.gap_boxes
        moved = pair.link.moved(boxes)
        within = moved.clip(0, (*pair.other.size, *pair.other.size))
        quality = view_quality(pair.other, moved) * areas_of(boxes) * pair.link.likeness**2
        for at in np.flatnonzero(share_in_view(moved, pair.other.size) > IN_VIEW / 2).tolist():
            here, there = Sighting(pair.photo, boxes[at]), Sighting(pair.other, within[at])
            views[pair.photo, at].append((quality[at], (here, there, pair)))
    for gap in gaps:
        if own := [view for sighting in gap.sightings for view in views[sighting]]:
            yield _Traced(gap, *max(own, key=lambda view: view[0])[1])


def _gaps_at(visit: Visit, place: Sighting) -> list[Gap]:
    """A photo's own view of a gap is more exact than the section's frame."""
    photo, placed = place.photo, moved_boxes(place.box[None], place.photo.to_section)
    shown = {(photo, at) for at in np.flatnonzero(same_holes(place.box[None], photo.gap_boxes)).tolist()}
    gaps = visit.sections[photo.section - 1].gaps
    meets = same_holes(placed, np.reshape([gap.box for gap in gaps], (-1, 4)))[0]
    return [gap for gap in gaps if shown.intersection(gap.sightings)] or [gaps[at] for at in np.flatnonzero(meets)]


def _by_gap(visit: Visit, spots: Iterable[Spot]) -> dict[Gap, list[Spot]]:
    """The other visit's spots that lie in this one's gaps."""
    inside = defaultdict(list)
    for spot in spots:
        photo = spot.pair.other
        if visit.sections[photo.section - 1].gaps:
            middle = (spot.moved + np.tile(centres(spot.moved[None])[0], 2) * 3) / 4
            for gap in _gaps_at(visit, Sighting(photo, middle))[:1]:
                inside[gap].append(spot)
    return inside


def _is_clear(old: _Traced) -> bool:
    """Whether all of its place is in view, and what lies just around it looks as it did."""
    x1, y1, x2, y2 = old.here.box
    reach = (x2 - x1 + y2 - y1) / 2, y2 - y1
    near = (np.abs(old.pair.link.ties[:, 0] - centres(old.here.box[None])) < reach).all(axis=1)
    return bool(near.any() and share_in_view(old.pair.link.moved(old.here.box[None]), old.there.photo.size) > IN_VIEW)


def _runs(spots: Iterable[Spot]) -> list[list[Spot]]:
    """Those that stand side by side."""
    runs: dict[int, list[tuple[Floats, list[Spot]]]] = defaultdict(list)
    for box, spot in sorted(((spot.placed, spot) for spot in spots), key=lambda each: each[0].tolist()):
        own, reach = runs[spot.pair.other.section], box - ((box[2] - box[0]) * 0.8, 0, 0, 0)
        beside = np.flatnonzero(same_holes(reach[None], np.reshape([last for last, _ in own], (-1, 4))))
        own.append((box, [*(own.pop(beside[0])[1] if len(beside) else []), spot]))
    return [run for own in runs.values() for _, run in own]


def _around(spots: Sequence[Spot]) -> tuple[Sighting, Sighting]:
    """The box around some spots, in the photo of their products and in the other: the pair that has most of them."""
    pairs = [spot.pair for spot in spots]
    pair = max(pairs, key=pairs.count)
    frame = inverse(pair.other.to_section)
    moved = np.array([spot.moved if spot.pair is pair else moved_boxes(spot.placed[None], frame)[0] for spot in spots])
    return _sighting(pair.photo, pair.link.reversed().moved(moved)), _sighting(pair.other, moved)


def _sighting(photo: ShelfPhoto, boxes: Floats) -> Sighting:
    corners = np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])
    return Sighting(photo, corners.clip(0, (*photo.size, *photo.size)))


def _standing(place: Sighting) -> Ints:
    return np.flatnonzero(covered(place.photo.boxes, place.box[None]) > 0.5)


def _add_gap(visit: Visit, place: Sighting, missing_facings: int, confidence: float) -> Gap:
    photo, (x1, y1, x2, y2) = place.photo, place.box.round(1).tolist()

    def distance(row: dict[str, float]) -> float:
        floor = np.interp((x1 + x2) / 2, (row["x1"], row["x2"]), (row["y1"], row["y2"]))
        return float(max(floor - y2, 5 * (y2 - floor)) + max(row["x1"] - x1, x2 - row["x2"], 0))

    row = min(photo.rows, key=distance)["row"] if photo.rows else None
    beside = photo.boxes[photo.row_of == row]
    at_end = not ((beside[:, 0] < x1).any() and (beside[:, 2] > x2).any())
    seen = {"row": row, "missing_facings": missing_facings, "confidence": round(confidence, 3), "at_row_end": at_end}
    photo.gaps.append(seen | dict(zip(CORNERS, (x1, y1, x2, y2), strict=True)))
    box = moved_boxes(place.box[None], photo.to_section)[0]
    gap = Gap(sum(len(each.gaps) for each in visit.sections) + 1, [(photo, len(photo.gaps) - 1)], box, missing_facings)
    visit.sections[photo.section - 1].gaps.append(gap)
    return gap


def _refilled(spots: Sequence[Spot], old: _Traced | None = None, *, partly: bool = False) -> Change:
    after, before = _around(spots)
    whole = old if old and not partly and _is_stocked(old.there) else None
    missing, since = whole.gap.missing_facings if whole else len(spots), old.gap.since if old else before.date
    return Change("refilled", missing, since, before, after, None, old.gap if old else None, stands=_standing(after))


def _of_gap(gap: Gap, lost: Sequence[Spot], was: Sequence[_Traced], traced: _Traced | None) -> list[Change]:
    """A gap that has grown is in part new. One that was not detected before, where nothing has changed, is not."""
    changes, missing = [], gap.missing_facings
    if was:
        old = min(was, key=lambda each: each.gap.since or 0)
        left = max(missing - len(lost), 1)
        changes.append(
            Change("still_empty", left, old.gap.since, old.here, old.there if lost else gap.sighting, gap, old.gap)
        )
    if lost:
        before, after = _around(lost)
        if traced and not was and traced.here.photo is after.photo:
            after = _sighting(after.photo, np.array([after.box, traced.here.box]))
        missing = len(lost) if was else missing
        changes.append(Change("newly_empty", missing, after.date, before, after, gap, None, _standing(before)))
    elif traced and not was:
        stood, likeness = _standing(traced.there), traced.pair.link.looks[1].likeness
        if _is_stocked(traced.there) and (likeness[stood[stood < len(likeness)]] < SAME).any():
            changes.append(
                Change("newly_empty", missing, traced.here.date, traced.there, gap.sighting, gap, None, stood)
            )
        else:
            changes.append(Change("still_empty", missing, traced.there.date, traced.there, gap.sighting, gap, None))
    return changes


def _gap_totals(changes: Sequence[Change]) -> tuple[tuple[int, int], tuple[int, int]]:
    """The gaps before and after, and the missing facings."""
    before = [change for change in changes if change.status in {"still_empty", "refilled"}]
    after = [change for change in changes if change.gap]
    gaps = len({change.gap for change in before if change.gap})
    staying = {change.earlier_gap for change in before if change.gap and change.earlier_gap}
    gaps += sum(not change.gap and change.earlier_gap not in staying for change in before)
    missing = sum(each.missing_facings for each in before), sum(each.missing_facings for each in after)
    return (gaps, len({change.gap for change in after})), missing
