"""How many facings a plan may have. A short row can ask for thousands, so they are counted before they are made."""

from collections import Counter
from collections.abc import Hashable

from densedet.errors import InputError
from densedet.formats.table import as_number

_MOST_IN_A_PLACE = {"facings": 200, "stacked": 20}
_MOST = {"plan": 5_000_000, "store": 500_000, "bay": 10_000, "shelf": 2_000}
"""Telling a shelf's tiers apart takes memory for each pair of its facings."""


def as_count(cell: str, meaning: str, origin: str) -> int:
    """A place's `facings` side by side, or how many are `stacked`. An empty cell is 1."""
    number, most = as_number(cell or "1"), _MOST_IN_A_PLACE[meaning]
    if not (number.is_integer() and 0 <= number <= most):
        raise InputError(f"{origin}: {meaning} is '{cell}'. Give a whole number from 0 to {most}.")
    return int(number)


class FacingCount:
    def __init__(self) -> None:
        self._counts: Counter[Hashable] = Counter()

    def add(self, facings: int, origin: str, *place: Hashable) -> None:
        """`place` is their store, bay and shelf, or the first of those."""
        for depth, (whole, most) in enumerate(list(_MOST.items())[: len(place) + 1]):
            self._counts[place[:depth]] += facings
            if self._counts[place[:depth]] > most:
                raise InputError(
                    f"{origin}: this brings its {whole} to over {most:,} facings, which is the limit. Check the "
                    f"numbers of facings, or divide the {whole}."
                )
