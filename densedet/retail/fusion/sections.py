"""From a visit's photos and the links between them to its sections, with each facing and gap once.

Where several photos show a spot, the one that shows it best decides what is there. Adding up what any of them shows
would let the count grow with the number of photos.
"""

import datetime
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

import numpy as np

from densedet.boxes import Floats, Ints, areas_of
from densedet.multiview.geometry import (
    Link,
    centres,
    covered,
    inverse,
    moved_boxes,
    moved_points,
    perspective,
    share_in_view,
    shared_sides,
    similarity,
)
from densedet.multiview.union_find import Groups
from densedet.retail.model import Gap, Section, ShelfPhoto, Visit

_CLEAR_SCORE = 0.6
"""A facing this sure counts even if the best view shows nothing there: someone may stand in the way."""
_ROUNDS = 3
_MOST_PERSPECTIVE = 1.6
"""How much larger a section's frame may show one corner of a photo than another."""


def link_visit(
    store: str | None,
    date: datetime.date | None,
    photos: Sequence[ShelfPhoto],
    links: Sequence[Link],
    part_before: Visit | None = None,
) -> Visit:
    """Fills in each photo's section, facings and shelves. Photos that the user puts in two aisles stay apart."""
    links = [link for link in links if len({photos[at].place.aisle for at in (link.first, link.second)} - {None}) < 2]
    joined, outgoing = Groups(len(photos)), defaultdict(list)
    for link in (link for link in links if link.sure):
        joined.join(link.first, link.second)
        outgoing[link.first].append(link)
        outgoing[link.second].append(link.reversed())
    for link in links:
        if joined.of(link.first) != joined.of(link.second):
            first, second = photos[link.first], photos[link.second]
            first.may_overlap, second.may_overlap = second.image, first.image

    sections, (number, facings, gaps) = [], part_before.last_numbers if part_before else (0, 0, 0)
    for members in joined.members():
        number += 1
        places = {member: place for place, member in enumerate(members)}
        own = [photos[member] for member in members]
        inner = [
            Link(places[link.first], places[link.second], link.homography, link.ties)
            for member in members
            for link in outgoing[member]
        ]
        sections.append(section := _section(number, own, inner))
        for photo in own:
            photo.section, photo.facing = number, photo.facing + facings * (photo.facing > 0)
        for gap in section.gaps:
            gap.number += gaps
        facings, gaps = facings + sum(int(photo.counted.sum()) for photo in own), gaps + len(section.gaps)
    return Visit(store, date, sections, last_numbers=(number, facings, gaps))


def view_quality(photo: ShelfPhoto, boxes: Floats) -> Floats:
    """How well a photo shows some spots: best in its middle, and not at all beyond its edges."""
    x, y = (centres(boxes) / photo.size).clip(0, 1).T
    clarity = float(photo.scores.mean()) ** 2 if len(photo.scores) else 0.25
    clarity *= 1 if photo.assessed else 0.05
    return np.asarray(x * (1 - x) * y * (1 - y) * share_in_view(boxes, photo.size) * clarity)


def same_holes(boxes: Floats, others: Floats) -> np.ndarray:
    """N x M flags: whether two gaps, in one frame, are parts of one hole."""
    sizes = np.minimum((boxes[:, 2:] - boxes[:, :2])[:, None], others[:, 2:] - others[:, :2])
    width, height = shared_sides(boxes, others)
    return np.asarray((width > 0.3 * sizes[..., 0]) & (height > 0.5 * sizes[..., 1]))


def stocked_share(holes: Floats, products: Floats) -> Floats:
    """How much of each hole's width the products in it take up."""
    width, height = shared_sides(holes, products)
    tallness = np.minimum((holes[:, 3] - holes[:, 1])[:, None], products[:, 3] - products[:, 1])
    return np.asarray((width * (height > 0.5 * tallness)).sum(axis=1) / (holes[:, 2] - holes[:, 0] + 1e-9))


def _section(number: int, photos: list[ShelfPhoto], links: list[Link]) -> Section:
    """`links` holds each one in both directions."""
    if not links:
        [photo] = photos
        photo.facing, photo.counted = np.arange(1, len(photo.boxes) + 1), np.ones(len(photo.boxes), bool)
        photo.shelf_of = {row["row"]: row["row"] for row in photo.rows}
        boxes = enumerate(photo.gap_boxes)
        gaps = [Gap(at + 1, [(photo, at)], box, photo.gaps[at]["missing_facings"]) for at, box in boxes]
        return Section(number, photos, gaps)
    _place(photos, links)
    _number_facings(photos, links)
    for _ in range(_ROUNDS):
        if not (more := list(_implied(photos, links))):
            break
        _number_facings(photos, links := links + more)
    gaps = [Gap(at, *hole) for at, hole in enumerate(_holes(photos, links), 1)]
    _number_shelves(photos, gaps)
    from_left = sorted(photos, key=lambda photo: moved_points(np.divide(photo.size, 2), photo.to_section)[0])
    return Section(number, from_left, gaps)


