"""Which product is probably missing from a gap."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from densedet.records import Record
from densedet.retail.model import Change, GapTrack, Realogram, Section

LAST_VISIT, PLAN, NEIGHBOURS = "last_visit", "plan", "neighbours"
Names = list[str | None]
"""A product for each facing."""


class NeighbourThresholds(NamedTuple):
    beside: float = 0.7
    raised: float = 0.7
    """A neighbour stands within so much of its own width of the gap, and of its own height above the gap's floor."""


NEIGHBOUR = NeighbourThresholds()


class Missing(Record, frozen=True):
    gap: int
    product: str | None
    """That with the most facings."""
    source: str | None
    facings: tuple[str | None, ...]


def name_gaps(
    realogram: Realogram, changes: Sequence[Change], planned: Mapping[int, Names], earlier: Mapping[int, Missing]
) -> tuple[list[Missing], list[Names]]:
    """What each gap lacks, and each change's products. `planned` and the `earlier` visits' results are by gap."""

    refilled = {change.earlier_gap: Counter(change.stands) for change in changes if change.status == "refilled"}

    def inherited(change: Change) -> Names:
        """What is left of the earlier gap's, if a part of it has been refilled."""
        had = Counter(earlier[change.earlier_gap].facings if change.earlier_gap else ())
        left = had - refilled.get(change.earlier_gap, Counter()) if change.gap else had
        return _filled((left or had).elements(), change.missing_facings)

    def remembered(change: Change) -> Names:
        """What some visit saw standing in the place."""
        was_seen = change.earlier_gap and earlier[change.earlier_gap].source == LAST_VISIT
        return inherited(change) if was_seen else _filled(change.stood, change.missing_facings)

    parts, missing = defaultdict(list), {}
    for change in changes:
        parts[change.gap].append(change)
    for section, gap in ((each, gap) for each in realogram.sections for gap in each.gaps):
        own = parts[gap.id]
        either = [name for change in own for name in remembered(change) or inherited(change)]
        clues = [
            (LAST_VISIT, either if any(map(remembered, own)) else []),
            (PLAN, planned.get(gap.id, [])),
            (NEIGHBOURS, _filled([_between(gap, section)], gap.missing_facings)),
            (next((earlier[each.earlier_gap].source for each in own if each.earlier_gap), None), either),
        ]
        unknown: Names = [None] * gap.missing_facings
        source, names = next((clue for clue in clues if clue[1]), (None, unknown))
        missing[gap.id] = Missing(gap.id, most_of(names), source, tuple(names))
    holes = [missing[each.gap] if each.gap else earlier.get(each.earlier_gap or 0) for each in changes]
    seen = [remembered(change) or _filled(change.stands, 1) for change in changes]
    return list(missing.values()), [
        own or [*(hole.facings if hole else ())] for own, hole in zip(seen, holes, strict=True)
    ]


def _filled(facings: Iterable[str | None], room: int) -> Names:
    """The known ones. A lone product is missing from all of the room."""
    names: Names = list(filter(None, facings))
    return names[:1] * room if len(set(names)) == 1 else names


def most_of(names: Names) -> str | None:
    return max(names, key=Counter(names).__getitem__, default=None)


def _between(gap: GapTrack, section: Section) -> str | None:
    """The product on both sides of a gap, or at a shelf's end the one of which two or more lead up to it.

    Between two products, a gap is as likely to be a third that has sold out.
    """
    own = np.flatnonzero(section.facings.shelf == gap.shelf)
    x1, y1, x2, y2 = section.facings.boxes[own].T
    past = (x1 + x2 - gap.box[0] - gap.box[2]) / 2
    distances = (np.abs(past) - (x2 - x1 + gap.box[2] - gap.box[0]) / 2) / np.maximum(x2 - x1, 1)
    standing = gap.box[3] - y2 < NEIGHBOUR.raised * (y2 - y1)
    sides: list[Names] = []
    for side in (past < 0, past > 0):
        nearest = sorted(np.flatnonzero(side & standing).tolist(), key=distances.__getitem__)[:2]
        if nearest and distances[nearest[0]] > NEIGHBOUR.beside:
            return None
        sides.append(section.facings.products[own[nearest]].tolist())
    left, right = sides
    pair = [left[0], right[0]] if left and right else left + right
    return pair[0] if len(pair) == 2 and pair[0] == pair[1] else None
