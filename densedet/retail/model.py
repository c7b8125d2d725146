"""A visit's realogram: what stands on its shelves, with each facing and gap once.

An *observation* is a facing or a gap as one photo shows it, and a *track* is the thing itself, with its observations.
Photos that overlap form a *section*, which has one frame: the pixels of its fullest photo, extended. Photos go by their
content keys, and boxes are in pixels of the upright photo unless they are said to be in that frame.
"""

import datetime
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Literal, NamedTuple, Self

import numpy as np

from densedet.boxes import Flags, Floats, Ints, Size, as_boxes
from densedet.formats.retail.corrections import Action
from densedet.multiview.geometry import covered, warp_boxes, warp_points
from densedet.records import Record

Box = tuple[float, float, float, float]
Status = Literal["newly_empty", "still_empty", "refilled", "not_seen"]
CERTAIN = 1.0
"""The score of a facing that a person has added, and the confidence of such a gap. No network gives it to a gap."""


def lasting_id(*origin: object) -> int:
    """A number for what comes of this origin. It has under 15 digits, which a spreadsheet and a browser keep whole."""
    return 1 + int(hashlib.sha256(repr(origin).encode()).hexdigest()[:11], 16)


class Correction(Record, frozen=True):
    """What a person has decided about a photo."""

    id: int
    content: str
    action: Action
    box: Box | None
    value: str
    """A product's name, another photo's content key, or nothing."""

    @property
    def boxes(self) -> Floats:
        """Its box as 1 x 4, or 0 x 4."""
        return as_boxes([self.box] if self.box else [])


class Region(Record, frozen=True):
    """A correction's box, as some photo shows it."""

    correction: int
    box: Box


class ShelfRow(Record, frozen=True):
    row: int
    """From 1, bay by bay and from the top down."""
    bay: int
    facings: int
    occupancy: float | None
    """The share of its length that is no gap. None where the shelf lies below the picture."""
    line: Box
    """The shelf's edge, from its left end to its right."""


class GapCandidate(Record, frozen=True):
    row: int | None
    box: Box
    missing_facings: int
    confidence: float
    """The probability that a product is missing there."""
    at_row_end: bool


class Survey(Record, frozen=True):
    """A photo's rows and gaps."""

    flags: tuple[str, ...] = ()
    not_assessed: str | None = None
    """Why it has none. Its count still stands."""
    levels: int | None = None
    rows: tuple[ShelfRow, ...] = ()
    gaps: tuple[GapCandidate, ...] = ()
    faint_gaps: tuple[Box, ...] = ()
    """Those under the threshold. They count nowhere, but tell what became of a planned product that was not found."""
    hidden: tuple[Box, ...] = ()
    """They do not overlap, and together cover what something stands in front of."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ShelfPhoto:
    """A photo that counts. Its arrays have a row for each counted detection."""

    ARRAYS = ("boxes", "scores", "labels", "row_of", "products", "product_scores", "detection", "decided")

    content: str
    size: Size
    aisle: str | None = None
    bay: str | None = None
    arrival: int = 0
    """Its place in the order in which its visit's photos came. A track has the id that its earliest photo gave it."""
    survey: Survey
    boxes: Floats
    scores: Floats
    labels: Ints
    row_of: Ints
    """Each detection's row in this photo, or 0."""
    products: np.ndarray
    """Each detection's name, or None where it is unknown."""
    product_scores: Floats
    """NaN where nothing names products."""
    rivals: Sequence[Sequence[str]]
    """For each detection the products that it may be, the nearest first, even where that is too far to name it."""
    detection: Ints
    """Each one's place among the photo's stored detections. One that a person has added lies far beyond those."""
    decided: np.ndarray
    """For each, the action of the correction that holds for it, or None."""
    ignored: tuple[Region, ...] = ()
    denied: tuple[Region, ...] = ()
    """Where nothing counts, and where there is no gap."""

    @cached_property
    def gap_boxes(self) -> Floats:
        return as_boxes([gap.box for gap in self.survey.gaps])

    @cached_property
    def hidden_boxes(self) -> Floats:
        return as_boxes(self.survey.hidden)

    def ignores(self, boxes: Floats) -> Flags:
        """Which of N x 4 boxes lie mostly in a region that is ignored."""
        return covered(boxes, as_boxes([region.box for region in self.ignored])) > 0.5

    def only(self, kept: Flags) -> Self:
        """With those of its detections."""
        arrays = {name: getattr(self, name)[kept] for name in self.ARRAYS}
        return replace(self, rivals=list(compress(self.rivals, kept)), **arrays)


