"""Which links from a store's earlier photos to a visit's are of the same shelves, and what they show of each spot."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from densedet.boxes import Flags, Floats, as_boxes
from densedet.multiview.geometry import IN_VIEW, TwoView, covered, share_in_view
from densedet.multiview.pairs import Link
from densedet.retail.changes.spots import Pair, Revisit
from densedet.retail.model import PlacedPhoto, Realogram

Found = tuple[Sequence[Link], Iterable[Revisit]]
"""The pairs that show the same goods, and those of them that may show the same shelves."""
Seek = Callable[[set[str]], Found]
"""Links the photos of older visits than the last to some of the new visit's."""


class RevisitThresholds(NamedTuple):
    rivalled: float = 0.5
    """The share of a link's span that a better or a later link claims, if it is dropped."""
    recognised: float = 0.3
    """The share of a photo's facings that the other visit saw, if its shelves are known there."""


REVISITS = RevisitThresholds()


class Revisits:
    """`known` is the store as it was last seen, and `recent` the links from the visit before."""

    def __init__(self, known: Realogram, after: Realogram, recent: Found, seek: Seek) -> None:
        self._known, self._after, self.photos = known, after, {**known.photos, **after.photos}
        self.onward: list[Pair] = []
        self.back: list[Pair] = []
        """Each link as the earlier photo's spots in the later, and the other way round."""
        self._seen = {content: np.zeros(len(photo.boxes), bool) for content, photo in self.photos.items()}
        self._add(recent[1])
        fresh = {key for key, photo in after.photos.items() if photo.survey.gaps or not self._all_seen(key)}
        alike, older = seek(fresh)
        self._alike = [*recent[0], *alike]
        by_date = sorted(older, key=lambda link: self.photos[link.geometry.first].date or 0, reverse=True)
        for _, own in groupby(by_date, lambda link: self.photos[link.geometry.first].date):
            self._add([link for link in own if self._shows_more(link)])

    def replaced(self) -> Iterator[PlacedPhoto]:
        """The earlier photos that were not recognised, though new shelves have their goods or their bay's name."""
        new = {key: photo for key, photo in self._after.photos.items() if not self._is_recognised(key)}
        bays = {(photo.aisle, photo.bay) for photo in new.values() if photo.bay and len(photo.boxes)}
        goods = {link.first for link in self._alike if link.second in new and not self._elsewhere(link)}
        for key, photo in self._known.photos.items():
            if (key in goods or (photo.aisle, photo.bay) in bays) and not self._seen[key].any():
                yield photo

    def _add(self, links: Iterable[Revisit]) -> None:
        """Those from one visit."""
        sections = {content: photo.section for content, photo in self.photos.items()}
        for link in _unrivalled((link for link in links if link.sure or not self._elsewhere(link.geometry)), sections):
            for pairs, way in ((self.onward, link), (self.back, link.reversed())):
                pairs.append(pair := Pair(self.photos[way.geometry.first], self.photos[way.geometry.second], way))
                self._seen[pair.photo.content] |= pair.quality[: len(pair.photo.boxes)] > 0

    def _shows_more(self, link: Revisit) -> bool:
        """Whether what is left of an older photo lands where no later one reached. If not, it is a look-alike."""
        photo, other = self.photos[link.geometry.first], self.photos[link.geometry.second]
        gaps = self._known.sections[photo.section - 1].gaps
        holes = as_boxes([seen.box for gap in gaps for seen in gap.observations if seen.photo == photo.content])
        warped = link.geometry.warp(np.vstack([photo.boxes[photo.facing > 0], holes]))
        warped = warped[share_in_view(warped, other.size) > IN_VIEW / 2]
        taken: Flags = covered(warped, other.boxes[self._seen[other.content]]) > 0.5
        return bool(len(warped)) and (taken.mean() < REVISITS.rivalled or link.sure)

    def _all_seen(self, content: str) -> bool:
        return bool(len(self._seen[content]) and self._seen[content].all())

    def _is_recognised(self, content: str) -> bool:
        return bool(self._seen[content].sum() > REVISITS.recognised * len(self._seen[content]))

    def _elsewhere(self, link: Link | TwoView) -> bool:
        """Whether the user puts the two photos in different aisles or bays."""
        one, other = self.photos[link.first], self.photos[link.second]
        return any(
            ours and theirs and ours != theirs for ours, theirs in ((one.aisle, other.aisle), (one.bay, other.bay))
        )


def _unrivalled(links: Iterable[Revisit], sections: Mapping[str, int]) -> Iterator[Revisit]:
    """The best first. Where one stretch of shelves is like those of two sections, only the likest is the same."""
    claims: dict[str, list[tuple[int, Floats]]] = defaultdict(list)
    for link in sorted(links, key=lambda link: -link.geometry.support):
        first, second, points = link.geometry.first, link.geometry.second, link.geometry.correspondences
        spans = np.hstack([points.min(axis=0), points.max(axis=0)])
        ends = (first, sections[second], spans[:1]), (second, sections[first], spans[1:])
        rivals = ((span, [taken for by, taken in claims[photo] if by != section]) for photo, section, span in ends)
        if all(covered(span, np.reshape(taken, (-1, 4)))[0] < REVISITS.rivalled for span, taken in rivals):
            for photo, section, span in ends:
                claims[photo].append((section, span))
            yield link
