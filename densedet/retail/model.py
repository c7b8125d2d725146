"""A store's visits, with their photos linked: what the tables of an audit are made from.

A *sighting* is a facing or a gap as one photo shows it. Photos that overlap form a *section*, which has one frame: the
pixels of its middle photo, extended. Sections, facings and gaps are numbered from 1 within their visit.
"""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from densedet.boxes import Flags, Floats, Ints, Size, as_boxes
from densedet.multiview.geometry import moved_boxes, moved_points
from densedet.retail.tables import CORNERS, Status
from densedet.retail.visits.places import Place


@dataclass(eq=False)
class ShelfPhoto:
    """A photo that counts. Its arrays have a row for each counted detection, in pixels of the upright photo."""

    image: str
    content: str
    place: Place
    size: Size
    boxes: Floats
    scores: Floats
    labels: Ints
    row_of: Ints
    """Each detection's row in this photo, or 0."""
    rows: list[dict[str, Any]]
    """As `tables.SHELF_ROW`."""
    gaps: list[dict[str, Any]]
    """As `tables.GAP`."""
    assessed: bool
    products: np.ndarray | None = None
    """Each detection's name, or None where it is unknown. The array itself is None where nothing names products."""
    product_scores: Floats | None = None
    rivals: np.ndarray | None = None
    """For each detection the products that it may be, the nearest first, even where that is too far to name it."""
    faint_gaps: Floats = field(default_factory=lambda: np.zeros((0, 4)))
    """The boxes of the gaps that are too unlikely to be listed."""
    facts: dict[str, Any] = field(default_factory=dict)
    """Further cells of its row in the photos table."""

    section: int = 0
    to_section: Floats = field(default_factory=lambda: np.eye(3))
    """The homography from its pixels to the section's frame."""
    shelf_of: dict[int, int] = field(default_factory=dict)
    """The section's shelf that each of its rows is a part of."""
    facing: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Which facing each detection shows. 0 where a better view of that spot shows none."""
    counted: Flags = field(default_factory=lambda: np.zeros(0, bool))
    """Whether it is the one sighting of its facing that counts."""
    seen_before: Flags = field(default_factory=lambda: np.zeros(0, bool))
    seen_after: Flags = field(default_factory=lambda: np.zeros(0, bool))
    """Whether each detection's spot was in view at the visit before, and at the one after."""
    may_overlap: str | None = None
    """A photo in another section that may show the same shelves. The evidence was too weak to link them."""

    def __post_init__(self) -> None:
        self.seen_before, self.seen_after = np.zeros((2, len(self.boxes)), bool)

    @property
    def counted_names(self) -> list[tuple[str | None, Sequence[str]]]:
        """The product and the rivals of each detection that counts. A detector's class has no rival."""
        names = [] if self.products is None else self.products[self.counted].tolist()
        rivals = ([name] if name else [] for name in names) if self.rivals is None else self.rivals[self.counted]
        return list(zip(names, rivals, strict=True))

    @property
    def gap_boxes(self) -> Floats:
        return as_boxes([[gap[corner] for corner in CORNERS] for gap in self.gaps])


class Sighting(NamedTuple):
    photo: ShelfPhoto
    box: Floats

    @property
    def date(self) -> datetime.date | None:
        return self.photo.place.date


@dataclass(eq=False)
class Gap:
    """One hole, however many photos show it."""

    number: int
    sightings: list[tuple[ShelfPhoto, int]]
    """Each with its place in the photo's `gaps`. The best comes first."""
    box: Floats
    """The whole of it, in the section's frame."""
    missing_facings: int
    change: "Change | None" = None
    """None if no earlier visit saw its place."""
    product: str | None = None
    product_source: str | None = None

    @property
    def photo(self) -> ShelfPhoto:
        return self.sightings[0][0]

    @property
    def seen(self) -> dict[str, Any]:
        """Its best sighting, as `tables.GAP`."""
        return self.photo.gaps[self.sightings[0][1]]

    @property
    def since(self) -> datetime.date | None:
        return self.change.since if self.change else self.photo.place.date

    @property
    def shelf(self) -> int:
        return self.photo.shelf_of.get(self.seen["row"], 0)

    @property
    def sighting(self) -> Sighting:
        return Sighting(self.photo, np.array([self.seen[corner] for corner in CORNERS]))


@dataclass(eq=False)
class Change:
    """What became of a place that is empty now, or was at the visit before."""

    status: Status
    missing_facings: int
    since: datetime.date | None
    """The first of the visits in a row that found it empty."""
    before: Sighting
    after: Sighting | None
    """None if it was not seen."""
    gap: Gap | None
    earlier_gap: Gap | None
    stood: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """The detections of `before.photo` that stood in the place."""
    stands: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Those of `after.photo` that stand in it now."""
    product: str | None = None


class Facings(NamedTuple):
    """A section's facings, each once."""

    boxes: Floats
    """In the section's frame."""
    shelf: Ints
    """0 for one that stands on none."""
    photo: Ints
    """The place, in the section's `photos`, of the photo whose sighting counts."""
    detection: Ints
    """Its place in that photo's arrays."""


@dataclass(eq=False)
class Section:
    number: int
    photos: list[ShelfPhoto]
    """From left to right."""
    gaps: list[Gap]

    @cached_property
    def facings(self) -> Facings:
        parts = []
        for place, photo in enumerate(self.photos):
            own = np.flatnonzero(photo.counted)
            shelves = np.array([0, *(photo.shelf_of[row["row"]] for row in photo.rows)])[photo.row_of[own]]
            parts.append((moved_boxes(photo.boxes[own], photo.to_section), shelves, np.full(len(own), place), own))
        return Facings(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def shelves(self) -> dict[int, Floats]:
        """Each shelf's edge in the section's frame, as x1, y1, x2, y2. A lone photo's shelves are its rows."""
        ends: dict[int, list[Floats]] = {}
        for photo in self.photos:
            for row in photo.rows:
                line = np.array([[row["x1"], row["y1"]], [row["x2"], row["y2"]]])
                ends.setdefault(photo.shelf_of[row["row"]], []).extend(moved_points(line, photo.to_section))
        return {
            shelf: np.concatenate([min(points, key=lambda end: end[0]), max(points, key=lambda end: end[0])])
            for shelf, points in sorted(ends.items())
        }


class Comparison(NamedTuple):
    """Totals over what two visits both saw: each pair is before and after."""

    facings: tuple[int, int]
    gaps: tuple[int, int]
    missing_facings: tuple[int, int]
    facings_not_seen: int
    """Of the earlier visit."""
    doubtful: bool = False
    """Whether most of the shelves were recognised only as well as others of the same plan would be."""


@dataclass(eq=False)
class Visit:
    store: str | None
    date: datetime.date | None
    sections: list[Section]
    changes: list[Change] = field(default_factory=list)
    """Since the store's visit before."""
    comparison: Comparison | None = None
    """None if the two saw no shelf in common."""
    unseen: list[Gap] = field(default_factory=list)
    """The gaps of earlier visits whose places have not been seen since, the latest first."""
    last_numbers: tuple[int, int, int] = (0, 0, 0)
    """Of its sections, facings and gaps. The next part of a very large visit counts on from them."""

    @property
    def photos(self) -> list[ShelfPhoto]:
        return [photo for section in self.sections for photo in section.photos]

    @property
    def gaps(self) -> list[Gap]:
        return [gap for section in self.sections for gap in section.gaps]
