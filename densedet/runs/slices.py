"""Errors by kind of photo: density, object size, folder and metadata."""

import bisect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from densedet.boxes import typical_side
from densedet.evaluation.mistakes import Outcomes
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


@dataclass
class Slice:
    photos: int = 0
    absolute_error: int = 0
    error: int = 0
    labelled: int = 0
    counted: int = 0
    found: int = 0


class Slices:
    def __init__(self) -> None:
        self._kinds: dict[str, dict[str, Slice]] = defaultdict(lambda: defaultdict(Slice))

    def add(self, photo: Photo, counted: int, outcomes: Outcomes) -> None:
        labelled = outcomes.found + outcomes.missed
        for kind, value in _memberships(photo, labelled):
            if len(self._kinds[kind]) <= _MOST_VALUES:
                part = self._kinds[kind][value]
                part.photos += 1
                part.absolute_error += abs(counted - labelled)
                part.error += counted - labelled
                part.labelled += labelled
                part.counted += counted
                part.found += outcomes.found

    def tables(self) -> dict[str, list[tuple[str, Slice]]]:
        """Ranges in their order; other values with the largest mean error first."""
        tables = {}
        for kind, parts in self._kinds.items():
            if kind in (DENSITY, SIZE):
                tables[kind] = sorted(parts.items(), key=lambda item: _ORDER[item[0]])
            elif 1 < len(parts) <= _MOST_VALUES and len(tables) < SHOWN_KINDS:
                tables[kind] = sorted(parts.items(), key=lambda item: -item[1].absolute_error / item[1].photos)[
                    :SHOWN_VALUES
                ]
        return tables


def _memberships(photo: Photo, labelled: int) -> Iterator[tuple[str, str]]:
    yield DENSITY, _DENSITIES[1][bisect.bisect(_DENSITIES[0], labelled)]
    if photo.targets and min(photo.size):
        yield SIZE, _SIZES[1][bisect.bisect(_SIZES[0], typical_side(photo.targets.boxes) / min(photo.size))]
    yield "Folder", photo.id.rpartition("/")[0] or "."
    yield from photo.metadata.items()
