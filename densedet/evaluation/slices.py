"""Errors by kind of photo: density, object size, folder and metadata."""

import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from densedet.boxes import Floats, Ints, typical_side
from densedet.evaluation.matching import Batch
from densedet.storage.photos import Photo

DENSITY, SIZE = "Objects in the photo", "Typical object, against the photo's short side"
_DENSITIES = (
    [50, 100, 150, 200, 300],
    ["under 50", "50 to 99", "100 to 149", "150 to 199", "200 to 299", "300 or more"],
)
_SIZES = ([0.03, 0.045, 0.06, 0.09], ["under 3%", "3 to 4.5%", "4.5 to 6%", "6 to 9%", "9% or more"])
_ORDER = {name: place for place, name in enumerate(_DENSITIES[1] + _SIZES[1])}
_MOST_VALUES = 10_000
"""A column with more is an identifier, not a kind of photo."""
SHOWN_KINDS, SHOWN_VALUES = 8, 10


class Slice(NamedTuple):
    """Sums over the photos of one kind."""

    photos: int
    absolute_error: int
    error: int
    labelled: int
    counted: int
    found: int


class Slices:
    def __init__(self) -> None:
        self._kinds: dict[str, dict[str, Slice]] = {DENSITY: {}, SIZE: {}}

    def add(self, photos: Sequence[Photo], batch: Batch, counted: Ints, found: Ints) -> None:
        """`counted` and `found` have a number for each photo. The labels are taken from `batch`."""
        labelled, members = batch.labelled(), defaultdict(list)
        starts = batch.target_starts.tolist()
        for row, (photo, count) in enumerate(zip(photos, labelled.tolist(), strict=True)):
            for key in _memberships(photo, batch.targets.boxes[starts[row] : starts[row + 1]], count):
                members[key].append(row)
        errors = counted - labelled
        values = np.column_stack([np.ones_like(errors), np.abs(errors), errors, labelled, counted, found])
        for (kind, value), rows in members.items():
            self._add(kind, value, Slice(*values[rows].sum(axis=0).tolist()))

    def merge(self, other: "Slices") -> None:
        for kind, parts in other._kinds.items():
            for value, part in parts.items():
                self._add(kind, value, part)

    def result(self) -> dict[str, list[tuple[str, Slice]]]:
        """Ranges in their order; other values with the largest mean error first."""
        tables = {}
        for kind, parts in sorted(self._kinds.items(), key=lambda item: (item[0] not in (DENSITY, SIZE), item[0])):
            if kind in (DENSITY, SIZE) and parts:
                tables[kind] = sorted(parts.items(), key=lambda item: _ORDER[item[0]])
            elif 1 < len(parts) <= _MOST_VALUES and len(tables) < SHOWN_KINDS:
                worst = sorted(parts.items(), key=lambda item: (-item[1].absolute_error / item[1].photos, item[0]))
                tables[kind] = worst[:SHOWN_VALUES]
        return tables

    def _add(self, kind: str, value: str, part: Slice) -> None:
        if len(parts := self._kinds.setdefault(kind, {})) <= _MOST_VALUES:
            parts[value] = Slice(*map(int.__add__, parts[value], part)) if value in parts else part


def _memberships(photo: Photo, boxes: Floats, labelled: int) -> Iterator[tuple[str, str]]:
    yield DENSITY, _DENSITIES[1][bisect.bisect(_DENSITIES[0], labelled)]
    if len(boxes) and min(photo.size):
        yield SIZE, _SIZES[1][bisect.bisect(_SIZES[0], typical_side(boxes) / min(photo.size))]
    yield "Folder", photo.id.rpartition("/")[0] or "."
    yield from photo.metadata.items()
