"""What the report and the workbook open on: the sums over the stores as they stand now."""

import datetime
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, get_args

import pyarrow as pa
import pyarrow.compute as pc

from densedet.analytics.tables import AuditTables
from densedet.retail.model import Status


class Figure(NamedTuple):
    label: str
    value: int | float | None
    """A float is a share."""
    meaning: str


@dataclass(frozen=True)
class Overview:
    visits: pa.Table
    """As `shown_visits`."""
    latest: pa.Table
    totals: dict[str, Any]
    """Over the latest sight of each shelf, under the names of a visit's columns."""
    products: pa.Table | None
    brands: pa.Table | None
    files: list[tuple[str, int]]
    """What became of the files of all visits."""

    @classmethod
    def of(cls, tables: AuditTables) -> Self:
        visits, totals = tables.table("FROM shown_visits ORDER BY visit"), tables.row("FROM totals")
        products, brands = (
            tables.table(f"FROM {name}_totals") if f"{name}s" in tables.names else None for name in ("product", "brand")
        )
        sums = tables.row("SELECT sum(COLUMNS(['assessed', 'duplicates', 'failed'])) FROM visits")
        unassessed = (
            "SELECT reason, count(*) FROM photos WHERE status = 'ok' AND gaps IS NULL GROUP BY 1 ORDER BY 2 DESC, 1"
        )
        files = [
            ("Counted and assessed", sums["assessed"]),
            *((f"Counted, but {reason}", count) for reason, count in tables.pairs(unassessed).items()),
            ("Duplicates of another file, counted once", sums["duplicates"]),
            ("Failed, and in no total", sums["failed"]),
        ]
        return cls(visits, visits.filter(visits["latest"]), totals, products, brands, files)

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
        scope = ", ".join([which, *days, counted(sum(self.latest["photos"].to_pylist()), "photo")])
        if any(self.latest["earlier_facings"].to_pylist()):
            scope += f". Shelves that were missed count as last seen, since {_day(self.totals['oldest_date'])}"
        return scope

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
        if any(totals[name] for name in get_args(Status)):
            figures += [
                Figure("Newly empty", totals["newly_empty"], "Gaps that were stocked when last seen."),
                Figure("Still empty", totals["still_empty"], "Gaps that were empty when last seen, too."),
                Figure("Refilled", totals["refilled"], "Earlier gaps that are stocked now."),
                Figure("Not seen", totals["not_seen"], "Earlier gaps that no photo shows this time."),
            ]
        if totals["availability"] is not None:
            meaning = f"Of the stores' products that could be judged. {totals['products_out']:,} are out."
            figures.append(Figure("In stock", totals["availability"], meaning))
        if totals["plan_ok"] is not None:
            unjudged = totals["plan_unknown"] + totals["plan_not_seen"]
            meaning = f"Of the planned facings that could be judged. {unjudged:,} were unknown or not seen."
            figures.append(Figure("As planned", totals["compliance"], meaning))
        return [*figures, Figure("Photos to take again", totals["to_retake"], "Failed, flagged or not assessed.")]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _day(day: datetime.date) -> str:
    return f"{day.day} {day:%b %Y}"