@dataclass(frozen=True, eq=False, kw_only=True)
class PlacedPhoto(ShelfPhoto):
    date: datetime.date | None
    section: int
    """From 1 within its visit."""
    to_section: Floats
    """The homography from its pixels to the section's frame."""
    shelf_of: Sequence[int]
    """By row, the section's shelf that it is a part of. 0 stands for none, on both sides."""
    facing: Ints
    """The id of the facing that each detection shows. 0 where other views outvote it, or later ones outdate it."""
    counted: Flags
    """Whether it is the one observation of its facing that counts."""
    may_overlap: str | None
    """A photo in another section that may show the same shelves. The evidence was too weak to link them."""


class Observation(Record, frozen=True):
    photo: str
    box: Box

    @classmethod
    def of(cls, photo: str, box: Floats) -> "Observation":
        return cls(photo, tuple(box.tolist()))

    @property
    def boxes(self) -> Floats:
        """Its box, as 1 x 4."""
        return np.array([self.box], float)


class GapTrack(Record, frozen=True):
    """One hole, however many photos show it."""

    id: int
    section: int
    shelf: int
    box: Box
    """The whole of it, in the section's frame."""
    missing_facings: int
    observations: tuple[Observation, ...]
    """The best comes first."""
    best: GapCandidate
    since: datetime.date | None
    """The first of the visits in a row that found it empty."""
    status: Status | None = None
    """None if no earlier visit saw its place."""


class FacingTracks(NamedTuple):
    """A section's facings, with a row for each."""

    ids: Ints
    boxes: Floats
    """In the section's frame."""
    shelf: Ints
    """0 for one that stands on none."""
    products: np.ndarray
    photo: Ints
    detection: Ints
    """The observation that counts: its photo's place in the section, and its own in that photo's arrays."""


@dataclass(frozen=True, eq=False)
class Section:
    photos: tuple[PlacedPhoto, ...]
    """From left to right."""
    gaps: tuple[GapTrack, ...]

    @cached_property
    def facings(self) -> FacingTracks:
        parts = []
        for place, photo in enumerate(self.photos):
            own = np.flatnonzero(photo.counted)
            boxes, shelves = warp_boxes(photo.boxes[own], photo.to_section), np.take(photo.shelf_of, photo.row_of[own])
            parts.append((photo.facing[own], boxes, shelves, photo.products[own], np.full(len(own), place), own))
        return FacingTracks(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def rivals(self) -> list[Sequence[str]]:
        """For each facing."""
        return [photo.rivals[at] for photo in self.photos for at in np.flatnonzero(photo.counted).tolist()]

    @cached_property
    def shelves(self) -> dict[int, Floats]:
        """Each shelf's edge in the section's frame, as x1, y1, x2, y2. A lone photo's shelves are its rows."""
        ends: dict[int, list[Floats]] = {}
        for photo in self.photos:
            for row in photo.survey.rows:
                line = warp_points(np.reshape(row.line, (2, 2)), photo.to_section)
                ends.setdefault(photo.shelf_of[row.row], []).extend(line)
        return {
            shelf: np.concatenate([min(points, key=lambda end: end[0]), max(points, key=lambda end: end[0])])
            for shelf, points in sorted(ends.items())
        }


@dataclass(frozen=True, eq=False)
class Realogram:
    date: datetime.date | None
    sections: tuple[Section, ...]

    @classmethod
    def of(cls, date: datetime.date | None, photos: Iterable[PlacedPhoto], gaps: Iterable[GapTrack]) -> "Realogram":
        """Both keep their order within each section."""
        sections: dict[int, tuple[list[PlacedPhoto], list[GapTrack]]] = {}
        for photo in photos:
            sections.setdefault(photo.section, ([], []))[0].append(photo)
        for gap in gaps:
            sections[gap.section][1].append(gap)
        return cls(date, tuple(Section(tuple(own), tuple(holes)) for own, holes in sections.values()))

    @cached_property
    def photos(self) -> dict[str, PlacedPhoto]:
        return {photo.content: photo for section in self.sections for photo in section.photos}

    @cached_property
    def facings(self) -> dict[int, tuple[PlacedPhoto, int]]:
        """By id: the photo in which each counts, and its place in that photo's arrays."""
        return {
            facing: (photo, at)
            for photo in self.photos.values()
            for facing, at in zip(
                photo.facing[photo.counted].tolist(), photo.counted.nonzero()[0].tolist(), strict=True
            )
        }

    @property
    def gaps(self) -> list[GapTrack]:
        return [gap for section in self.sections for gap in section.gaps]


class Change(Record, frozen=True):
    """What became of a place that is empty now, or was when it was last seen."""

    status: Status
    missing_facings: int
    since: datetime.date | None
    before: Observation
    after: Observation | None = None
    """None if it was not seen."""
    gap: int | None = None
    earlier_gap: int | None = None
    """Their ids."""
    stood: tuple[str | None, ...] = ()
    stands: tuple[str | None, ...] = ()
    """The products of the facings in the place, then and now."""
