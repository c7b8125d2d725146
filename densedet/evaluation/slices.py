"""Errors by kind of photo: density, object size, folder and metadata."""

import bisect
from array import array
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import starmap
from typing import NamedTuple

import numpy as np

from densedet.boxes import Floats, typical_side
from densedet.evaluation.matching import Batch
from densedet.evaluation.mistakes import FOUND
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


class Slice(NamedTuple):
    """The figures of the photos of one kind. A share is None where there is nothing to take it of."""

    value: str
    photos: int
    mae: float
    bias: float
    recall: float | None
    precision: float | None
    """Both at an IoU of 0.5."""
    ar: float | None
    """The mean recall over IoU 0.50 to 0.95. All three are of the counted detections."""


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


def slice_tables(members: Members, lines: np.ndarray) -> dict[str, list[Slice]]:
    """From each photo's `LINE`. Ranges are in their order, and other values the worst first."""
    errors = lines["counted"] - lines["labelled"]
    columns = [np.abs(errors), errors, lines["labelled"], lines["counted"], lines["outcomes"][:, FOUND]]
    values = np.column_stack([*columns, lines["recalled"]])

    def of(value: str, own: Sequence[int]) -> Slice:
        absolute, signed, labelled, counted, found, recalled = values.take(own, axis=0).sum(axis=0).tolist()
        pairs = (found, labelled), (found, counted), (recalled, labelled)
        shares = (part / whole if whole else None for part, whole in pairs)
        return Slice(value, len(own), absolute / len(own), signed / len(own), *shares)

    def place(kind: str, row: Slice) -> tuple[float, str]:
        return _ORDER[row.value] if kind in (DENSITY, SIZE) else -row.mae, row.value

    return {kind: sorted(starmap(of, parts.items()), key=partial(place, kind)) for kind, parts in members.items()}


def _memberships(photo: Photo, boxes: Floats, labelled: int) -> Iterator[tuple[str, str]]:
    yield DENSITY, _DENSITIES[1][bisect.bisect(_DENSITIES[0], labelled)]
    if len(boxes) and min(photo.size):
        yield SIZE, _SIZES[1][bisect.bisect(_SIZES[0], typical_side(boxes) / min(photo.size))]
    yield "Folder", photo.id.rpartition("/")[0] or "."
    yield from photo.metadata.items()
