"""The tables that need products' names: share of shelf and, with a planogram, compliance."""

import datetime
import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from densedet.boxes import Ints
from densedet.formats.retail.catalog import Catalog
from densedet.formats.retail.planogram import Planogram
from densedet.formats.retail.planogram.bay import Bay
from densedet.retail.model import Gap, Section, Visit
from densedet.retail.planogram.compliance import NOT_SEEN, STATUSES, BayCheck, Status, check_sections, merged, score
from densedet.retail.planogram.lineup import BLANK, GAP, UNKNOWN, Lineup, Slot
from densedet.retail.planogram.placing import Layout
from densedet.retail.products.missing import name_gaps
from densedet.retail.products.stock import Names, Stock, brand_rows, product_rows
from densedet.retail.tables import CORNERS
from densedet.settings import Settings

Row = dict[str, Any]
_LISTED = 5
_TEXT, _COUNT, _REAL = pa.string(), pa.int64(), pa.float64()
_WHEN = {"store": _TEXT, "date": pa.date32()}
_SHARES = {"facings": _COUNT, "share": _REAL, "width_share": _REAL, "missing_facings": _COUNT}
_PLANNED = dict.fromkeys(("bay", "shelf", "position", "product"), _TEXT)
_DRAWN = {"tier": _COUNT, "left": _REAL, "right": _REAL}
_JUDGED = dict.fromkeys(("status", "found", "note"), _TEXT)
_SEEN = {"section": _COUNT, "facing": _COUNT, "gap": _COUNT, "image": _TEXT, **dict.fromkeys(CORNERS, _REAL)}
COLUMNS = {
    "products": {
        **_WHEN,
        **dict.fromkeys(("product", "brand", "category", "gtin"), _TEXT),
        **_SHARES,
        **dict.fromkeys(("planned_facings", "previous_facings", "facings_change"), _COUNT),
        "status": _TEXT,
    },
    "brands": {**_WHEN, "brand": _TEXT, "known": pa.bool_(), "products": _COUNT, **_SHARES},
    "compliance": {**_WHEN, **_PLANNED, **_JUDGED, "level": _COUNT, **_DRAWN, **_SEEN},
    "unplanned": {**_WHEN, "bay": _TEXT, "shelf": _TEXT, "level": _COUNT, "product": _TEXT}
    | {name: kind for name, kind in _SEEN.items() if name != "gap"},
    "planograms": {**_WHEN, "bay": _TEXT, **dict.fromkeys(("planned", *STATUSES, "unplanned"), _COUNT), "score": _REAL},
}


class Compliance(Settings):
    """Planned facings by status."""

    ok: int
    empty: int
    wrong_product: int
    unknown: int
    not_seen: int
    score: float | None
    """The share that is ok of those that are ok, empty or the wrong product."""


class Products(Settings):
    """Of each store's latest visit."""

    named: int
    unknown: int
    """Facings."""
    leading: dict[str, float]
    """The few products with the most facings, and their shares of all."""
    most_missing: dict[str, int]
    """The few with the most missing facings."""
    compliance: Compliance | None


