"""What a visit found of each product, from which its share of shelf follows, and whether it has gone or come."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable

import numpy as np

from densedet.records import Record
from densedet.retail.model import Realogram, Section


class Stock(Record, frozen=True):
    product: str | None
    """None for the facings that no product was found for."""
    facings: int
    width: float
    """In units of each section's usual facing's height, so that a closer photo weighs no more than a distant one."""
    possible: bool
    """Whether some facing may be this product, named or not."""
    seen_before: int
    """Its facings whose places the visit before had in view."""
    seen_again: int
    """Its facings at the visit before whose places this one has in view."""


def stock(realogram: Realogram, before: Realogram | None, seen: Container[int]) -> list[Stock]:
    """A record for each product that is named or possible. `seen` is as in `Changes`."""
    facings, widths, possible = Counter[str | None](), defaultdict[str | None, float](float), set[str | None]()
    for section in (section for section in realogram.sections if len(section.facings.ids)):
        names, (width, height) = (
            section.facings.products,
            (section.facings.boxes[:, 2:] - section.facings.boxes[:, :2]).T,
        )
        facings.update(names)
        possible.update(*section.rivals)
        for name, own in zip(names, (width / max(np.sort(height)[len(names) // 2], 1)).tolist(), strict=True):
            widths[name] += own
    now, then = (_products_among(each.sections if each else (), seen) for each in (realogram, before))
    listed = sorted({*facings, *possible, *then}, key=lambda name: name or "")
    return [Stock(name, facings[name], widths[name], name in possible, now[name], then[name]) for name in listed]


def _products_among(sections: Iterable[Section], ids: Container[int]) -> Counter[str | None]:
    tracks = (zip(section.facings.ids.tolist(), section.facings.products, strict=True) for section in sections)
    return Counter(product for own in tracks for facing, product in own if facing in ids)
