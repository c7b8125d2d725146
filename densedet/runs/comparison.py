"""The regression gate: is a run worse than its baseline?"""

import numpy as np

from densedet.errors import NotComparableError, some_of
from densedet.evaluation.bootstrap import interval
from densedet.formats.names import folded, stem
from densedet.options.runs import Tolerances
from densedet.runs.finished import Finished
from densedet.runs.reducer import GALLERY
from densedet.settings import Settings
from densedet.storage.location import Location

_WORSE = {"ap": -1, "mae": 1, "rmse": 1}
_LABEL_ROUNDING = 0.5
"""In pixels, summed over a photo: formats keep different numbers of digits."""


class Check(Settings):
    metric: str
    baseline: float
    run: float
    change: float
    interval: tuple[float, float] | None
    """95% for the change, from a paired bootstrap over photos."""
    tolerance: float
    passed: bool


class Worsened(Settings):
    position: int
    image: str
    mistakes_before: int
    mistakes: int


class Comparison(Settings):
    format_version: int = 1
    passed: bool
    baseline: Location
    run: Location
    checks: list[Check]
    changes: list[str]
    """What differs between the runs' models and settings."""
    lost: list[str]
    """The photos that had a result and now have none."""
    worsened: list[Worsened]


def compare_runs(baseline: Finished, run: Finished, tolerances: Tolerances) -> Comparison:
    _require_comparable(baseline, run)
    before, after = baseline.reduction.lines, run.reduction.lines
    lost = np.flatnonzero(before["covered"] > after["covered"])
    coverage = Check(
        metric="coverage",
        baseline=before["covered"].mean(),
        run=after["covered"].mean(),
        change=after["covered"].mean() - before["covered"].mean(),
        interval=None,
        tolerance=tolerances.coverage_tolerance,
        passed=len(lost) / len(after) <= tolerances.coverage_tolerance,
    )
    checks = [
        *(_check(name, baseline, run, tolerances) for name in _WORSE if name in run.reduction.deviations),
        coverage,
    ]

    growth, ids = after["mistakes"] - before["mistakes"], run.reduction.ids
    worsened = [
        Worsened(position=at, image=ids[at], mistakes_before=before["mistakes"][at], mistakes=after["mistakes"][at])
        for at in np.argsort(-growth, kind="stable")[:GALLERY].tolist()
        if growth[at] > 0
    ]
    return Comparison(
        passed=all(check.passed for check in checks),
        baseline=baseline.run.folder,
        run=run.run.folder,
        checks=checks,
        changes=_Setup.of(run).changes_from(_Setup.of(baseline)),
        lost=[ids[position] for position in lost],
        worsened=worsened,
    )


def _check(metric: str, baseline: Finished, run: Finished, tolerances: Tolerances) -> Check:
    """A metric fails when it is worse by more than its tolerance, and by more than chance explains."""
    before, after = (getattr(each.reduction.scores.metrics, metric) for each in (baseline, run))
    span = interval(after - before, run.reduction.deviations[metric] - baseline.reduction.deviations[metric])
    tolerance, sign = getattr(tolerances, f"{metric}_tolerance"), _WORSE[metric]
    failed = sign * (after - before) > tolerance and all(sign * end > 0 for end in span)
    return Check(
        metric=metric,
        baseline=before,
        run=after,
        change=after - before,
        interval=span,
        tolerance=tolerance,
        passed=not failed,
    )


class _Setup(Settings):
    """What may differ between two comparable runs."""

    model: str
    weights: str
    merger: dict[str, str | float] | None
    precision: str | None
    count_threshold: float
    densedet: str

    @classmethod
    def of(cls, finished: Finished) -> "_Setup":
        spec, attempt = finished.run.spec, finished.run.attempt()
        return cls(
            model=attempt.model if attempt else "",
            weights=spec.model.sha256[:12],
            merger=spec.merger.model_dump() if spec.merger else None,
            precision=spec.precision,
            count_threshold=finished.summary.protocol.count_threshold,
            densedet=attempt.densedet if attempt else "",
        )


def _require_comparable(baseline: Finished, run: Finished) -> None:
    if difference := _other_protocol(baseline, run) or _other_data(baseline, run):
        raise NotComparableError(f"{run.run.folder} cannot be compared with {baseline.run.folder}: {difference}")


def _other_protocol(baseline: Finished, run: Finished) -> str | None:
    before, after = baseline.summary.protocol, run.summary.protocol
    if baseline.summary.own_threshold and run.summary.own_threshold:  # then the threshold is part of the model
        before = before.model_copy(update={"count_threshold": after.count_threshold})
    if changes := after.changes_from(before):
        return f"the protocol differs ({'; '.join(changes)}). Run either command again with the other's options."
    return None


def _other_data(baseline: Finished, run: Finished) -> str | None:
    sets, (before, after) = (baseline.run.spec.set, run.run.spec.set), (baseline.reduction, run.reduction)
    if not all(each.labelled for each in sets):
        return "both need labels."
    if (old := [folded(stem(name)) for name in before.ids]) != (new := [folded(stem(name)) for name in after.ids]):
        unshared = some_of(sorted(set(old) ^ set(new)))
        return f"the photos differ ({len(old):,} and {len(new):,}{f'; only in one: {unshared}' if unshared else ''})."
    moved = np.abs(before.lines["digest"] - after.lines["digest"]).max(axis=1) > _LABEL_ROUNDING
    if len(relabelled := np.flatnonzero(moved | (before.lines["labelled"] != after.lines["labelled"]))):
        return f"the labels of {some_of([after.ids[position] for position in relabelled])} differ."
    if all(each.pixels_sha256 for each in sets) and sets[0].pixels_sha256 != sets[1].pixels_sha256:
        return "the photos have the same names, but some files differ."
    return None
