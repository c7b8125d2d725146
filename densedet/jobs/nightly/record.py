"""A night's row in the history."""

from contextlib import suppress
from typing import Any

from densedet.errors import DensedetError, some_of
from densedet.evaluation.gate import Comparison
from densedet.evaluation.history import Night, Verdict
from densedet.evaluation.summary import Summary
from densedet.pipeline.records import Attempt, RunSpec
from densedet.pipeline.reducing import Finished
from densedet.pipeline.run import Run
from densedet.report.scores.verdict import culprits, headline
from densedet.storage.location import Location


def night_of(
    finished: Finished,
    verdict: Verdict,
    baseline: str | None,
    comparison: Comparison | None,
    refusal: str | None,
    tags: dict[str, str],
) -> Night:
    summary, reason = finished.summary, refusal
    if not summary.complete:
        reason = f"Too many photos failed: {some_of(list(summary.failures))}."
    elif comparison and not comparison.passed:
        reason = f"{headline(comparison)}.{culprits(comparison)}"
    checks = {check.metric: check.run for check in comparison.checks} if comparison else {}
    return Night(
        run=finished.run.folder.name,
        verdict=verdict,
        baseline=baseline,
        **summary.metrics.model_dump(include={"ap", "mae", "rmse"}),
        count_threshold=summary.protocol.count_threshold,
        failed_photos=summary.images.failed,
        **_facts(finished.run.spec, finished.run.attempt, summary),
        relative_time=checks.get("speed"),
        reason=reason,
        tags=tags,
    )


def completed(night: Night, nights: Location) -> Night:
    """With what 0.4.0 did not record, from the night's own folder."""
    if night.model is None:
        with suppress(DensedetError, OSError):
            run = Run.open(nights / night.run)
            return night.model_copy(update=_facts(run.spec, run.attempt, run.read_summary()))
    return night


def _facts(spec: RunSpec, attempt: Attempt, summary: Summary) -> dict[str, Any]:
    images, runtime = summary.images, attempt.runtime or {}
    computed = images.expected - (images.reused or 0)
    return {
        "photos": images.expected,
        "coverage": (images.scored - summary.without_predictions) / images.expected,
        "model": attempt.model,
        "weights": spec.model.sha256[:12],
        "merger": spec.merger and spec.merger.key,
        "densedet": attempt.densedet,
        "runtime": " ".join(filter(None, map(runtime.get, ("engine", "precision", "device")))) or None,
        "seconds": round(summary.seconds, 1),
        "seconds_per_photo": round(sum(summary.worker_seconds.values()) / computed, 4) or None if computed else None,
    }
