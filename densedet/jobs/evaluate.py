"""Run a model over a set, score it, and write the report."""

import time
from functools import partial

from densedet.data.location import Location
from densedet.data.sets import PhotoSet
from densedet.distributed.execute import execute
from densedet.distributed.resources import Resources
from densedet.errors import IncompleteError, some_of
from densedet.jobs.scoring import Scored, ScoringJob, conclude
from densedet.merge import Em, Merger
from densedet.models.base import DetectionModel
from densedet.models.devices import Precision
from densedet.models.loading import BUNDLED_NAME, open_model
from densedet.progress import bar, say
from densedet.runs.folder import Run
from densedet.runs.reducer import scored_classes
from densedet.runs.schedule import Schedule
from densedet.runs.spec import Attempt, ModelIdentity, RunSpec, SetIdentity
from densedet.runs.tasks import Done
from densedet.runs.worker import WorkOrder
from densedet.settings import Share


class EvalJob(ScoringJob, Resources):
    set: Location
    out: Location
    model: str = BUNDLED_NAME
    merger: Merger = Em()
    precision: Precision = "auto"
    max_failed: Share = 0.01


def evaluate(job: EvalJob) -> Scored:
    started = time.monotonic()
    photos, model = PhotoSet.open(job.set, labelled=job.verify), open_model(job.model)
    spec, protocol = _spec(job, photos, model), job.protocol(partial(model.count_threshold, job.merger.name))
    order = WorkOrder(job.set.absolute(), model, job.merger, job.precision, scored_classes(spec, protocol))
    with Run.drive(job.out, spec, Attempt.now(job.set, job.model)) as run:
        _detect(job, run, photos, order)
        results = partial(run.results, class_agnostic=job.class_agnostic)
        return conclude(job, spec, results, protocol, run, started=started, max_failed=job.max_failed)


def _spec(job: EvalJob, photos: PhotoSet, model: DetectionModel) -> RunSpec:
    manifest = photos.manifest
    return RunSpec(
        set=SetIdentity(
            sha256=manifest.fingerprint(),
            pixels_sha256=manifest.pixels_sha256,
            photos=manifest.photos,
            shards=len(manifest.shards),
            classes=manifest.classes,
            labelled=manifest.labelled,
            generated=manifest.generated,
        ),
        model=ModelIdentity(sha256=model.fingerprint(), classes=model.classes),
        merger=job.merger,
        precision=job.precision,
    )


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