def _place(photos: list[ShelfPhoto], links: list[Link]) -> None:
    """Outward from the photo with the most facings, by the links with the most ties."""
    incoming = defaultdict(list)
    for link in sorted(links, key=lambda link: -len(link.ties)):
        incoming[link.second].append(link)
    queue = [max(range(len(photos)), key=lambda at: len(photos[at].boxes))]
    placed = set(queue)
    for parent in queue:
        for link in (link for link in incoming[parent] if link.first not in placed):
            photo, onward = photos[link.first], photos[parent].to_section
            whole = onward @ link.homography
            if perspective(whole, photo.size) < _MOST_PERSPECTIVE:
                photo.to_section = whole / whole[2, 2]
            else:  # along an aisle, errors of perspective would multiply
                photo.to_section = similarity(link.ties[:, 0], moved_points(link.ties[:, 1], onward))
            placed.add(link.first)
            queue.append(link.first)


def _implied(photos: list[ShelfPhoto], links: list[Link]) -> Iterator[Link]:
    """Between photos that are joined only through others, and yet count something in the same place."""
    claims = [
        moved_boxes(np.vstack([photo.boxes[photo.counted], photo.gap_boxes]), photo.to_section) for photo in photos
    ]
    spans = np.array([np.r_[own[:, :2].min(0, initial=1e9), own[:, 2:].max(0, initial=-1e9)] for own in claims])
    linked = {(link.first, link.second) for link in links}
    for first, span in enumerate(spans):
        met = np.flatnonzero(np.multiply(*shared_sides(span[None], spans))[0])
        rivals = (at for at in met.tolist() if at != first and (first, at) not in linked)
        for second in islice((at for at in rivals if covered(claims[first], claims[at]).max() > 0.5), _ROUNDS):
            homography = inverse(photos[second].to_section) @ photos[first].to_section
            link = Link(first, second, homography, np.empty((0, 2, 2)))
            linked |= {(first, second), (second, first)}
            yield from (link, link.reversed())


def _number_facings(photos: list[ShelfPhoto], links: list[Link]) -> None:
    starts = np.cumsum([0, *(len(photo.boxes) for photo in photos)])
    spans = [slice(*span) for span in pairwise(starts)]
    quality = np.concatenate([view_quality(photo, photo.boxes) for photo in photos])
    owner = np.repeat(np.arange(len(photos)), np.diff(starts))
    pairs: list[tuple[float, int, int]] = []
    rival, rival_quality = np.full(len(owner), -1), np.zeros(len(owner))
    for link in links:
        photo, other, span = photos[link.first], photos[link.second], spans[link.first]
        moved = link.moved(photo.boxes)
        shared = np.multiply(*shared_sides(moved, other.boxes))
        if link.first < link.second:
            pairs += _same_facings(moved, other.boxes, shared, starts[[link.first, link.second]])
        taken = shared.sum(axis=1) + np.multiply(*shared_sides(moved, other.gap_boxes)).sum(axis=1)
        hidden = (photo.scores >= _CLEAR_SCORE) & (taken < 0.25 * areas_of(moved))
        there = view_quality(other, moved) * ~hidden
        rival[span][there > rival_quality[span]] = link.second
        rival_quality[span] = np.maximum(rival_quality[span], there)

    groups, shown_in = Groups(len(owner)), [1 << photo for photo in owner.tolist()]
    for _, one, another in sorted(pairs, reverse=True):
        one, another = groups.of(one), groups.of(another)
        if not shown_in[one] & shown_in[another]:  # no photo shows a facing twice
            shown_in[groups.join(one, another)] = shown_in[one] | shown_in[another]
    group = np.array([groups.of(sighting) for sighting in range(len(owner))], np.int64)
    best, ascending = np.zeros(len(owner), np.int64), np.argsort(quality)
    best[group[ascending]] = ascending
    counted = best[group] == np.arange(len(owner))
    for sighting in np.flatnonzero(rival_quality > quality[best[group]]).tolist():
        if not shown_in[group[sighting]] >> int(rival[sighting]) & 1:
            counted[best[group[sighting]]] = False
    facing = (np.cumsum(counted) * counted)[best[group]]
    for photo, span in zip(photos, spans, strict=True):
        photo.facing, photo.counted = facing[span], counted[span]


