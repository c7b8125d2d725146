"""The end that `eval` and `score` share: from a reduction to a summary and a report."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from densedet.boxes import Detections, Targets
from densedet.errors import DensedetError, is_complete, too_many_failed
from densedet.evaluation.bootstrap import interval
from densedet.evaluation.label_issues import doubted, label_issues
from densedet.evaluation.reducer import Reduction
from densedet.evaluation.scorer import Protocol, Scores
from densedet.evaluation.summary import LISTED_CONFUSIONS, Coverage, Published, Summary
from densedet.options.base import Outcome
from densedet.options.files import Scoring
from densedet.progress import say
from densedet.storage.documents import write_document
from densedet.storage.location import Location

if TYPE_CHECKING:
    from densedet.pipeline.reducing import Finished


class Scored(Outcome, Summary):
    def failure(self) -> DensedetError | None:
        return None if self.complete else too_many_failed(self.failures, self.images.expected)


def protocol_of(job: Scoring, default_threshold: Callable[[], float]) -> Protocol:
    threshold = default_threshold() if job.count_threshold is None else job.count_threshold
    return Protocol.model_validate(job.model_dump(include=set(Protocol.model_fields)) | {"count_threshold": threshold})


def summarise(
    reduction: Reduction, protocol: Protocol, *, max_failed: float = 0, reused: int | None = None, **facts: Any
) -> Scored:
    """`facts` are the summary's fields that do not follow from the reduction."""
    photos, failed, metrics = len(reduction.ids), len(reduction.failures), reduction.scores.metrics
    return Scored(
        metrics=metrics,
        intervals={name: interval(getattr(metrics, name), spread) for name, spread in reduction.deviations.items()},
        undefined=metrics.undefined(),
        protocol=protocol,
        images=Coverage(expected=photos, scored=photos - failed, failed=failed, reused=reused),
        complete=is_complete(reduction.failures, photos, max_failed),
        failures=reduction.failures,
        without_predictions=photos - failed - reduction.lines["covered"].sum(),
        objects=reduction.lines["counted"].sum(),
        outcomes=reduction.outcomes._asdict() if reduction.outcomes else None,
        ap50_costs=reduction.scores.costs,
        classes=reduction.classes,
        confusions=tuple(reduction.confusions.commonest(LISTED_CONFUSIONS)),
        paper=Published.beside(reduction.ids, protocol) if reduction.outcomes else None,
        **facts,
    )


def verify(
    scores: Scores,
    photos: Iterable[tuple[Detections, Targets]],
    protocol: Protocol,
    originals: tuple[Location, Location] | None = None,
) -> None:
    """Raise unless pycocotools gives the same scores: from the two COCO `originals`, or else from the photos' boxes."""
    from densedet.evaluation.oracle import TOLERANCE, difference_from_pycocotools, verify_files

    say("Scoring again with pycocotools, which is slow.")
    if originals:
        verify_files(scores, *originals, protocol)
    elif (gap := difference_from_pycocotools(scores, list(photos), protocol.max_detections)) > TOLERANCE:
        raise DensedetError(f"The scores differ from pycocotools' by up to {gap:.3g}. Do not rely on this run.")


def with_tables(scored: Scored, folder: Location, reduction: Reduction) -> Scored:
    """Write the tables into a run's folder, and add them and the label issues to its summary."""
    from densedet.report.scores.tables import write_tables

    issues = label_issues(reduction)
    found = doubted(reduction, issues) if reduction.outcomes else None
    return scored.model_copy(update={"tables": write_tables(folder, reduction, issues), "label_issues": found})


def publish(finished: "Finished") -> None:
    """Write the report, and then the summary, which marks the run as finished."""
    from densedet.report.scores.page import write_report

    write_report(finished.run.folder, finished)
    write_document(finished.run.summary, finished.summary)