class Assortment:
    """Called with one store's visits at a time, the oldest first. It also names the products of their gaps."""

    def __init__(self, catalog: Catalog | None, planogram: Planogram | None) -> None:
        self._catalog, self._planogram, self._plans = catalog, planogram, planogram and _Plans(planogram)
        branded = catalog is not None and any(product.brand for product in catalog.products.values())
        wanted = ["products", *["brands"] * branded, *["compliance", "unplanned", "planograms"] * bool(planogram)]
        self.columns = {name: COLUMNS[name] for name in wanted}
        self._facts = cache(self._facts_of)
        self._facings: Names = Counter()
        self._missing: Names = Counter()
        self._statuses: Counter[Status] = Counter()

    def __call__(self, visits: Sequence[Visit]) -> dict[str, pa.Table]:
        layouts = self._plans.of_store(visits) if self._plans else ()
        planned = Counter(product for layout in layouts for product in layout.bay.products)
        rows: dict[str, list[Row]] = defaultdict(list)
        before, checked, earlier = None, [], dict[Gap, Names]()
        for visit in visits:
            checks = self._plans.check(layouts, visit) if self._plans and layouts else []
            stock, lacking = Stock.of(visit), name_gaps(visit, _planned_in_gaps(checks), earlier)
            missing = Names(name for names in lacking.values() for name in names.elements())
            products = product_rows(stock, before, visit.comparison is not None, missing, planned)
            made = {"products": [row | self._facts(row["product"]) for row in products]}
            if "brands" in self.columns:
                made["brands"] = brand_rows(made["products"])
            if self._plans:
                checked.append(best := merged(checks))
                made["unplanned"] = [row for check in best.values() for row in self._plans.unplanned_rows(check)]
                made["planograms"] = [_bay_row(layout, best.get(layout)) for layout in layouts]
            for name, own in made.items():
                rows[name] += [_rounded(row) | {"store": visit.store, "date": visit.date} for row in own]
            before = stock
            earlier |= lacking

        tables = {name: pa.Table.from_pylist(rows[name], pa.schema(kinds)) for name, kinds in self.columns.items()}
        if self._plans and layouts:
            tables["compliance"] = self._plans.compliance(layouts, visits, checked)
        return tables

    def add_up(self, tables: Mapping[str, pa.Table], latest: datetime.date | None) -> None:
        """Add a store's latest visit, from that store's tables, to the `summary`."""
        rows: dict[str, list[Row]] = {"planograms": []}
        rows |= {name: tables[name].to_pylist() for name in tables.keys() & {"products", "planograms"}}
        for row in (row for row in rows["products"] if row["date"] == latest):
            self._facings[row["product"]] += row["facings"]
            self._missing[row["product"]] += row["missing_facings"]
        for row in (row for row in rows["planograms"] if row["date"] == latest):
            self._statuses.update({status: row[status] for status in STATUSES})

    def fingerprint(self) -> str:
        """Of what its tables take from the catalogue and the plan."""
        products = self._catalog.products.values() if self._catalog else ()
        facts = [(each.name, each.brand, each.category, each.gtin, each.codes) for each in products]
        digest = hashlib.sha256(repr(facts).encode())
        if self._planogram:
            for bay in (bay for own in self._planogram.bays.values() for bay in own):
                digest.update(repr(vars(bay) | {"levels": bay.levels.tolist(), "boxes": bay.boxes.tolist()}).encode())
            digest.update(repr(sorted(self._planogram.unpictured)).encode())
        return digest.hexdigest()

    def summary(self) -> Products:
        counts, total = {status: self._statuses[status] for status in STATUSES}, self._facings.total()
        return Products(
            named=total - self._facings[None],
            unknown=self._facings[None],
            leading={name: round(facings / total, 4) for name, facings in _most(self._facings).items()},
            most_missing=_most(self._missing),
            compliance=Compliance(**counts, score=score(self._statuses)) if self._plans else None,
        )

    def _facts_of(self, name: str | None) -> Row:
        product = self._catalog.find(name) if self._catalog and name else None
        return {"brand": product.brand, "category": product.category, "gtin": product.gtin} if product else {}