def _same_facings(boxes: Floats, others: Floats, shared: Floats, starts: Ints) -> Iterator[tuple[float, int, int]]:
    """The pairs that are each other's best match, with their IoU. A box that a photo's edge cuts is a small one."""
    if shared.size:
        areas, other_areas = areas_of(boxes), areas_of(others)
        iou = shared / (areas[:, None] + other_areas - shared + 1e-9)
        own, other = np.arange(len(boxes)), iou.argmax(axis=1)
        same = (iou.argmax(axis=0)[other] == own) & (shared[own, other] > 0.4 * np.minimum(areas, other_areas[other]))
        places = (own[same] + starts[0]).tolist(), (other[same] + starts[1]).tolist()
        yield from zip(iou[own, other][same].tolist(), *places, strict=True)


def _holes(photos: list[ShelfPhoto], links: list[Link]) -> Iterator[tuple[list[tuple[ShelfPhoto, int]], Floats, int]]:
    """Each one's sightings, box and missing facings. One in which a better view shows products is left out."""
    sightings = [(photo, at) for photo in photos for at in range(len(photo.gaps))]
    starts, boxes = np.cumsum([0, *(len(photo.gaps) for photo in photos)]), [photo.gap_boxes for photo in photos]
    groups, denial = Groups(len(sightings)), np.zeros(len(sightings))
    for link in (link for link in links if photos[link.first].gaps):
        moved, other = link.moved(boxes[link.first]), photos[link.second]
        same = same_holes(moved, boxes[link.second])
        for one, another in (np.argwhere(same) + starts[[link.first, link.second]]).tolist():
            groups.join(one, another)
        denied = (stocked_share(moved, other.boxes) > 0.6) & ~same.any(axis=1)
        span = slice(*starts[link.first : link.first + 2])
        denial[span] = np.maximum(denial[span], view_quality(other, moved) * denied)

    quality = np.concatenate([view_quality(photo, own) for photo, own in zip(photos, boxes, strict=True)])
    placed = np.concatenate([moved_boxes(own, photo.to_section) for photo, own in zip(photos, boxes, strict=True)])
    widths = placed[:, 2] - placed[:, 0]
    merit = widths * quality**0.2 * [photo.gaps[at]["confidence"] for photo, at in sightings]
    for members in groups.members():
        if denial[members].max() > quality[members].max():
            continue
        members.sort(key=lambda member: -merit[member])
        (photo, at), box = sightings[members[0]], placed[members[0]].copy()
        seen = photo.gaps[at]
        if seen["at_row_end"]:  # it may go on beyond this photo
            box[::2] = placed[members, 0].min(), placed[members, 2].max()
        missing = round(seen["missing_facings"] * (box[2] - box[0]) / max(widths[members[0]], 1e-9))
        yield [sightings[member] for member in members], box, missing


def _number_shelves(photos: list[ShelfPhoto], gaps: list[Gap]) -> None:
    """A row is on one shelf with the row of another photo with which it shares the most facings and gaps."""
    rows = [(photo, row) for photo in photos for row in photo.rows]
    places = {(photo, row["row"]): place for place, (photo, row) in enumerate(rows)}
    shown = defaultdict(list)
    for photo in photos:
        for facing, row in zip(photo.facing.tolist(), photo.row_of.tolist(), strict=True):
            if facing and row:
                shown[facing].append(places[photo, row])
    together = [*shown.values(), *([places[photo, photo.gaps[at]["row"]] for photo, at in g.sightings] for g in gaps)]
    votes = Counter(pair for members in together for pair in pairwise(members))
    groups = Groups(len(rows))
    paired: set[tuple[int, ShelfPhoto]] = set()
    for (one, other), shared in votes.most_common():
        ends = {(one, rows[other][0]), (other, rows[one][0])}
        if len(ends - paired) >= (1 if shared > 1 else 2):  # one photo may show a shelf in two pieces
            paired.update(ends)
            groups.join(one, other)
    levels = [
        moved_points(np.array([row["x1"] + row["x2"], row["y1"] + row["y2"]]) / 2, photo.to_section)[1]
        for photo, row in rows
    ]
    for shelf, members in enumerate(sorted(groups.members(), key=lambda own: np.take(levels, own).mean()), 1):
        for photo, row in (rows[member] for member in members):
            photo.shelf_of[row["row"]] = shelf
