"""Run a model over photos, score it against their labels, and write the report."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from densedet.boxes import Targets
from densedet.errors import InputError
from densedet.evaluation.history import is_judged_night
from densedet.formats.labels.classes import ClassMap, implied_class_map
from densedet.formats.parse_report import ParseReport
from densedet.inference.base import DetectionModel
from densedet.inference.loading import open_model
from densedet.jobs.detecting import attempt_of, detect_stage, earlier_models, run_spec
from densedet.jobs.photos import labelled_source
from densedet.jobs.scoring import Scored, protocol_of, publish, summarise, verify, with_tables
from densedet.options.runs import EvalJob
from densedet.pipeline import previews
from densedet.pipeline.driver import Driver
from densedet.pipeline.outputs import require_inputs_elsewhere, writing_tables
from densedet.pipeline.reducing import Finished, reduce_run
from densedet.pipeline.run import Run
from densedet.pipeline.workers import Workers
from densedet.report.scores.tables import ALL_FILES


def evaluate(job: EvalJob) -> Scored:
    with evaluation(job, open_model(job.model)) as (scored, finished):
        publish(finished)
    return scored


@contextmanager
def evaluation(job: EvalJob, model: DetectionModel, *, is_night: bool = False) -> Iterator[tuple[Scored, Finished]]:
    """Bring the run up to date. The caller writes its report and summary, while the run is still locked."""
    require_inputs_elsewhere(job, job.out, ALL_FILES)
    if is_judged_night(job.out):
        raise InputError(f"{job.out} is a night of a benchmark, whose verdict stands. Choose another --out.")
    started = time.monotonic()
    source, paired = labelled_source(job.set, job, job.out), ParseReport()
    if (is_night or job.verify) and not source.labelled:
        raise InputError(f"{job.set} has no labels. Give --labels, here or to `pack`.")
    if not (job.class_map or job.class_agnostic):
        job = job.model_copy(
            update={"class_map": implied_class_map(model.classes, source.classes, source.used_classes)}
        )
    spec, protocol = run_spec("eval", job, model), protocol_of(job, lambda: model.count_threshold(job.merger))
    if source.labelled:
        classes = ClassMap.between(model.classes, source.classes, agnostic=job.class_agnostic, class_map=job.class_map)
        paired = classes.understood
    (source.understood | paired).warn()

    with (
        Run.locked(job.out, spec, earlier_models(job)) as earlier,
        writing_tables(job.out, ALL_FILES),
        Workers(job) as workers,
    ):
        # Nights share their previews, so only the first one's report has any to make.
        is_pictured = source.labelled and source.photos <= previews.MOST_PHOTOS and not is_night
        stages = [detect_stage(job, model, spec, workers).model_copy(update={"leaves_previews": is_pictured})]
        run = earlier.begin(attempt_of(job, source, stages))
        driver = Driver(run, source, stages, workers)
        reduction = driver.update(lambda: reduce_run(run, protocol, workers.map))
        workers.close()
        if job.verify:
            pairs = [classes.apply(each.detections, each.photo.targets or Targets.of(())) for each in run.results()]
            verify(reduction.scores, pairs, protocol)
        scored = summarise(
            reduction,
            protocol,
            max_failed=job.max_failed,
            reused=driver.reused,
            own_threshold=job.count_threshold is None,
            skipped=source.skipped,
            understood=source.understood | paired,
            merger=spec.merger and spec.merger.name,
            runtime=run.attempt.runtime,
            generated=source.generated,
            verified=job.verify,
            seconds=time.monotonic() - started,
            worker_seconds=driver.seconds,
            report=run.report,
        )
        scored = with_tables(scored, run.folder, reduction)
        yield scored, Finished(run, scored, reduction)
