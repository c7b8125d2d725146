"""The regression gate: is a run worse than its baseline?"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from densedet.boxes import Flags, Floats, Ints
from densedet.errors import NotComparableError, some_of
from densedet.evaluation.bootstrap import deviations, interval
from densedet.evaluation.reducer import Reduction
from densedet.evaluation.regressions import (
    WorseClass,
    WorseConfusion,
    WorseSlice,
    worse_classes,
    worse_confusions,
    worse_slices,
)
from densedet.evaluation.summary import Summary
from densedet.formats.names import folded, stem
from densedet.options.runs import Tolerances
from densedet.settings import Settings
from densedet.storage.location import Location

WORSENED_PHOTOS = 6
PRECISION_ALLOWANCE = {"ap": 0.005, "mae": 0.5, "rmse": 1.0}
"""What a change of precision alone may cost. It is added to the tolerances of two runs that differ in it."""
WORSE = {"ap": -1, "mae": 1, "rmse": 1}
"""The sign of a change for the worse."""
_LABEL_ROUNDING = 0.5
"""In pixels, summed over a photo: formats keep different numbers of digits."""


class Setup(Settings):
    """What may differ between two comparable runs."""

    model: str
    weights: str
    merger: dict[str, str | int | float] | None
    precision: str | None
    """As it was really used. A run from 0.3.0 knows only `auto`, and one from `score` has none."""
    count_threshold: float
    densedet: str


@dataclass(frozen=True)
class Evaluated:
    """What the gate knows of a run."""

    folder: Location
    summary: Summary
    reduction: Reduction
    setup: Setup
    contents: list[str | None] | None
    """Each photo's content key, if it could be read. A run from 0.3.0 has none, nor has one from `score`."""
    pixels_sha256: str | None
    """Of all the files together, if they are all known."""

    @cached_property
    def order(self) -> Ints:
        """The photos' positions by name. Label files list photos in orders of their own, so the gate uses this one."""
        keys = [(folded(stem(name)), folded(name)) for name in self.reduction.ids]
        return np.array(sorted(range(len(keys)), key=keys.__getitem__))

    @cached_property
    def ids(self) -> list[str]:
        return [self.reduction.ids[position] for position in self.order]

    @cached_property
    def lines(self) -> np.ndarray:
        return self.reduction.lines[self.order]

    @cached_property
    def is_read(self) -> Flags:
        """False for a photo that failed."""
        return np.array([name not in self.reduction.failures for name in self.ids])

    @cached_property
    def deviations(self) -> dict[str, Floats]:
        return deviations(self.reduction.scores, self.order)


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
    count_thresholds: tuple[float, float]
    """The baseline's and the run's. Each side's counts are at its own."""
    worse_classes: list[WorseClass]
    worse_confusions: list[WorseConfusion]
    worse_slices: list[WorseSlice]
    untimed: str | None = None
    """Why a night has no check of speed."""

    def with_check(self, check: Check) -> "Comparison":
        return self.model_copy(update={"checks": [*self.checks, check], "passed": self.passed and check.passed})


def compare_runs(baseline: Evaluated, run: Evaluated, tolerances: Tolerances) -> Comparison:
    require_comparable(baseline, run)
    before, after = baseline.lines, run.lines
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
    checks = [_check(name, baseline, run, tolerances) for name in WORSE if name in run.deviations]
    if coverage.passed and not all(check.passed for check in checks):
        _refuse_to_blame_the_model(baseline, run)
    checks.append(coverage)

    growth, ids = (after["mistakes"] - before["mistakes"]) * run.is_read, run.ids
    worsened = [
        Worsened(
            position=run.order[at],
            image=ids[at],
            mistakes_before=before["mistakes"][at],
            mistakes=after["mistakes"][at],
        )
        for at in np.argsort(-growth, kind="stable")[:WORSENED_PHOTOS].tolist()
        if growth[at] > 0
    ]
    return Comparison(
        passed=all(check.passed for check in checks),
        baseline=baseline.folder,
        run=run.folder,
        checks=checks,
        changes=run.setup.changes_from(baseline.setup),
        lost=[ids[position] for position in lost],
        worsened=worsened,
        count_thresholds=(baseline.setup.count_threshold, run.setup.count_threshold),
        worse_classes=worse_classes(baseline.reduction, run.reduction, tolerances),
        worse_confusions=worse_confusions(baseline.reduction, run.reduction),
        worse_slices=worse_slices(baseline.reduction, run.reduction, baseline.order[np.argsort(run.order)], tolerances),
    )


