"""The end that `eval` and `score` share: from results to metrics, a summary and a report."""

import time
from collections.abc import Callable, Iterable

from densedet.boxes import Targets
from densedet.errors import DensedetError, too_many_failed
from densedet.evaluation.bootstrap import interval
from densedet.evaluation.scorer import Protocol, Scores
from densedet.formats.pairing import Paired
from densedet.formats.understood import Understood
from densedet.options.base import Outcome
from densedet.options.files import Scoring
from densedet.progress import say
from densedet.runs.finished import Finished
from densedet.runs.folder import Run
from densedet.runs.reducer import reduce, scored_classes
from densedet.runs.results import PhotoResult
from densedet.runs.spec import RunSpec
from densedet.runs.summary import Coverage, Published, Summary
from densedet.stopwatch import total_seconds
from densedet.storage.documents import write_document


def protocol_of(job: Scoring, default_threshold: Callable[[], float]) -> Protocol:
    threshold = default_threshold() if job.count_threshold is None else job.count_threshold
    return Protocol(max_detections=job.max_detections, count_threshold=threshold, class_agnostic=job.class_agnostic)


class Scored(Outcome, Summary):
    def failure(self) -> DensedetError | None:
        return None if self.complete else too_many_failed(self.images.failed, self.images.expected)


def conclude(
    job: Scoring,
    spec: RunSpec,
    results: Callable[[], Iterable[PhotoResult]],
    protocol: Protocol,
    run: Run | None,
    *,
    started: float,
    max_failed: float = 0,
    understood: Understood | None = None,
    paired: Paired | None = None,
) -> Scored:
    """Without a `run`, nothing is written."""
    reduction = reduce(spec, results(), protocol)
    if job.verify:
        _verify(spec, results(), protocol, reduction.scores, paired)
    stages = total_seconds(footer.seconds for footer in run.finished().values()) if run else {}

    photos, failed, metrics = spec.set.photos, len(reduction.failed), reduction.scores.metrics
    outcome = Scored(
        metrics=metrics,
        intervals={name: interval(getattr(metrics, name), spread) for name, spread in reduction.deviations.items()},
        undefined=metrics.undefined(),
        protocol=protocol,
        own_threshold=spec.merger is not None and job.count_threshold is None,
        images=Coverage(expected=photos, scored=photos - failed, failed=failed),
        complete=failed / photos <= max_failed,
        failures=reduction.failed,
        without_predictions=photos - failed - reduction.lines["covered"].sum(),
        objects=reduction.lines["counted"].sum(),
        outcomes=reduction.outcomes._asdict() if reduction.outcomes else None,
        paper=Published.beside(reduction.ids, protocol) if spec.set.labelled else None,
        merger=spec.merger.name if spec.merger else None,
        generated=spec.set.generated,
        verified=job.verify,
        understood=understood or Understood(),
        seconds=time.monotonic() - started,
        worker_seconds=stages,
        report=run.report if run else None,
    )
    if run:
        from densedet.report.page import render_report

        write_document(run.summary, outcome)
        run.report.publish(render_report(Finished(run, outcome, reduction)))
    return outcome


def _verify(
    spec: RunSpec, results: Iterable[PhotoResult], protocol: Protocol, scores: Scores, paired: Paired | None
) -> None:
    from densedet.evaluation.oracle import TOLERANCE, difference_from_pycocotools, verify_files

    say("Scoring again with pycocotools, which is slow.")
    if paired and paired.originals:
        verify_files(scores, *paired.originals, protocol)
        return
    classes = scored_classes(spec, protocol)
    assert classes is not None
    pairs = [classes.apply(result.detections, result.photo.targets or Targets.of(())) for result in results]
    if (gap := difference_from_pycocotools(scores, pairs, protocol.max_detections)) > TOLERANCE:
        raise DensedetError(f"The scores differ from pycocotools' by up to {gap:.3g}. Do not rely on this run.")
