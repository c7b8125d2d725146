"""Run a model over a set, score it, and write the report."""

import time
from functools import partial

from densedet.inference.loading import open_model
from densedet.jobs.detecting import detect, run_spec
from densedet.jobs.scoring import Scored, conclude, protocol_of
from densedet.options.runs import EvalJob
from densedet.runs.folder import Run
from densedet.runs.reducer import scored_classes
from densedet.runs.spec import Attempt
from densedet.runs.worker import WorkOrder
from densedet.storage.sets import PhotoSet


def evaluate(job: EvalJob) -> Scored:
    started = time.monotonic()
    photos, model = PhotoSet.open(job.set, labelled=job.verify), open_model(job.model)
    spec = run_spec(job, photos, model)
    protocol = protocol_of(job, partial(model.count_threshold, job.merger))
    order = WorkOrder(
        job.set.absolute(), model, job.merger or model.default_merger, job.precision, scored_classes(spec, protocol)
    )
    with Run.drive(job.out, spec, Attempt.now(job.set, job.model)) as run:
        detect(job, run, photos, order, class_agnostic=job.class_agnostic)
        results = partial(run.results, class_agnostic=job.class_agnostic)
        return conclude(job, spec, results, protocol, run, started=started, max_failed=job.max_failed)
