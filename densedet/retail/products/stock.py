"""What a visit found of each product, from which its share of shelf follows, and whether it has gone or come."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from densedet.records import Record
from densedet.retail.changes.spots import Fate
from densedet.retail.model import PlacedPhoto, Realogram

Outcome = Literal["unseen", "kept", "doubtful", "absent"]
"""Of a named facing, on the other side of a comparison."""


class StockThresholds(NamedTuple):
    in_place: float = 0.3
    elsewhere: float = 0.45
    """From these scores, an unnamed facing may be one of its rivals: where that product stood, and anywhere."""
    nearest: float = 0.35
    """From this, it may be the first of them anywhere."""


STOCK = StockThresholds()


class Stock(Record, frozen=True):
    """What the store *had* is by the latest sight of each place before the visit."""

    product: str | None
    """None for the facings that no product was found for."""
    facings: int
    width: float
    """In units of each section's usual facing's height, so that a closer photo weighs no more than a distant one."""
    had: int
    seen_again: int
    """Those that it had whose places are in view."""
    seen_before: int
    """Its facings whose places had been seen."""
    kept: int
    """Those that it had which look as they did, though they have no name now, or a look-alike's."""
    possible: bool
    """Whether a facing with another name, or with none, may be this product."""
    may_have_come: bool
    """The same, but only where the product stood, or where the shelf has changed or is seen for the first time."""
    was_absent: bool
    """Whether its places had all been seen, and none with the product in it."""


def stock(realogram: Realogram, known: Realogram, fates: Sequence[Fate]) -> list[Stock]:
    """A record for each product that is or was named, or is possible."""
    by_facing, facings = {fate.facing: fate for fate in fates}, {**known.facings, **realogram.facings}
    now, then = (_outcomes(each, by_facing, facings) for each in (realogram, known))
    possible, come = set[str | None](), set[str | None]()
    for facing, (photo, at) in realogram.facings.items():
        if len(photo.rivals[at]) and (score := photo.product_scores[at]) >= STOCK.nearest:
            rivals = photo.rivals[at][bool(photo.products[at]) : None if score >= STOCK.elsewhere else 1]
            possible.update(rivals)
            come.update(rivals if facing not in by_facing or by_facing[facing].look != "same" else ())
    widths = _widths(realogram)
    return [
        Stock(
            product=name,
            facings=now[name].total(),
            width=widths[name],
            had=then[name].total(),
            seen_again=then[name].total() - then[name]["unseen"],
            seen_before=now[name].total() - now[name]["unseen"],
            kept=then[name]["kept"],
            possible=name in possible,
            may_have_come=name in come or then[name]["doubtful"] > 0,
            was_absent=now[name]["absent"] > 0 and not now[name]["kept"] + now[name]["unseen"],
        )
        for name in sorted({*now, *then, *possible}, key=lambda name: name or "")
    ]


def _widths(realogram: Realogram) -> dict[str | None, float]:
    widths = defaultdict[str | None, float](float)
    for facings in (section.facings for section in realogram.sections if len(section.facings.ids)):
        width, height = (facings.boxes[:, 2:] - facings.boxes[:, :2]).T
        usual = max(np.sort(height)[len(height) // 2], 1)
        for name, own in zip(facings.products, (width / usual).tolist(), strict=True):
            widths[name] += own
    return widths


def _outcomes(
    side: Realogram, fates: Mapping[int, Fate], facings: Mapping[int, tuple[PlacedPhoto, int]]
) -> dict[str | None, Counter[Outcome]]:
    """By product."""
    outcomes = defaultdict[str | None, Counter[Outcome]](Counter)
    for facing, (photo, at) in side.facings.items():
        fate, name = fates.get(facing), photo.products[at]
        outcomes[name][_outcome(name, fate, facings.get(fate.there)) if fate else "unseen"] += 1
    return outcomes


def _outcome(name: str | None, fate: Fate, there: tuple[PlacedPhoto, int] | None) -> Outcome:
    """Two flavours look the same in grey, so another name counts for more than an unchanged look."""
    if fate.look == "empty":
        return "absent"
    may_be = there is not None and name in there[0].rivals[there[1]]
    if fate.look == "same" and (may_be or not (there and there[0].products[there[1]])):
        return "kept"
    return "doubtful" if not there or (may_be and there[0].product_scores[there[1]] >= STOCK.in_place) else "absent"
