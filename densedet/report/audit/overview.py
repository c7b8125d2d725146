"""What the report and the workbook open on: the sums over each store's latest visit."""

import datetime
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from densedet.report.audit_tables import AuditTables, extended
from densedet.retail.planogram.compliance import STATUSES as PLAN_STATUSES
from densedet.retail.products.missing import LAST_VISIT, NEIGHBOURS, PLAN
from densedet.retail.tables import STATUSES
from densedet.retail.tally import Tally

PRODUCT_SOURCES = {
    LAST_VISIT: "it stood here at an earlier visit",
    PLAN: "the plan has it here",
    NEIGHBOURS: "it stands beside the gap",
}
_PLAN_COLUMNS = tuple(f"plan_{status}" for status in PLAN_STATUSES)


class Figure(NamedTuple):
    label: str
    value: int | float | None
    """A float is a share."""
    meaning: str


@dataclass(frozen=True)
class Overview:
    visits: pa.Table
    """`AuditTables.visits`, with the counts of each one's planned facings and its `compliance`, if there is a plan."""
    latest: pa.Table
    totals: dict[str, Any]
    """Over the latest visits, under the names of a visit's columns."""
    products: pa.Table | None
    brands: pa.Table | None
    files: list[tuple[str, int]]
    """What became of the files of all visits."""

    @classmethod
    def of(cls, tables: AuditTables, tally: Tally) -> Self:
        visits = extended(tables.visits, _plan_counts(tables)) if "planograms" in tables else tables.visits
        latest, total = visits.slice(0, tables.latest), tally.total
        summed = [name for name in (*STATUSES, *_PLAN_COLUMNS, "doubtful_links") if name in visits.column_names]
        totals = tally.latest.figures() | {name: pc.sum(latest[name]).as_py() for name in summed}
        if "planograms" in tables:
            totals["compliance"] = _compliance(pa.Table.from_pylist([totals], visits.select(summed).schema))[0].as_py()
        files = [
            ("Counted and assessed", total.assessed),
            *((f"Counted, but {reason}", count) for reason, count in tally.not_assessed.most_common()),
            ("Duplicates of another file, counted once", total.duplicates),
            ("Failed, and in no total", total.failed),
        ]
        products = _shares(tables, "products", ["product", "brand"]) if "products" in tables else None
        brands = _shares(tables, "brands", ["brand", "known"]) if "brands" in tables else None
        return cls(visits, latest, totals, products, brands, files)

    @property
    def headline(self) -> str:
        gaps, stores = self.totals["gaps"], self.latest["store"].drop_null().to_pylist()
        found = f"{counted(gaps, 'gap')} to refill" if gaps else "No gap was found"
        found = "No shelf could be assessed" if gaps is None else found
        if not stores or len(stores) < len(self.latest):
            return found
        if len(stores) == 1:
            return f"{found} at {stores[0]}"
        with_gaps = sum(map(bool, self.latest["gaps"].to_pylist()))
        return f"{found} in {f'{with_gaps:,} of ' * (0 < with_gaps < len(stores))}{len(stores):,} stores"

    @property
    def scope(self) -> str:
        """Which visits the headline is of."""
        first, last = pc.min_max(self.latest["date"]).as_py().values()
        days = [] if first is None else [_day(first) if first == last else f"{_day(first)} to {_day(last)}"]
        several = "Each store's latest visit" if self.latest["store"].null_count == 0 else "The latest visits"
        which = several if len(self.latest) > 1 else "The latest visit" if len(self.visits) > 1 else "One visit"
        return ", ".join([which, *days, counted(self.totals["photos"], "photo")])

    @property
    def figures(self) -> list[Figure]:
        totals, doubtful = self.totals, self.totals["doubtful_links"]
        once = f"Some may count twice: {counted(doubtful, 'photo')} may overlap." if doubtful else "Each counts once."
        figures = [
            Figure("Facings", totals["facings"], f"Visible products, not stock. {once}"),
            Figure("Gaps", totals["gaps"], "Stretches of shelf that look empty. Not known out-of-stocks."),
            Figure("Missing facings", totals["missing_facings"], "How many products the gaps have room for."),
            Figure("Looks empty", totals["empty_share"], "Missing facings over facings plus missing ones."),
        ]
        if any(totals[name] for name in STATUSES):
            figures += [
                Figure("Newly empty", totals["newly_empty"], "Gaps that were stocked at the visit before."),
                Figure("Still empty", totals["still_empty"], "Gaps that were empty when last seen, too."),
                Figure("Refilled", totals["refilled"], "Earlier gaps that are stocked now."),
                Figure("Not seen", totals["not_seen"], "Earlier gaps that no photo shows this time."),
            ]
        if "compliance" in totals:
            unjudged = (totals["plan_unknown"] or 0) + (totals["plan_not_seen"] or 0)
            meaning = f"Of the planned facings that could be judged. {unjudged:,} were unknown or not seen."
            figures.append(Figure("As planned", totals["compliance"], meaning))
        return [*figures, Figure("Photos to take again", totals["to_retake"], "Failed, flagged or not assessed.")]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _day(day: datetime.date) -> str:
    return f"{day.day} {day:%b %Y}"


