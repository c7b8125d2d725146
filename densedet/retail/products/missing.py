"""Which product is probably missing from a gap."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from densedet.boxes import Ints
from densedet.retail.model import Change, Gap, Section, Sighting, Visit
from densedet.retail.products.stock import Names

LAST_VISIT, PLAN, NEIGHBOURS = "last_visit", "plan", "neighbours"
_BESIDE = 0.7
"""A neighbour stands within so much of its own width of the gap."""


def name_gaps(visit: Visit, planned: Mapping[Gap, Names], earlier: Mapping[Gap, Names]) -> dict[Gap, Names]:
    """Each gap's missing facings by product. `earlier` is this result for the visits before.

    It also names the visit's gaps and changes, each after the product with the most facings.
    """
    parts, missing = defaultdict(list), {}
    for change in visit.changes:
        parts[change.gap].append(change)
    for section in visit.sections:
        for gap in section.gaps:
            remembered = [_remembered(change, earlier) for change in parts[gap]]
            inherited = [_inherited(change, earlier) for change in parts[gap]]
            either = sum((one or other for one, other in zip(remembered, inherited, strict=True)), Names())
            clues = [
                (LAST_VISIT, any(remembered) and either),
                (PLAN, planned.get(gap)),
                (NEIGHBOURS, _filled([_between(gap, section)], gap.missing_facings)),
                (next((each.earlier_gap.product_source for each in parts[gap] if each.earlier_gap), None), either),
            ]
            unknown = None, Names({None: gap.missing_facings})
            gap.product_source, missing[gap] = next(((source, names) for source, names in clues if names), unknown)
            gap.product = _most(missing[gap])
    for change in visit.changes:
        hole = change.gap or change.earlier_gap
        seen = _remembered(change, earlier) or _filled(_names(change.after, change.stands), 1)
        change.product = _most(seen) or (hole.product if hole else None)
    return missing


def _remembered(change: Change, earlier: Mapping[Gap, Names]) -> Names:
    """What some visit saw standing in the place."""
    if change.earlier_gap and change.earlier_gap.product_source == LAST_VISIT:
        return _inherited(change, earlier)
    return _filled(_names(change.before, change.stood), change.missing_facings)


def _inherited(change: Change, earlier: Mapping[Gap, Names]) -> Names:
    return _filled(earlier[change.earlier_gap].elements() if change.earlier_gap else (), change.missing_facings)


def _names(place: Sighting | None, detections: Ints) -> list[str | None]:
    return [] if place is None or place.photo.products is None else place.photo.products[detections].tolist()


def _filled(facings: Iterable[str | None], room: int) -> Names:
    """A lone product is missing from all of the room."""
    names = Names(filter(None, facings))
    return Names(dict.fromkeys(names, room)) if len(names) == 1 else names


def _most(names: Names) -> str | None:
    return max(names, key=names.__getitem__, default=None)


def _between(gap: Gap, section: Section) -> str | None:
    """The product on both sides of a gap, or at a shelf's end the one of which two or more lead up to it.

    Between two products, a gap is as likely to be a third that has sold out.
    """
    facings = section.facings
    own = np.flatnonzero(facings.shelf == gap.shelf)
    x1, y1, x2, y2 = facings.boxes[own].T
    past = (x1 + x2 - gap.box[0] - gap.box[2]) / 2
    distances = (np.abs(past) - (x2 - x1 + gap.box[2] - gap.box[0]) / 2) / np.maximum(x2 - x1, 1)
    standing = gap.box[3] - y2 < 0.7 * (y2 - y1)
    sides = []
    for side in (past < 0, past > 0):
        nearest = sorted(np.flatnonzero(side & standing).tolist(), key=distances.__getitem__)[:2]
        if nearest and distances[nearest[0]] > _BESIDE:
            return None
        sightings = [(section.photos[facings.photo[at]].products, facings.detection[at]) for at in own[nearest]]
        sides.append([names[detection] for names, detection in sightings if names is not None])
    left, right = sides
    pair = [left[0], right[0]] if left and right else left + right
    return pair[0] if len(pair) == 2 and pair[0] == pair[1] else None
