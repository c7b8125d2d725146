"""From a tree of store photos and videos to counts, rows, gaps, changes, shares, totals and a report."""

import time
from collections.abc import Callable
from contextlib import ExitStack

from densedet.analytics.files import OPTIONAL_TABLES, TABLES, files_of
from densedet.analytics.summary import Audited, summarise
from densedet.analytics.tables import AuditTables
from densedet.auditing.availability import CheckAvailability
from densedet.auditing.compare import Compare
from densedet.auditing.features import ExtractFeatures
from densedet.auditing.fuse import Fuse
from densedet.auditing.identify import embed_stage, identify_stage
from densedet.auditing.ignore import Ignore
from densedet.auditing.link import LinkPhotos
from densedet.auditing.missing import NameGaps
from densedet.auditing.observe import Observe, shelf_reader
from densedet.auditing.plan import CheckPlan
from densedet.auditing.register import Register, RegisterRevisit
from densedet.auditing.stock import CountStock
from densedet.auditing.survey import SurveyShelves
from densedet.auditing.videos import FilmedSource
from densedet.auditing.visits import chains_of, list_visits
from densedet.inference.loading import open_model
from densedet.jobs.audit_record import record_job, require_same_runtime
from densedet.jobs.correcting import Corrections
from densedet.jobs.detecting import attempt_of, detect_stage, earlier_models, run_spec
from densedet.jobs.photos import open_source
from densedet.jobs.products import KnownProducts
from densedet.options.audits import AuditJob
from densedet.pipeline.detect import Detect
from densedet.pipeline.driver import Driver
from densedet.pipeline.outputs import require_inputs_elsewhere, writing_tables
from densedet.pipeline.run import Run
from densedet.pipeline.sources import FolderSource
from densedet.pipeline.stage import Stage, VisitStage, in_order
from densedet.pipeline.workers import Workers
from densedet.recognition.gallery import Gallery
from densedet.report.audit.overlays import update_overlays
from densedet.report.audit.page import write_report
from densedet.report.audit.workbook import WORKBOOK
from densedet.retail.visits.places import locate
from densedet.storage.documents import write_document


def audit_stages(
    detect: Detect, threshold: float, gap_threshold: float, known: KnownProducts, gallery: Gallery | None
) -> list[Stage | None]:
    """In any order, since each names its inputs. With an empty `gallery`, facings are embedded for a review."""
    return [
        # Of frames
        detect,
        observe := Observe(detect=detect, reader=shelf_reader(detect)),
        survey := SurveyShelves(detect=detect, observe=observe, count_threshold=threshold, gap_threshold=gap_threshold),
        features := ExtractFeatures(detect=detect, observe=observe),
        embed := embed_stage(detect, threshold) if gallery else None,
        identify := identify_stage(embed, threshold, gallery) if embed and gallery and gallery.names else None,
        # Of pairs
        registration := Register(features=features),
        revisit := RegisterRevisit(features=features, observe=observe),
        # Of visits
        link := LinkPhotos(features=features, registration=registration, revisit=revisit),
        ignore := Ignore(link=link, features=features, revisit=revisit),
        fuse := Fuse(
            detect=detect, survey=survey, identify=identify, link=link, registration=registration, ignore=ignore
        ),
        compare := Compare(fuse=fuse, link=link, features=features, revisit=revisit),
        stock := CountStock(fuse=fuse, compare=compare) if known.named else None,
        plan := CheckPlan.against(known.planogram, compare) if known.planogram else None,
        missing := NameGaps(fuse=fuse, compare=compare, plan=plan) if known.named else None,
        CheckAvailability(
            fuse=fuse, compare=compare, stock=stock, missing=missing, plan=plan, must_stock=known.must_stock
        )
        if stock and missing
        else None,
    ]


def audit(job: AuditJob, for_review: Callable[[Audited], None] | None = None) -> Audited:
    """`for_review` gets the figures as soon as they are known."""
    require_inputs_elsewhere(job, job.out, [WORKBOOK, *files_of(TABLES + OPTIONAL_TABLES)])
    started, model, source = time.monotonic(), open_model(job.model), open_source(job.images, job)
    threshold = model.count_threshold(job.merger) if job.count_threshold is None else job.count_threshold
    located, spec = locate(job, source.metadata()), run_spec("audit", job, model)
    corrections = Corrections(job)
    known = KnownProducts.read(job, model.classes, located.places.values(), corrections.rows)
    (understood := source.understood | located.understood | known.understood).warn()

    def analyse() -> AuditTables:
        roster = list_visits(run, source, stages, located)
        driver.update_visits(chains := list(chains_of(roster, driver.arrivals(), corrections.in_force)))
        return AuditTables(names, run, stages, roster, chains, known.catalog, corrections.placed)

    locked = Run.locked(job.out, spec, earlier_models(job), is_brief=bool(for_review))
    with locked as earlier, Workers(job) as workers, ExitStack() as stack:
        detect = detect_stage(job, model, spec, workers)
        if for_review:
            require_same_runtime(earlier, detect)
        source = FilmedSource(source, job.out) if isinstance(source, FolderSource) else source
        gallery = corrections.place(earlier, source, known)
        stages = in_order(audit_stages(detect, threshold, job.gap_threshold, known, gallery))
        reported = [name for stage in stages if isinstance(stage, VisitStage) for name in stage.reported]
        names = [*TABLES, *known.tables, *corrections.tables, *reported]
        stack.enter_context(writing_tables(job.out, [WORKBOOK, *files_of(names)]))
        run = earlier.begin(attempt_of(job, source, stages))
        if not for_review:
            record_job(job)
        driver = Driver(run, source, stages, workers)
        tables = stack.enter_context(driver.update(analyse))
        workers.close()

        tables.understood.warn()
        told = {"unmatched_metadata": located.unmatched, "skipped": source.skipped, "count_threshold": threshold}
        outcome = summarise(tables, job, run, driver, understood=understood | tables.understood, **told)
        if for_review:
            for_review(outcome)
        tables.write(run.folder)
        write_report(run, tables, outcome, known.catalog)
        update_overlays(run, named=known.named, draw=job.overlays)
        write_document(run.summary, outcome := outcome.model_copy(update={"seconds": time.monotonic() - started}))
    return outcome
