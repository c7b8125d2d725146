"""An audit's outcome, and the figures that it takes from the tables."""

from typing import Any, get_args

from densedet.analytics.files import DECISIONS
from densedet.analytics.tables import AuditTables
from densedet.errors import DensedetError, is_complete, too_many_failed
from densedet.formats.parse_report import ParseReport
from densedet.options.audits import AuditJob
from densedet.options.base import Outcome
from densedet.pipeline.driver import Driver
from densedet.pipeline.run import Run
from densedet.retail.model import Status
from densedet.retail.planogram.compliance import STATUSES
from densedet.settings import Settings
from densedet.storage.location import Location

_LISTED = 5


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
    """Of the stores as they stand now."""

    named: int
    unknown: int
    """Facings."""
    leading: dict[str, float]
    """The few products with the most facings, and their shares of all."""
    most_missing: dict[str, int]
    """The few with the most missing facings."""
    most_out: dict[str, int]
    """The few that are out in the most stores, and in how many."""
    availability: float | None
    """The share that is in stock, of the stores' products that are in stock or out."""
    compliance: Compliance | None


class Files(Settings):
    expected: int
    ok: int
    duplicate: int
    failed: int
    reused: int
    """The photos that this command did not run the network for."""


class Audited(Outcome):
    format_version: int = 2
    images: Files
    assessed: int
    to_retake: int
    near_copies: int
    facings: int | None
    gaps: int | None
    missing_facings: int | None
    """These three are of the latest sight of each shelf, and count each once however many photos show it."""
    sections: int
    """The stretches of shelves, each of one photo or of several that overlap, in each store's latest visit."""
    doubtful_links: int
    """Their photos that may overlap another, and are counted apart."""
    changes: dict[str, int] | None
    """Their rows in the changes table, by status. None if none was compared with an earlier visit."""
    products: Products | None
    """None without a catalogue or a detector of several classes."""
    corrections: dict[str, int] | None = None
    """The rows of corrections.csv, by what became of them. None without that file."""
    count_threshold: float
    gap_threshold: float
    emptiest_stores: list[str]
    unassessed_stores: list[str]
    """Those whose latest visit must be taken again, and has no rank."""
    unmatched_metadata: list[str]
    unfitted: list[str]
    """The photos whose path does not fit the pattern."""
    failures: dict[str, str]
    skipped: list[str]
    """Files in no format that is read, such as raw ones. They have no row."""
    understood: ParseReport
    complete: bool
    runtime: dict[str, str | None] | None
    seconds: float = 0
    worker_seconds: dict[str, float]
    report: Location

    def failure(self) -> DensedetError | None:
        return None if self.complete else too_many_failed(self.failures, self.images.expected)


def summarise(tables: AuditTables, job: AuditJob, run: Run, driver: Driver, **facts: Any) -> Audited:
    """`facts` are the outcome's fields that do not follow from the tables."""
    statuses = dict.fromkeys(("ok", "duplicate", "failed"), 0) | tables.pairs(
        "SELECT status, count(*) FROM photos GROUP BY ALL"
    )
    files = Files(expected=sum(statuses.values()), **statuses, reused=driver.reused)
    failures = tables.pairs("SELECT image, reason FROM photos WHERE status = 'failed' ORDER BY _n")
    totals, column = tables.row("FROM totals"), tables.column
    changes = {status: totals[status] for status in get_args(Status)}
    return Audited(
        images=files,
        **tables.row("SELECT sum(assessed) AS assessed, sum(to_retake) AS to_retake FROM visits"),
        **tables.row("SELECT count(near_copy_of) AS near_copies FROM photos"),
        **{name: totals[name] for name in ("facings", "gaps", "missing_facings", "sections", "doubtful_links")},
        changes={key: count or 0 for key, count in changes.items()} if set(changes.values()) != {None} else None,
        products=_products(tables) if "products" in tables.names else None,
        corrections=_corrections(tables) if DECISIONS in tables.names else None,
        emptiest_stores=column("SELECT store FROM stores WHERE empty_share > 0 AND rank <= ? ORDER BY _n", _LISTED),
        unassessed_stores=column("SELECT store FROM stores WHERE retake ORDER BY _n"),
        unfitted=column("SELECT image FROM photos WHERE NOT fits_pattern ORDER BY _n"),
        failures=failures,
        complete=is_complete(failures, files.expected, job.max_failed),
        gap_threshold=job.gap_threshold,
        runtime=run.attempt.runtime,
        worker_seconds=driver.seconds,
        report=run.report,
        **facts,
    )


def _corrections(tables: AuditTables) -> dict[str, int]:
    counts = tables.pairs("SELECT status, count(*) FROM decisions GROUP BY ALL")
    return {status: counts.get(status, 0) for status in ("applied", "overruled", "unfit")}


def _products(tables: AuditTables) -> Products:
    def most(value: str, by: str) -> dict[str, Any]:
        named = f"product_totals WHERE product IS NOT NULL AND {by} > 0"
        return tables.pairs(f"SELECT product, {value} FROM {named} ORDER BY {by} DESC, product LIMIT {_LISTED}")

    plan = tables.row("SELECT * REPLACE (rounded(compliance, 10000) AS compliance) FROM totals")
    counts = {status: plan[f"plan_{status}"] or 0 for status in STATUSES}
    facings = "sum(if(product IS NULL, 0, facings)) AS named, sum(if(product IS NULL, facings, 0)) AS unknown"
    return Products(
        **tables.row(f"SELECT {facings} FROM product_totals"),
        leading=most("share", "facings"),
        most_missing=most("missing_facings", "missing_facings"),
        most_out=most("stores_out", "stores_out"),
        **tables.row("SELECT rounded(availability, 10000) AS availability FROM totals"),
        compliance=Compliance(**counts, score=plan["compliance"]) if "compliance" in tables.names else None,
    )