def paired_interval(metric: str, baseline: Evaluated, run: Evaluated) -> tuple[float, float]:
    """95%, for the run's figure less the baseline's."""
    before, after = (getattr(each.reduction.scores.metrics, metric) for each in (baseline, run))
    return interval(after - before, run.deviations[metric] - baseline.deviations[metric])


def _check(metric: str, baseline: Evaluated, run: Evaluated, tolerances: Tolerances) -> Check:
    """A metric fails when it is worse by more than its tolerance, and by more than chance explains."""
    before, after = (getattr(each.reduction.scores.metrics, metric) for each in (baseline, run))
    span = paired_interval(metric, baseline, run)
    tolerance, sign = getattr(tolerances, f"{metric}_tolerance"), WORSE[metric]
    tolerance += PRECISION_ALLOWANCE[metric] if _precision_differs(baseline, run) else 0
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


def _precision_differs(baseline: Evaluated, run: Evaluated) -> bool:
    before, after = baseline.setup.precision, run.setup.precision
    return bool(before and after and before != after)


def _refuse_to_blame_the_model(baseline: Evaluated, run: Evaluated) -> None:
    """Where only the precision differs, worse figures are no regression of the model."""
    before, after = (
        each.setup.model_dump(include={"weights", "merger", "count_threshold"}) for each in (baseline, run)
    )
    if before == after and _precision_differs(baseline, run):
        raise NotComparableError(
            f"{run.folder} is worse than {baseline.folder}, but its model is the same: the precision went from "
            f"{baseline.setup.precision} to {run.setup.precision}. Run both with --precision fp32."
        )


def require_comparable(baseline: Evaluated, run: Evaluated) -> None:
    if difference := _other_protocol(baseline, run) or _other_data(baseline, run):
        raise NotComparableError(f"{run.folder} cannot be compared with {baseline.folder}: {difference}")


def _other_protocol(baseline: Evaluated, run: Evaluated) -> str | None:
    before, after = baseline.summary.protocol, run.summary.protocol
    before = before.model_copy(update={"class_map": after.class_map})  # it belongs to the model's names
    two_detectors = (baseline.setup.weights, baseline.setup.merger) != (run.setup.weights, run.setup.merger)
    # One detector's scores say nothing of another's, so a threshold is part of what is judged.
    if two_detectors or (baseline.summary.own_threshold and run.summary.own_threshold):
        before = before.model_copy(update={"count_threshold": after.count_threshold})
    if changes := after.changes_from(before):
        return f"the protocol differs ({'; '.join(changes)}). Run either command again with the other's options."
    return None


def _other_data(baseline: Evaluated, run: Evaluated) -> str | None:
    if not (baseline.reduction.outcomes and run.reduction.outcomes):
        return "both need labels."
    old, new = ([folded(stem(name)) for name in each.ids] for each in (baseline, run))
    if old != new:
        unshared = some_of(sorted(set(old) ^ set(new)))
        return f"the photos differ ({len(old):,} and {len(new):,}{f'; only in one: {unshared}' if unshared else ''})."
    # Where only one class has labels, its name does not matter.
    named = any(np.isfinite(each.reduction.scores.precision[:, 0, 0, 0]).sum() > 1 for each in (baseline, run))
    moved = np.abs(baseline.lines["checksum"] - run.lines["checksum"])[:, : 4 + named].max(axis=1) > _LABEL_ROUNDING
    moved &= baseline.is_read & run.is_read  # labels in shares have no pixels on a photo that cannot be read
    if len(relabelled := np.flatnonzero(moved | (baseline.lines["labelled"] != run.lines["labelled"]))):
        return f"the labels of {some_of([run.ids[position] for position in relabelled])} differ."
    return _other_files(baseline, run)


def _other_files(baseline: Evaluated, run: Evaluated) -> str | None:
    """A photo that failed is lost, not different."""
    is_read = baseline.is_read & run.is_read
    if baseline.contents and run.contents:
        before, after = (np.array(each.contents, object)[each.order] for each in (baseline, run))
        changed = [run.ids[at] for at in np.flatnonzero(is_read & (before != after))]
        return f"the photos have the same names, but some files differ: {some_of(changed)}." if changed else None
    hashes = {each.pixels_sha256 for each in (baseline, run)}
    is_other = is_read.all() and None not in hashes and len(hashes) > 1
    return "the photos have the same names, but some files differ." if is_other else None
