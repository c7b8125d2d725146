"""A visit against its store's plan."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
from pydantic import Field

from densedet.auditing.compare import Compare
from densedet.auditing.fuse import Fuse
from densedet.formats.retail.planogram import Planogram
from densedet.formats.retail.planogram.bay import Bay
from densedet.pipeline.stage import Tables, Visit, VisitStage
from densedet.records import Record
from densedet.retail.model import Box, Realogram
from densedet.retail.planogram.compliance import COMPLIANCE, STATUSES, BayCheck, Status, check_sections, merged
from densedet.retail.planogram.lineup import BLANK, GAP, LINEUP, UNKNOWN, Lineup, Slot
from densedet.retail.planogram.placing import PLACING, Layout


class _Found(Record, frozen=True):
    """What stands in a place. Without a box, `content` is only some photo of the section."""

    content: str | None = None
    box: Box | None = None
    facing: int | None = None
    gap: int | None = None
    product: str | None = None


class _Verdict(Record, frozen=True):
    status: Status
    note: str | None
    found: _Found


class _Extra(Record, frozen=True):
    beside: int
    """The place of the first planned facing on its shelf."""
    found: _Found


class _Bay(Record, frozen=True):
    """One that the visit does not show has only its number."""

    number: int
    upward: bool | None = None
    statuses: tuple[int, ...] = ()
    """How many verdicts there are of each, in the order of `Status`."""
    verdicts: tuple[_Verdict, ...] = ()
    extras: tuple[_Extra, ...] = ()


class Plans:
    """A planogram, ready to be checked. Its bays are numbered. Threads may share one."""

    def __init__(self, planogram: Planogram) -> None:
        self.planogram, self.numbers = planogram, {bay: at for at, bay in enumerate(_bays(planogram))}
        names = dict.fromkeys(name for bay in self.numbers for name in bay.products)
        self._codes: dict[str | None, int] = {None: UNKNOWN} | {name: code for code, name in enumerate(names)}
        self.layout = cache(self._layout)

    def check(self, realogram: Realogram, *store: str | None) -> Tables:
        """`CheckPlan.tables`, for a store with these names or ids."""
        layouts, codes = list(map(self.layout, self.planogram.bays_of(*store))), dict(self._codes)
        checks = check_sections(layouts, [Lineup(section, codes) for section in realogram.sections if layouts])
        best, statuses = merged(checks), defaultdict[str, set[Status]](set)
        for layout in layouts:
            for at, product in enumerate(layout.bay.products):
                statuses[product].add(best[layout].verdicts[at].status if layout in best else "not_seen")
        return {
            "products": [{"product": product, "statuses": sorted(own)} for product, own in statuses.items()],
            "bays": [_bay(self.numbers[layout.bay], best.get(layout)) for layout in layouts],
            "in_gaps": [
                {"gap": lineup.section.gaps[slot.number].id, "product": product}
                for check in checks
                for product, (_, lineup, slot, _) in zip(check.layout.bay.products, check.verdicts, strict=True)
                if lineup and slot and slot.holds == GAP
            ],
        }

    def _layout(self, bay: Bay) -> Layout:
        return Layout(bay, np.array([self._codes[name] for name in bay.products]), self.planogram.unpictured)


class CheckPlan(VisitStage):
    name = "plan"
    thresholds = (LINEUP, PLACING, COMPLIANCE)
    tables: ClassVar = {
        "bays": _Bay.schema(),
        "in_gaps": pa.schema({"gap": pa.int64(), "product": pa.string()}),
        "products": pa.schema({"product": pa.string(), "statuses": pa.list_(pa.string())}),
    }

    fuse: Fuse
    compare: Compare
    planogram: Planogram = Field(exclude=True)
    planned: str
    """The planogram's fingerprint."""

    @classmethod
    def against(cls, planogram: Planogram, compare: Compare) -> Self:
        digest = hashlib.sha256(repr(sorted(planogram.unpictured)).encode())
        for bay in _bays(planogram):
            digest.update(repr(vars(bay) | {"levels": bay.levels.tolist(), "boxes": bay.boxes.tolist()}).encode())
        return cls(fuse=compare.fuse, compare=compare, planogram=planogram, planned=digest.hexdigest())

    def run(self, visit: Visit) -> Tables:
        plans = visit.worker.once(self.planned, lambda: Plans(self.planogram))
        return plans.check(self.compare.of(visit), visit.facts.store, visit.facts.store_id)


def _bays(planogram: Planogram) -> Iterator[Bay]:
    return (bay for own in planogram.bays.values() for bay in own)


def _bay(number: int, check: BayCheck | None) -> _Bay:
    if not check:
        return _Bay(number)
    counts, levels = Counter(verdict.status for verdict in check.verdicts), check.layout.bay.levels
    return _Bay(
        number,
        check.upward,
        tuple(counts[status] for status in STATUSES),
        tuple(_Verdict(status, note, _found(lineup, slot)) for status, lineup, slot, note in check.verdicts),
        tuple(
            _Extra(int(np.searchsorted(levels, level)), _found(lineup, slot)) for level, lineup, slot in check.extras
        ),
    )


def _found(lineup: Lineup | None, slot: Slot | None) -> _Found:
    if lineup is None or slot is None or slot.holds == BLANK:
        return _Found(lineup.section.photos[0].content if lineup else None)
    if slot.holds == GAP:
        gap = lineup.section.gaps[slot.number]
        return _Found(gap.observations[0].photo, gap.best.box, gap=gap.id)
    seen, facings = lineup.observation(slot.number), lineup.section.facings
    return _Found(seen.photo, seen.box, int(facings.ids[slot.number]), product=facings.products[slot.number])
