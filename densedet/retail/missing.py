"""Which product is probably missing from a gap."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from densedet.retail.linked import Gap, Section, Visit
from densedet.retail.shares import Names

LAST_VISIT, PLAN, NEIGHBOURS = "last_visit", "plan", "neighbours"
_BESIDE = 0.7
"""A neighbour stands within so much of its own width of the gap."""


def name_gaps(visit: Visit, planned: Mapping[Gap, Names]) -> Names:
    """Sets each gap's product and its source, and gives each product's missing facings.

    A gap may have room for several products. It is named after the one with the most facings, and counts for all.
    """
    missing: Names = Counter()
    for section in visit.sections:
        for gap in section.gaps:
            clues = ((source, names) for source, names in _clues(gap, section, planned) if names)
            gap.product_source, names = next(clues, (None, Counter({None: gap.missing_facings})))
            gap.product = names.most_common(1)[0][0]
            missing.update(names)
    return missing


def _clues(gap: Gap, section: Section, planned: Mapping[Gap, Names]) -> Iterator[tuple[str | None, Names]]:
    """The surest first."""
    earlier = gap.change.earlier_gap if gap.change else None
    inherited = _filled(gap, earlier.product if earlier else None)
    if earlier and earlier.product_source == LAST_VISIT:
        yield LAST_VISIT, inherited
    if gap.change and (names := gap.change.before.photo.products) is not None:
        stood = Counter(filter(None, names[gap.change.stood].tolist()))
        yield LAST_VISIT, _filled(gap, next(iter(stood))) if len(stood) == 1 else stood
    yield PLAN, planned.get(gap, Counter())
    yield NEIGHBOURS, _filled(gap, _between(gap, section))
    yield earlier.product_source if earlier else None, inherited


def _filled(gap: Gap, product: str | None) -> Names:
    return Counter({product: gap.missing_facings} if product else {})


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
