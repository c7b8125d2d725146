"""A store as it was last seen: the latest sight of each of its facings and gaps, whichever visit had it."""

import datetime
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from densedet.records import Record
from densedet.retail.model import GapTrack, PlacedPhoto, Realogram


class SightThresholds(NamedTuple):
    sliver: float = 0.25
    """Under this share of a photo's facings, those out of the next visit's frame are only its rim."""
    days: int = 90
    visits: int = 4
    """Shelves that have been missed for longer than both are taken to be gone."""
    most_photos: int = 2000
    most_photos_without_store: int = 200
    """So many earlier photos are sought at each visit. Those without a store may be of any shelves at all."""


SIGHTS = SightThresholds()


class Sight(Record, frozen=True):
    """The ids of what a photo shows, and no later visit has seen."""

    visit: str
    content: str
    facings: tuple[int, ...]
    gaps: tuple[int, ...]
    missed: int = 0
    """By so many visits."""


class Standing(Record, frozen=True):
    """What a sight adds to its store's totals. Each facing and gap is in that of the photo in which it counts."""

    content: str
    products: tuple[str | None, ...]
    """For each facing."""
    gaps: tuple[int, ...]
    missing_facings: int
    is_most: bool
    """Whether it is most of what the photo shows."""
    shelved: bool
    """Whether it is no longer sought, and so stands from now on."""

    @classmethod
    def of(cls, sight: Sight, known: Realogram, *, shelved: bool) -> "Standing":
        photo = known.photos[sight.content]
        gaps = (gap for gap in known.sections[photo.section - 1].gaps if gap.id in sight.gaps)
        own = {gap.id: gap.missing_facings for gap in gaps if gap.observations[0].photo == sight.content}
        products = tuple(photo.products[photo.counted & np.isin(photo.facing, sight.facings)])
        is_most = 2 * len(sight.facings) >= len(photo.facing)
        return cls(sight.content, products, tuple(own), sum(own.values()), is_most, shelved)


def sights_of(visit: str, realogram: Realogram) -> list[Sight]:
    """All that a visit saw."""
    gaps: dict[str, list[int]] = {content: [] for content in realogram.photos}
    for gap in realogram.gaps:
        for content in dict.fromkeys(seen.photo for seen in gap.observations):
            gaps[content].append(gap.id)
    return [
        Sight(visit, content, tuple(photo.facing[photo.facing > 0].tolist()), tuple(gaps[content]))
        for content, photo in realogram.photos.items()
    ]


def last_seen(sights: Iterable[Sight], realograms: Mapping[str, Realogram]) -> Realogram:
    """The sights as one realogram, in their order. `realograms` are by visit."""
    photos, gaps, sections = [], dict[int, GapTrack](), dict[tuple[str, int], int]()
    for sight in sights:
        photo = realograms[sight.visit].photos[sight.content]
        number = sections.setdefault((sight.visit, photo.section), len(sections) + 1)
        stands = np.isin(photo.facing, sight.facings)
        photos.append(replace(photo, section=number, facing=photo.facing * stands, counted=photo.counted & stands))
        own = realograms[sight.visit].sections[photo.section - 1].gaps
        gaps |= {gap.id: gap.but(section=number) for gap in own if gap.id in sight.gaps}
    return Realogram.of(None, photos, gaps.values())


def outstanding(
    sights: Iterable[Sight], known: Realogram, after: Realogram, settled: Container[int], hidden: Container[int]
) -> Iterator[Sight]:
    """What is left of the sights, once a visit has `settled` some facings and gaps. `known` is their `last_seen`.

    No two visits frame a shelf alike, so a photo's rim is let go, or the store would grow with each. What was `hidden`
    is kept, as is all that is left of a product.
    """
    found = {name for photo in after.photos.values() for name in photo.products} | {None}
    kept = set()
    for photo in known.photos.values():
        left = [(at, facing) for at, facing in enumerate(photo.facing.tolist()) if facing and facing not in settled]
        is_rim = len(left) < SIGHTS.sliver * len(photo.facing)
        kept |= {facing for at, facing in left if not is_rim or facing in hidden or photo.products[at] not in found}
    for sight in sights:
        facings, gaps = [each for each in sight.facings if each in kept], [*(g for g in sight.gaps if g not in settled)]
        if facings or gaps:
            yield sight.but(facings=tuple(facings), gaps=tuple(gaps), missed=sight.missed + 1)


def is_stale(sight: Sight, photo: PlacedPhoto, today: datetime.date) -> bool:
    return sight.missed > SIGHTS.visits and (today - (photo.date or today)).days > SIGHTS.days