class _Plans:
    """Products go by their place among `_names` here, which is quicker to compare."""

    def __init__(self, planogram: Planogram) -> None:
        self._planogram = planogram
        self._codes: dict[str | None, int] = {None: UNKNOWN}
        self._names: list[str | None] = []
        self._common = {bay: self._layout(bay) for bay in planogram.bays.get("", ())}

    def of_store(self, visits: Sequence[Visit]) -> tuple[Layout, ...]:
        places = [photo.place for visit in visits for photo in visit.photos[:1]]
        bays = self._planogram.bays_of(visits[0].store, *(place.store_id for place in places[:1])) if visits else ()
        return tuple(self._common.get(bay) or self._layout(bay) for bay in bays)

    def check(self, layouts: Sequence[Layout], visit: Visit) -> list[BayCheck]:
        return check_sections(layouts, [self._lineup(section) for section in visit.sections])

    def compliance(
        self, layouts: Sequence[Layout], visits: Sequence[Visit], checked: Sequence[dict[Layout, BayCheck]]
    ) -> pa.Table:
        """Most bays of a large plan are not seen at most visits, so their rows are only ever made as columns."""
        bays, sizes = [layout.bay for layout in layouts], [len(layout.products) for layout in layouts]
        boxes = np.concatenate([bay.boxes for bay in bays]).round(4)
        plan = {
            "bay": pa.array([bay.label for bay in bays], _TEXT).take(np.repeat(np.arange(len(bays)), sizes)),
            "shelf": [shelf for bay in bays for shelf in bay.shelves],
            "position": [position for bay in bays for position in bay.positions],
            "product": [product for bay in bays for product in bay.products],
            "tier": np.concatenate([layout.tiers for layout in layouts]),
            "left": boxes[:, 0],
            "right": boxes[:, 2],
        }
        directions = [check.upward for checks in checked for check in checks.values()]
        upward = 2 * sum(directions) > len(directions)
        levels = np.tile(np.concatenate([_levels(bay, upward) for bay in bays]), (len(visits), 1))
        starts = dict(zip(layouts, np.cumsum([0, *sizes[:-1]]).tolist(), strict=True))
        verdicts, places = [NOT_SEEN], np.zeros(levels.shape, np.int64)
        for number, checks in enumerate(checked):
            for layout, check in checks.items():
                own = slice(starts[layout], starts[layout] + len(check.verdicts))
                places[number, own] = np.arange(len(check.verdicts)) + len(verdicts)
                levels[number, own] = _levels(layout.bay, check.upward)
                verdicts += check.verdicts
        judged = [
            {"status": status, "note": note, **self._seen(lineup, slot)} for status, lineup, slot, note in verdicts
        ]
        when = pa.Table.from_pylist([{"store": visit.store, "date": visit.date} for visit in visits], pa.schema(_WHEN))
        visit_of, facing_of = np.indices(levels.shape).reshape(2, -1)
        parts = (
            when.take(visit_of),
            pa.table(plan).take(facing_of),
            pa.Table.from_pylist(judged, pa.schema(_JUDGED | _SEEN)).take(places.ravel()),
        )
        columns = {name: part[name] for part in parts for name in part.column_names} | {"level": levels.ravel()}
        return pa.table(columns, pa.schema(COLUMNS["compliance"]))

    def unplanned_rows(self, check: BayCheck) -> Iterable[Row]:
        bay = check.layout.bay
        for level, lineup, slot in check.extras:
            first, seen = int(np.searchsorted(bay.levels, level)), self._seen(lineup, slot)
            where = {"bay": bay.label, "shelf": bay.shelves[first], "level": int(_levels(bay, check.upward)[first])}
            yield where | seen | {"product": seen["found"]}

    def _seen(self, lineup: Lineup | None, slot: Slot | None) -> Row:
        if lineup is None or slot is None or slot.holds == BLANK:
            return {"section": lineup and lineup.section.number}
        if slot.holds == GAP:
            gap = lineup.section.gaps[slot.number]
            row, box = {"gap": gap.number, "image": gap.photo.image}, [gap.seen[corner] for corner in CORNERS]
        else:
            image, facing, box = lineup.sighting(slot.number)
            row = {"facing": facing, "image": image, "found": self._names[slot.holds] if slot.holds >= 0 else None}
        x1, y1, x2, y2 = (round(corner, 1) for corner in box)
        return row | {"section": lineup.section.number, "x1": x1, "y1": y1, "x2": x2, "y2": y2}

    def _layout(self, bay: Bay) -> Layout:
        return Layout(bay, np.array([self._code(name) for name in bay.products]), self._planogram.unpictured)

    def _lineup(self, section: Section) -> Lineup:
        names = [each for photo in section.photos for each in photo.counted_names]
        products = np.array([self._code(name) for name, _ in names], np.int64)
        return Lineup(section, products, [[self._code(name) for name in rivals] for _, rivals in names])

    def _code(self, name: str | None) -> int:
        if name not in self._codes:
            self._codes[name] = len(self._names)
            self._names.append(name)
        return self._codes[name]


def _most(counts: Names) -> dict[str, int]:
    return dict([(name, count) for name, count in counts.most_common() if name and count][:_LISTED])


def _levels(bay: Bay, upward: bool) -> Ints:
    """From 1 at the top."""
    return 1 + (bay.levels.max() - bay.levels if upward else bay.levels)


def _planned_in_gaps(checks: Iterable[BayCheck]) -> dict[Gap, Names]:
    planned: dict[Gap, Names] = defaultdict(Counter)
    for check in checks:
        for product, (_, lineup, slot, _) in zip(check.layout.bay.products, check.verdicts, strict=True):
            if lineup and slot and slot.holds == GAP:
                planned[lineup.section.gaps[slot.number]][product] += 1
    return planned


def _bay_row(layout: Layout, check: BayCheck | None) -> Row:
    planned = len(layout.products)
    counts: Counter[Status] = Counter([each.status for each in check.verdicts] if check else {"not_seen": planned})
    row = {
        "bay": layout.bay.label,
        "planned": planned,
        "unplanned": check and len(check.extras),
        "score": score(counts),
    }
    return row | {status: counts[status] for status in STATUSES}


def _rounded(row: Row) -> Row:
    return row | {name: round(row[name], 4) for name in ("share", "width_share") if row.get(name)}
