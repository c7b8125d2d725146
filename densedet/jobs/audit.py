"""From a tree of store photos to counts, rows, gap candidates, totals and a report."""

import time

from densedet.audits.tally import tally
from densedet.errors import DensedetError, PhotoError, too_many_failed
from densedet.formats.metadata import read_metadata
from densedet.inference.loading import open_model
from densedet.jobs.detecting import detect, run_spec
from densedet.options.base import Outcome
from densedet.options.runs import AuditJob
from densedet.progress import say, track
from densedet.report.audit import draw_survey, render_audit
from densedet.retail.visits import Place, from_pattern, places, understood_columns
from densedet.runs.folder import Run
from densedet.runs.results import PhotoResult
from densedet.runs.spec import Attempt
from densedet.runs.worker import WorkOrder
from densedet.settings import Settings
from densedet.stopwatch import total_seconds
from densedet.storage.documents import write_document
from densedet.storage.images import decode, encode_jpeg
from densedet.storage.listing import Listing
from densedet.storage.location import Location
from densedet.storage.sets import MANIFEST, PhotoSet
from densedet.storage.shards import Sample
from densedet.threads import in_threads


class Files(Settings):
    expected: int
    ok: int
    duplicate: int
    failed: int


class Audited(Outcome):
    format_version: int = 1
    images: Files
    assessed: int
    to_retake: int
    near_copies: int
    facings: int | None
    gaps: int | None
    missing_facings: int | None
    count_threshold: float
    emptiest_stores: list[str]
    unmatched_metadata: list[str]
    failures: dict[str, str]
    complete: bool
    seconds: float
    worker_seconds: dict[str, float]
    report: Location

    def failure(self) -> DensedetError | None:
        return None if self.complete else too_many_failed(self.images.failed, self.images.expected)


def audit(job: AuditJob) -> Audited:
    started, model = time.monotonic(), open_model(job.model)
    source = PhotoSet.open(job.images) if (job.images / MANIFEST).is_file() else Listing.of(job.images, without=job.out)
    where, unmatched = _places(job, source)
    threshold = model.count_threshold(job.merger) if job.count_threshold is None else job.count_threshold
    spec = run_spec(job, source, model, threshold)

    with Run.drive(job.out, spec, Attempt.now(job.images, job.model)) as run:
        photos = source.write(job.out / "listing") if isinstance(source, Listing) else source
        visible = (job.images.absolute(),)
        detect(
            job,
            run,
            photos,
            WorkOrder(
                photos.folder.absolute(),
                model,
                job.merger or model.default_merger,
                job.precision,
                None,
                threshold,
                visible,
            ),
        )
        found = tally(track(run.results(), "Adding up", len(photos)), where, model.classes, threshold, job.out)
        run.report.publish(render_audit(found, photos, run.attempt(), threshold, unmatched))
        if job.overlays:
            _write_overlays(run, photos, threshold)

        total, figures = found.total, found.total.figures()
        outcome = Audited(
            images=Files(expected=total.photos, ok=total.counted, duplicate=total.duplicates, failed=total.failed),
            **{name: figures[name] for name in ("assessed", "to_retake", "facings", "gaps", "missing_facings")},
            near_copies=found.near_copies,
            count_threshold=threshold,
            emptiest_stores=[store["store"] for store in found.stores[:5] if store["missing_facings"]],
            unmatched_metadata=unmatched,
            failures=found.failures,
            complete=total.failed / total.photos <= job.max_failed,
            seconds=time.monotonic() - started,
            worker_seconds=total_seconds(footer.seconds for footer in run.finished().values()),
            report=run.report,
        )
        write_document(run.summary, outcome)
    return outcome


def _places(job: AuditJob, source: PhotoSet | Listing) -> tuple[dict[str, Place], list[str]]:
    """The CSV overrides the pattern, which overrides what a set holds. Also gives the CSV's rows that fit no photo."""
    stored = source.metadata() if isinstance(source, PhotoSet) else {photo: {} for photo in source.ids}
    ids = list(stored)
    matched, listed = from_pattern(job.pattern, ids) if job.pattern else {}, read_metadata(job.metadata, ids)
    facts = {
        photo: each for photo in ids if (each := stored[photo] | matched.get(photo, {}) | listed.facts.get(photo, {}))
    }
    understood_columns(listed).warn()
    return places(facts, job.date_order), listed.unmatched


def _write_overlays(run: Run, photos: PhotoSet, threshold: float) -> None:
    """Each keeps its photo's whole name and gains `.jpg`, so that a.png and a.jpg do not collide."""

    def write(pair: tuple[Sample, PhotoResult]) -> None:
        sample, result = pair
        file = run.folder / f"overlays/{result.photo.id}.jpg"
        try:
            if result.survey and not file.is_file():
                file.publish(encode_jpeg(draw_survey(decode(sample.readable()), result, threshold), 85))
        except PhotoError as error:
            say(f"No overlay for {result.photo.id}: {error}.")

    for _ in track(in_threads(write, zip(photos, run.results(), strict=True)), "Drawing overlays", len(photos)):
        pass
