"""Run a model over a set, score it, and write the report."""

import time
from collections import Counter
from datetime import UTC, datetime

from pydantic import PositiveInt

from densedet import __version__
from densedet.boxes import Targets
from densedet.data.documents import write_document
from densedet.data.location import Location
from densedet.data.sets import PhotoSet
from densedet.distributed.execute import execute
from densedet.distributed.resources import Resources
from densedet.errors import DensedetError, IncompleteError, some_of
from densedet.jobs.job import Job, ModelFile, Outcome
from densedet.merge import Em, Merger
from densedet.metrics.scorer import Protocol, Scores
from densedet.models.devices import Precision
from densedet.models.file import Model
from densedet.progress import bar, say
from densedet.report.page import write_report
from densedet.runs.folder import Run
from densedet.runs.reducer import reduce, scored_classes
from densedet.runs.schedule import Schedule
from densedet.runs.spec import Attempt, ModelIdentity, RunSpec, SetIdentity
from densedet.runs.summary import Coverage, Summary
from densedet.runs.tasks import Done
from densedet.runs.worker import WorkOrder
from densedet.settings import Share


class EvalJob(Job, Resources):
    set: Location
    out: Location
    model: ModelFile = None
    merger: Merger = Em()
    precision: Precision = "auto"
    max_detections: PositiveInt | None = None
    count_threshold: Share | None = None
    """By default the model's own for this merger."""
    class_agnostic: bool = False
    max_failed: Share = 0.01
    verify: bool = False


class Evaluated(Outcome, Summary):
    def failure(self) -> DensedetError | None:
        if self.complete:
            return None
        return IncompleteError(
            f"{self.images.failed:,} of {self.images.expected:,} photos failed, more than --max-failed allows. "
            "Replace them and pack again, or raise --max-failed."
        )


def evaluate(job: EvalJob) -> Evaluated:
    started = time.monotonic()
    photos, model = PhotoSet.open(job.set, labelled=job.verify), Model.load(job.model)
    spec, protocol = _spec(job, photos, model), _protocol(job, model)
    order = WorkOrder(job.set.absolute(), model, job.merger, job.precision, scored_classes(spec, protocol))
    attempt = Attempt(
        densedet=__version__,
        started=datetime.now(UTC),
        set=job.set.absolute(),
        model=job.model and job.model.absolute(),
    )

    with Run.drive(job.out, spec, attempt) as run:
        _detect(job, run, photos, order)
        reduction = reduce(run, protocol)
        if job.verify:
            _verify(run, protocol, reduction.scores)
        stages: Counter[str] = Counter()
        for footer in run.finished().values():
            stages.update(footer.seconds)
        failed, metrics = len(reduction.failed), reduction.scores.metrics
        outcome = Evaluated(
            metrics=metrics,
            undefined=metrics.undefined(),
            protocol=protocol,
            images=Coverage(expected=len(photos), scored=len(photos) - failed, failed=failed),
            complete=failed / len(photos) <= job.max_failed,
            failures=reduction.failed,
            objects=reduction.objects,
            merger=job.merger.name,
            generated=spec.set.generated,
            verified=job.verify,
            seconds=time.monotonic() - started,
            worker_seconds=stages,
            report=run.report,
        )
        write_document(run.summary, outcome)
        write_report(run, outcome, reduction, photos)
    return outcome


def _spec(job: EvalJob, photos: PhotoSet, model: Model) -> RunSpec:
    manifest = photos.manifest
    return RunSpec(
        set=SetIdentity(
            sha256=manifest.fingerprint(),
            photos=manifest.photos,
            shards=len(manifest.shards),
            classes=manifest.classes,
            labelled=manifest.labelled,
            generated=manifest.generated,
        ),
        model=ModelIdentity(sha256=model.fingerprint(), classes=model.card.classes),
        merger=job.merger,
        precision=job.precision,
    )


def _protocol(job: EvalJob, model: Model) -> Protocol:
    threshold = model.count_threshold(job.merger.name) if job.count_threshold is None else job.count_threshold
    return Protocol(max_detections=job.max_detections, count_threshold=threshold, class_agnostic=job.class_agnostic)


def _detect(job: EvalJob, run: Run, photos: PhotoSet, order: WorkOrder) -> None:
    """Run the shards that have no result yet."""
    finished = run.finished(check_contents=True)
    done = sum(footer.photos for footer in finished.values())
    if done:
        say(f"Resuming: {done:,} of {len(photos):,} photos are done.")
    with bar("Detecting", len(photos), done) as progress, run.publisher(class_agnostic=job.class_agnostic) as publisher:

        def publish(shard: int, result: Done) -> None:
            publisher(shard, result)
            progress.advance(len(result.table))

        missing = {index: shard for index, shard in enumerate(photos.manifest.shards) if index not in finished}
        schedule = Schedule(missing, publish)
        execute(order, schedule, job)
    if causes := list(schedule.abandoned.values()):
        raise IncompleteError(
            f"{len(causes):,} of {run.spec.set.shards:,} shards are unfinished; the others are kept. {some_of(causes)}"
        )


def _verify(run: Run, protocol: Protocol, scores: Scores) -> None:
    from densedet.metrics.oracle import TOLERANCE, difference_from_pycocotools

    say("Scoring again with pycocotools, which is slow.")
    classes = scored_classes(run.spec, protocol)
    assert classes is not None
    pairs = (classes.apply(result.detections, result.photo.targets or Targets.of(())) for result in run.results())
    if (gap := difference_from_pycocotools(scores, pairs, protocol.max_detections)) > TOLERANCE:
        raise DensedetError(f"The scores differ from pycocotools' by up to {gap:.3g}. Do not rely on this run.")
