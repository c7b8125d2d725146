"""From a visit's photos and the links between them to its realogram."""

import datetime
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

import numpy as np

from densedet.boxes import Flags, Floats, Ints
from densedet.multiview.geometry import (
    TwoView,
    covered,
    inverse,
    perspective,
    shared_sides,
    similarity,
    warp_boxes,
    warp_points,
)
from densedet.multiview.loops import consistent
from densedet.multiview.union_find import UnionFind
from densedet.retail.fusion.tracks import FUSION, Edge, facing_tracks, gap_tracks, voted_names
from densedet.retail.model import GapTrack, PlacedPhoto, Realogram, Section, ShelfPhoto


def fuse(
    date: datetime.date | None,
    photos: Sequence[ShelfPhoto],
    links: Sequence[tuple[TwoView, bool]],
    apart: Sequence[tuple[str, str]] = (),
) -> Realogram:
    """The photos in sections, which sure links join. The pairs `apart`, and photos of two aisles, are never joined."""
    place = {photo.content: at for at, photo in enumerate(photos)}
    joined, outgoing = UnionFind(len(photos)), defaultdict(list)
    links = [
        each for each in links if len({photos[place[at]].aisle for at in (each[0].first, each[0].second)} - {None}) < 2
    ]

    def is_allowed(link: TwoView) -> bool:
        sections = [{joined.find(place[key]) for key in pair} for pair in ((link.first, link.second), *apart)]
        return sections[0] not in sections[1:]

    sizes = {photo.content: photo.size for photo in photos}
    for link in filter(is_allowed, consistent([link for link, sure in links if sure], sizes)):
        joined.union(place[link.first], place[link.second])
        outgoing[link.first].append(link)
        outgoing[link.second].append(link.reversed())
    may_overlap: dict[str, str] = {}
    for link, _ in links:
        if joined.find(place[link.first]) != joined.find(place[link.second]) and is_allowed(link):
            may_overlap |= {link.first: link.second, link.second: link.first}

    def section(number: int, members: list[int]) -> Section:
        own = [photos[member] for member in members]
        at = {photo.content: at for at, photo in enumerate(own)}
        edges = [(at[link.first], at[link.second], link) for content in at for link in outgoing[content]]
        frames, facings = _frames(own, edges), facing_tracks(own, edges)
        for _ in range(FUSION.rounds if edges else 0):
            if not (more := list(_implied(own, frames, facings, edges))):
                break
            facings = facing_tracks(own, edges := edges + more)
        gaps = list(gap_tracks(own, frames, edges, number, date))
        shelves = _shelves(own, frames, facings, gaps)
        placed = [
            PlacedPhoto(
                **{name: getattr(photo, name) for name in ShelfPhoto.__dataclass_fields__},
                date=date,
                section=number,
                to_section=frame,
                shelf_of=shelves[photo.content],
                facing=ids,
                counted=counted,
                may_overlap=may_overlap.get(photo.content),
            )
            for photo, frame, (ids, counted) in zip(voted_names(own, facings), frames, facings, strict=True)
        ]
        placed.sort(key=lambda photo: warp_points(np.divide(photo.size, 2), photo.to_section)[0])
        return Section(
            tuple(placed), tuple(gap.but(shelf=shelves[gap.observations[0].photo][gap.best.row or 0]) for gap in gaps)
        )

    return Realogram(date, tuple(section(*each) for each in enumerate(joined.groups(), 1)))


def _frames(photos: list[ShelfPhoto], edges: list[Edge]) -> list[Floats]:
    """Each photo's homography into the fullest one's, outward by the links with the most correspondences."""
    incoming = defaultdict(list)
    for first, second, link in sorted(edges, key=lambda edge: -len(edge[2].correspondences)):
        incoming[second].append((first, link))
    queue = [max(range(len(photos)), key=lambda at: (not photos[at].survey.not_assessed, len(photos[at].boxes)))]
    frames: dict[int, Floats] = {queue[0]: np.eye(3)}
    for parent in queue:
        for child, link in (each for each in incoming[parent] if each[0] not in frames):
            whole, ends = frames[parent] @ link.homography, link.correspondences
            if perspective(whole, photos[child].size) < FUSION.most_perspective:
                frames[child] = whole / whole[2, 2]
            else:  # along an aisle, errors of perspective would multiply
                frames[child] = similarity(ends[:, 0], warp_points(ends[:, 1], frames[parent]))
            queue.append(child)
    return [frames[at] for at in range(len(photos))]


def _implied(
    photos: list[ShelfPhoto], frames: list[Floats], facings: list[tuple[Ints, Flags]], edges: list[Edge]
) -> Iterator[Edge]:
    """Links between photos that are joined only through others, and yet count something in the same place."""
    claims = [
        warp_boxes(np.vstack([photo.boxes[counted], photo.gap_boxes]), frame)
        for photo, frame, (_, counted) in zip(photos, frames, facings, strict=True)
    ]
    spans = np.array([np.r_[own[:, :2].min(0, initial=1e9), own[:, 2:].max(0, initial=-1e9)] for own in claims])
    linked = {edge[:2] for edge in edges}
    for first, span in enumerate(spans):
        met = np.flatnonzero(np.multiply(*shared_sides(span[None], spans))[0])
        rivals = (at for at in met.tolist() if at != first and (first, at) not in linked)
        for second in islice((at for at in rivals if covered(claims[first], claims[at]).max() > 0.5), FUSION.rounds):
            link = TwoView("", "", inverse(frames[second]) @ frames[first], np.empty((0, 2, 2)))
            linked |= {(first, second), (second, first)}
            yield from ((first, second, link), (second, first, link.reversed()))


def _shelves(
    photos: list[ShelfPhoto], frames: list[Floats], facings: list[tuple[Ints, Flags]], gaps: list[GapTrack]
) -> dict[str, list[int]]:
    """Each photo's `shelf_of`. A row is on one shelf with the other photo's that shares most facings and gaps."""
    shelf_of = {photo.content: list(range(len(photo.survey.rows) + 1)) for photo in photos}
    if len(photos) == 1:
        return shelf_of
    rows = [(photo.content, row.row) for photo in photos for row in photo.survey.rows]
    places, shown = {row: place for place, row in enumerate(rows)}, defaultdict(list)
    for photo, (ids, _) in zip(photos, facings, strict=True):
        for facing, row in zip(ids.tolist(), photo.row_of.tolist(), strict=True):
            if facing and row:
                shown[facing].append(places[photo.content, row])
    row_of = {(photo.content, gap.box): gap.row or 0 for photo in photos for gap in photo.survey.gaps}
    holes = ([places[seen.photo, row_of[seen.photo, seen.box]] for seen in gap.observations] for gap in gaps)
    votes = Counter(pair for members in (*shown.values(), *holes) for pair in pairwise(members))
    shelves, paired = UnionFind(len(rows)), set[tuple[int, str]]()
    for (one, other), shared in votes.most_common():
        ends = {(one, rows[other][0]), (other, rows[one][0])}
        if len(ends - paired) >= (1 if shared > 1 else 2):  # one photo may show a shelf in two pieces
            paired.update(ends)
            shelves.union(one, other)
    levels = [
        warp_points(np.add(row.line[:2], row.line[2:]) / 2, frame)[1]
        for photo, frame in zip(photos, frames, strict=True)
        for row in photo.survey.rows
    ]
    for shelf, members in enumerate(sorted(shelves.groups(), key=lambda own: np.take(levels, own).mean()), 1):
        for content, row in (rows[member] for member in members):
            shelf_of[content][row] = shelf
    return shelf_of
