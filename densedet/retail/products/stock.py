"""Share of shelf by product and by brand, and the products that have gone or come since the visit before."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from densedet.retail.model import Visit

Names = Counter[str | None]
"""By product. None is what no product was found for."""


@dataclass
class Stock:
    """What a visit found, with each facing once."""

    facings: Names = field(default_factory=Counter)
    widths: dict[str | None, float] = field(default_factory=lambda: defaultdict(float))
    """In units of each section's usual facing's height, so that a closer photo weighs no more than a distant one."""
    seen_before: Names = field(default_factory=Counter)
    seen_after: Names = field(default_factory=Counter)
    """The facings whose places were also in view at the visit before, and at the one after."""
    possible: set[str | None] = field(default_factory=set)
    """The products that some facing may be, named or not."""

    @classmethod
    def of(cls, visit: Visit) -> Self:
        stock = cls()
        for section in visit.sections:
            names = [name for photo in section.photos for name, _ in photo.counted_names]
            for photo in section.photos:
                if photo.products is not None:
                    stock.seen_before.update(photo.products[photo.counted & photo.seen_before].tolist())
                    stock.seen_after.update(photo.products[photo.counted & photo.seen_after].tolist())
                    stock.possible.update(*(rivals for _, rivals in photo.counted_names))
            if names:
                widths, heights = (section.facings.boxes[:, 2:] - section.facings.boxes[:, :2]).T
                stock.facings.update(names)
                for name, width in zip(
                    names, (widths / max(np.sort(heights)[len(names) // 2], 1)).tolist(), strict=True
                ):
                    stock.widths[name] += width
        return stock


def product_rows(
    now: Stock, before: Stock | None, compared: bool, missing: Names, planned: Mapping[str, int] | None
) -> list[dict[str, Any]]:
    """Most facings first, and the unknown ones last. The two visits are `compared` if they saw shelves in common."""
    names = {name for name in (*now.facings, *missing, *(planned or ()), *(before.facings if before else ())) if name}
    facings, width = now.facings.total(), sum(now.widths.values())
    return [
        {
            "product": name,
            "facings": now.facings[name],
            "share": now.facings[name] / facings if facings else None,
            "width_share": now.widths.get(name, 0) / width if width else None,
            "missing_facings": missing[name],
            "planned_facings": planned.get(name, 0) if name and planned else None,
            "previous_facings": before.facings[name] if before else None,
            "facings_change": now.seen_before[name] - before.seen_after[name] if before and compared else None,
            "status": _status(name, now, before) if name and before else None,
        }
        for name in (*sorted(names, key=lambda name: (-now.facings[name], name)), None)
    ]


def _status(name: str, now: Stock, before: Stock) -> str | None:
    """A product has not gone because its place was not photographed, or because its facing was hard to name."""
    if before.facings[name] and name not in now.possible:
        return "gone" if before.seen_after[name] == before.facings[name] else "not_seen"
    if now.facings[name] and name not in before.possible and now.seen_before[name] == now.facings[name]:
        return "new"
    return None


def brand_rows(products: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Products without a brand have a row together, and so have the unknown facings."""
    groups = defaultdict(list)
    for row in products:
        groups[row.get("brand"), row["product"] is not None].append(row)
    brands = [
        {
            "brand": brand,
            "known": known,
            "products": sum(row["facings"] > 0 for row in rows) if known else None,
            **{
                name: None if rows[0][name] is None else sum(row[name] for row in rows)
                for name in ("facings", "share", "width_share", "missing_facings")
            },
        }
        for (brand, known), rows in groups.items()
    ]
    return sorted(brands, key=lambda row: (not row["known"], -(row["facings"] or 0), row["brand"] or ""))
