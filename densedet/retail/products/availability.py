"""Whether each product that a store should have, or has had, is on its shelves."""

import datetime
from collections.abc import Collection, Iterator, Mapping
from typing import Literal, NamedTuple

from densedet.records import Record
from densedet.retail.products.stock import Stock

Status = Literal["in_stock", "out", "unsure", "not_seen"]
WHOLE_STORE = 0.8
"""A visit that sees this share of the store's known facings tells what the store lacks."""


class Availability(Record, frozen=True):
    product: str
    status: Status
    facings: int | None
    """None where they could not be counted."""
    out_since: datetime.date | None
    """The first visit that found it out, since it was last in stock. It lasts through visits that could not tell."""
    expected: bool
    """Whether it is listed or planned, and not only remembered."""


class Evidence(NamedTuple):
    """What a visit tells, by product."""

    date: datetime.date | None
    stock: Mapping[str | None, Stock]
    planned: Mapping[str, Collection[str]]
    """The statuses of its planned facings."""
    in_gaps: Collection[str | None]
    in_unseen_gaps: Collection[str | None]
    unpictured: Collection[str]
    seen_share: float
    """Of the store's known facings."""
    is_clear: bool
    """Whether it has facings, and no photo has failed or is much hidden."""


def availability(listed: Collection[str], before: Mapping[str, Availability], seen: Evidence) -> Iterator[Availability]:
    """`listed` are the products that the store must stock, and `before` is of the visit before."""
    found = (name for name, own in seen.stock.items() if name and own.facings)
    for name in sorted({*listed, *seen.planned, *before, *found}):
        since = before[name].out_since if name in before else None
        status, own = _status(name, before.get(name), seen), seen.stock.get(name)
        facings = {"in_stock": (own.facings or own.kept or None) if own else None, "out": 0}.get(status)
        since = {"in_stock": None, "out": since or seen.date}.get(status, since)
        yield Availability(name, status, facings, since, name in listed or name in seen.planned)


def _status(name: str, before: Availability | None, seen: Evidence) -> Status:
    own = seen.stock.get(name) or Stock(name, 0, 0, 0, 0, 0, 0, False, False, False)
    places = set(seen.planned.get(name, ()))
    if own.facings or own.kept or "ok" in places:
        return "in_stock"
    is_missed = own.seen_again > 0 or name in seen.in_gaps or bool(places & {"empty", "wrong_product"})
    if own.seen_again < own.had or (not is_missed and (name in seen.in_unseen_gaps or "not_seen" in places)):
        return "not_seen"
    was_out = before is not None and before.out_since is not None
    if not is_missed and (not seen.is_clear or (was_out and seen.seen_share < WHOLE_STORE)):
        return "not_seen"
    if name in seen.unpictured:
        return "out" if places == {"empty"} else "unsure"
    # A look-alike that stood there already, beside the product or without it, casts no new doubt.
    was_sure = before is not None and was_out and before.status != "unsure"
    is_doubtful = own.may_have_come or (own.possible and not own.had and not was_sure)
    return "unsure" if is_doubtful or (not own.had and not was_out and "unknown" in places) else "out"
