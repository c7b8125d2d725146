"""Errors by kind of photo: density, object size, folder and metadata."""

import bisect
from array import array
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


Members = dict[str, dict[str, Sequence[int]]]
"""The photos' positions, by kind and value."""


class Slices:
    """An aggregate of which photos are in each slice."""

    def __init__(self) -> None:
        self._kinds: dict[str, dict[str, array[int]]] = {DENSITY: {}, SIZE: {}}

    def add(self, photos: Sequence[Photo], batch: Batch, first_photo: int) -> None:
        """The labels are taken from `batch`."""
        starts = batch.target_starts.tolist()
        for row, (photo, count) in enumerate(zip(photos, batch.labelled().tolist(), strict=True)):
            for kind, value in _memberships(photo, batch.targets.boxes[starts[row] : starts[row + 1]], count):
                self._add(kind, value, [first_photo + row])

    def merge(self, other: "Slices") -> None:
        for kind, parts in other._kinds.items():
            for value, positions in parts.items():
                self._add(kind, value, positions)

    def result(self) -> Members:
        """Density and size come first. A column with one value, or with too many, is left out."""
        kinds = sorted(self._kinds.items(), key=lambda item: (item[0] not in (DENSITY, SIZE), item[0]))
        return {
            kind: dict(parts) for kind, parts in kinds if (kind not in (DENSITY, SIZE)) < len(parts) <= _MOST_VALUES
        }

    def _add(self, kind: str, value: str, positions: Sequence[int]) -> None:
        if len(parts := self._kinds.setdefault(kind, {})) <= _MOST_VALUES:
            parts.setdefault(value, array("i")).extend(positions)


def slice_tables(members: Members, labelled: Ints, counted: Ints, found: Ints) -> dict[str, list[tuple[str, Slice]]]:
    """What a report shows, from a number for each photo: ranges in their order, other values the worst first."""
    errors, tables = counted - labelled, {}
    values = np.column_stack([np.ones_like(errors), np.abs(errors), errors, labelled, counted, found])
    for kind, parts in list(members.items())[:SHOWN_KINDS]:
        rows = [(value, Slice(*values.take(own, axis=0).sum(axis=0).tolist())) for value, own in parts.items()]
        if kind in (DENSITY, SIZE):
            tables[kind] = sorted(rows, key=lambda row: _ORDER[row[0]])
        else:
            tables[kind] = sorted(rows, key=lambda row: (-row[1].absolute_error / row[1].photos, row[0]))[:SHOWN_VALUES]
    return tables


def _memberships(photo: Photo, boxes: Floats, labelled: int) -> Iterator[tuple[str, str]]:
    yield DENSITY, _DENSITIES[1][bisect.bisect(_DENSITIES[0], labelled)]
    if len(boxes) and min(photo.size):
        yield SIZE, _SIZES[1][bisect.bisect(_SIZES[0], typical_side(boxes) / min(photo.size))]
    yield "Folder", photo.id.rpartition("/")[0] or "."
    yield from photo.metadata.items()
