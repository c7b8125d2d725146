"""From a tree of store photos to counts, rows, gap candidates, totals and a report."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial

from densedet.audit.features import FindLandmarks
from densedet.audit.identify import identify_stages
from densedet.audit.observe import Observe
from densedet.audit.survey import Survey
from densedet.boxes import Floats
from densedet.errors import DensedetError, PhotoError, is_complete, too_many_failed
from densedet.formats.understood import Understood
from densedet.inference.loading import BUNDLED_NAME, open_model
from densedet.jobs.detecting import attempt_of, detect_stage, earlier_models, run_spec
from densedet.jobs.photos import open_source
from densedet.jobs.products import KnownProducts
from densedet.media.images import date_taken
from densedet.options.audits import AuditJob
from densedet.options.base import Outcome
from densedet.pipeline.detect import Detect
from densedet.pipeline.digests import store_digests
from densedet.pipeline.driver import Driver
from densedet.pipeline.outputs import require_inputs_elsewhere, writing_tables
from densedet.pipeline.results import PhotoResult, detections_of
from densedet.pipeline.run import Run
from densedet.pipeline.stage import Row, Stage
from densedet.pipeline.workers import Workers
from densedet.report.audit.overlays import update_overlays
from densedet.report.audit.page import write_report
from densedet.report.audit.workbook import WORKBOOK
from densedet.retail.assortment import COLUMNS, Products
from densedet.retail.digest import Digester
from densedet.retail.tables import COLUMNS as TABLES
from densedet.retail.tables import remove_tables
from densedet.retail.tally import Tally, tally
from densedet.retail.totals import latest_changes
from densedet.retail.visits.places import Located, locate
from densedet.retail.visits.roster import READ, roster
from densedet.settings import Settings
from densedet.storage.documents import write_document
from densedet.storage.location import Location
from densedet.storage.shards import rows_of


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
    """These three are of each store's latest visit, and count each once however many photos show it."""
    sections: int
    """The stretches of shelves, each of one photo or of several that overlap, in those visits."""
    doubtful_links: int
    """Their photos that may overlap another, and are counted apart."""
    changes: dict[str, int] | None
    """Their rows in the changes table, by status. None if none was compared with an earlier visit."""
    products: Products | None
    """None without a catalogue or a detector of several classes."""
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
    """Files in no format that is read, such as videos. They have no row."""
    understood: Understood
    complete: bool
    runtime: dict[str, str | None] | None
    seconds: float
    worker_seconds: dict[str, float]
    report: Location

    def failure(self) -> DensedetError | None:
        return None if self.complete else too_many_failed(self.images.failed, self.images.expected)


def audit_stages(detect: Detect, count_threshold: float, gap_threshold: float) -> list[Stage]:
    return [
        detect,
        observe := Observe(detect=detect, reader=_shelf_reader(detect)),
        Survey(detect=detect, observe=observe, count_threshold=count_threshold, gap_threshold=gap_threshold),
        FindLandmarks(detect=detect, reader=observe.reader),
    ]


def _shelf_reader(detect: Detect) -> Detect:
    if detect.model.has_shelf_head:
        return detect
    model = open_model(BUNDLED_NAME)
    runtime = model.runtime(detect.runtime.device)
    return Detect(model=model, weights=model.fingerprint(), runtime=runtime, merger=model.default_merger)


def audit(job: AuditJob) -> Audited:
    require_inputs_elsewhere(job, job.out, _files_of([*TABLES, *COLUMNS]))
    started, model, source = time.monotonic(), open_model(job.model), open_source(job.images, job)
    located = locate(job, source.metadata())
    threshold = model.count_threshold(job.merger) if job.count_threshold is None else job.count_threshold
    spec = run_spec("audit", job, model)
    known = KnownProducts.read(job, model.classes, located.places.values())
    (understood := source.understood | located.understood | known.understood).warn()
    tables = _files_of([*TABLES, *(assortment.columns if (assortment := known.assortment()) else ())])

    with Run.locked(job.out, spec, earlier_models(job)) as earlier, writing_tables(job.out, tables):
        with Workers(job) as workers:
            detect = detect_stage(job, model, spec, workers)
            stages = audit_stages(detect, threshold, job.gap_threshold)
            stages += identify_stages(detect, threshold, known.references)
            run = earlier.begin(attempt_of(job, source, stages))
            driver = Driver(run, source, stages, workers)
            tallied, products = driver.update(lambda: _tally(run, workers, stages, located, known))
        tallied.understood.warn()
        write_report(run, tallied, threshold, located.unmatched, source.skipped, known.catalog)
        update_overlays(run, [entry.id for entry in source.entries], stages, threshold, draw=job.overlays)

        total, figures = tallied.total, tallied.latest.figures()
        counts = {"ok": total.counted, "duplicate": total.duplicates, "failed": total.failed}
        outcome = Audited(
            images=Files(expected=total.photos, **counts, reused=driver.reused),
            assessed=total.assessed,
            to_retake=total.to_retake,
            **{name: figures[name] for name in ("facings", "gaps", "missing_facings", "sections", "doubtful_links")},
            changes=latest_changes(tallied.visits),
            products=products,
            near_copies=tallied.near_copies,
            count_threshold=threshold,
            gap_threshold=job.gap_threshold,
            emptiest_stores=[store["store"] for store in tallied.stores[:5] if store["empty_share"]],
            unassessed_stores=[store["store"] for store in tallied.stores if store["retake"]],
            unmatched_metadata=located.unmatched,
            unfitted=tallied.unfitted,
            failures=tallied.failures,
            skipped=list(source.skipped),
            understood=understood | tallied.understood,
            complete=is_complete(tallied.failures, total.photos, job.max_failed),
            runtime=run.attempt.runtime,
            seconds=time.monotonic() - started,
            worker_seconds=driver.seconds,
            report=run.report,
        )
        write_document(run.summary, outcome)
    return outcome


def _files_of(tables: list[str]) -> list[str]:
    return [WORKBOOK, *(f"{name}.{suffix}" for name in tables for suffix in ("csv", "parquet"))]


def _tally(
    run: Run, workers: Workers, stages: list[Stage], located: Located, known: KnownProducts
) -> tuple[Tally, Products | None]:
    listed = roster(_observed(run, stages[1]), located, partial(_scores, run, stages[0]))
    reported = {name: stage.columns[name] for stage in stages for name in stage.reported}
    assortment = known.assortment()
    digester = Digester(run.spec.model.classes, reported, assortment)
    with closing(store_digests(run, workers, stages, listed.stores, digester)) as digests:
        tallied = tally(listed, digests, digester, run.folder)
    remove_tables(run.folder, COLUMNS.keys() - (assortment.columns if assortment else ()))
    return tallied, assortment.summary() if assortment else None


def _observed(run: Run, observe: Stage) -> Iterator[Row]:
    """The roster's rows. A damaged photo has no stored results, but belongs to the visit that its EXIF gives."""
    for chunk in run.chunks([observe]):
        for position, row in enumerate(chunk.read().table.select(READ).to_pylist(), chunk.first):
            if row["error"] and row["content"]:
                with suppress(PhotoError):
                    row["taken"] = date_taken(run.read_photo(PhotoResult(position, row)))
            yield row


def _scores(run: Run, detect: Stage, content: str) -> Floats:
    [row] = rows_of(run.stored(detect.name, detect.columns).select([content]).read())
    return detections_of(row).scores
