"""Run a model over a set, score it, and write the report."""

import time
from functools import partial

from densedet.inference.loading import open_model
from densedet.jobs.detecting import Detecting, detect
from densedet.jobs.scoring import Scored, ScoringJob, conclude
from densedet.runs.folder import Run
from densedet.runs.reducer import scored_classes
from densedet.runs.spec import Attempt
from densedet.runs.worker import WorkOrder
from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet


class EvalJob(ScoringJob, Detecting):
    set: Location
    out: Location


def evaluate(job: EvalJob) -> Scored:
    started = time.monotonic()
    photos, model = PhotoSet.open(job.set, labelled=job.verify), open_model(job.model)
    spec = job.spec(photos, model)
    protocol = job.protocol(partial(model.count_threshold, job.merger.name))
    order = WorkOrder(job.set.absolute(), model, job.merger, job.precision, scored_classes(spec, protocol))
    with Run.drive(job.out, spec, Attempt.now(job.set, job.model)) as run:
        detect(job, run, photos, order, class_agnostic=job.class_agnostic)
        results = partial(run.results, class_agnostic=job.class_agnostic)
        return conclude(job, spec, results, protocol, run, started=started, max_failed=job.max_failed)
