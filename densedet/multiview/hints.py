"""What is known of photos beside their pixels, which makes some pairs likelier to show the same scene."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple


class HintThresholds(NamedTuple):
    in_a_row: float = 15
    """Seconds between two shots that are mostly of one scene."""
    seconds: float = 40
    ahead: int = 6
    """A photo is tried with so many of those that follow it within that time."""
    small_place: int = 6
    """All pairs are tried of a place that has up to so many photos."""


HINTS = HintThresholds()


class Hints(NamedTuple):
    """By the photos' keys. A photo may lack either."""

    moments: Mapping[str, float] = {}
    """When it was taken, in seconds."""
    places: Mapping[str, Hashable] = {}
    """What the user says that it shows."""
    order: Sequence[str] = ()
    """By their files' names, which mostly count up."""

    def in_a_row(self, first: str, second: str) -> bool:
        both = [self.moments[key] for key in (first, second) if key in self.moments]
        return len(both) == 2 and abs(both[0] - both[1]) <= HINTS.in_a_row

    def in_one_place(self, first: str, second: str) -> bool:
        return first in self.places and self.places[first] == self.places.get(second)

    def pairs(self) -> Iterator[tuple[str, str]]:
        """Those that are worth a try whatever their keypoints say, the likeliest first."""
        taken = sorted(self.moments, key=lambda key: (self.moments[key], key))
        for step in range(1, HINTS.ahead + 1):
            pairs = zip(taken, taken[step:], strict=False)
            yield from (
                (one, other) for one, other in pairs if self.moments[other] - self.moments[one] <= HINTS.seconds
            )
        yield from (pair for pair in pairwise(self.order) if not all(key in self.moments for key in pair))
        members = defaultdict(list)
        for key in sorted(self.places):
            members[self.places[key]].append(key)
        for own in (own for own in members.values() if len(own) <= HINTS.small_place):
            yield from combinations(own, 2)