def _plan_counts(tables: AuditTables) -> pa.Table:
    """A row for each visit, which is null for one without a plan."""
    bays = tables.whole("planograms", ["store", "date", *PLAN_STATUSES])
    visit, visits = bays["visit"].to_numpy(), len(tables.visits)
    unplanned = np.bincount(visit, minlength=visits) == 0
    sums = (np.bincount(visit, bays[status].to_numpy(), visits).astype(np.int64) for status in PLAN_STATUSES)
    counts = pa.table([pa.array(each, mask=unplanned) for each in sums], _PLAN_COLUMNS)
    return counts.append_column("compliance", _compliance(counts))


def _compliance(counts: pa.Table) -> pa.ChunkedArray:
    judged = pc.add(pc.add(counts["plan_ok"], counts["plan_empty"]), counts["plan_wrong_product"])
    return pc.divide(counts["plan_ok"].cast(pa.float64()), pc.if_else(pc.equal(judged, 0), None, judged))


def _shares(tables: AuditTables, name: str, keys: list[str]) -> pa.Table:
    """A row for each product or brand, most facings first.

    `stores_out` counts the visits with a gap put down to it, and `stores_gone` and `stores_new` those at which a
    product has that status. Photos have no common scale, so each visit's shares of width are weighted by its facings.
    """
    status = ["status"] if name == "products" else []
    batches = tables.numbered(name, ["store", "date", *keys, *status, "facings", "width_share", "missing_facings"])
    rows = pa.concat_tables(batch.filter(pc.less(batch["visit"], tables.latest)) for batch in batches)
    texts = [rows[key].cast(pa.string()) for key in keys]
    labels = pc.binary_join_element_wise(*texts, "\n", null_handling="replace")
    _, first, group = np.unique(pc.index_in(labels, labels.unique()), return_index=True, return_inverse=True)
    visit, facings, width, missing = (
        rows[column].fill_null(0).to_numpy() for column in ("visit", "facings", "width_share", "missing_facings")
    )
    total, weights = max(int(facings.sum()), 1), np.bincount(visit, facings)[visit]
    sums = {
        "facings": np.bincount(group, facings).astype(np.int64),
        "share": np.bincount(group, facings) / total,
        "width_share": np.bincount(group, width * weights) / total,
        "missing_facings": np.bincount(group, missing).astype(np.int64),
        "stores_out": np.bincount(group, missing > 0).astype(np.int64),
    }
    for move in ("gone", "new") if status else ():
        sums[f"stores_{move}"] = np.bincount(group, pc.equal(rows["status"], move).fill_null(False)).astype(np.int64)
    return extended(rows.select(keys).take(first), pa.table(sums)).sort_by([("facings", "descending")])
