"""Several runs on the same photos, ranked, each with its distance from the best."""

from collections.abc import Sequence

from densedet.errors import InputError
from densedet.evaluation.gate import WORSE, Evaluated, Setup, paired_interval, require_comparable
from densedet.settings import Settings
from densedet.storage.location import Location


class Standing(Settings):
    value: float
    difference: float
    """From the leader's."""
    interval: tuple[float, float]
    """95% for that, from a paired bootstrap over photos."""


class Placed(Settings):
    rank: int
    run: Location
    setup: Setup
    metrics: dict[str, Standing]
    failed_photos: int
    is_behind: bool
    """Whether the interval of the metric that ranks excludes zero."""


class Standings(Settings):
    format_version: int = 1
    by: str
    photos: int
    ranking: list[Placed]
    """The best first. Runs with equal figures share a rank."""


def rank_runs(runs: Sequence[Evaluated], by: str) -> Standings:
    for run in runs[1:]:
        require_comparable(runs[0], run)
    if by not in runs[0].deviations:
        raise InputError("The labels hold no boxes, so there is no AP to rank by. Pass --by mae.")

    def value(run: Evaluated, metric: str = by) -> float:
        return float(getattr(run.reduction.scores.metrics, metric))

    def placed(run: Evaluated) -> Placed:
        metrics = {
            name: Standing(
                value=value(run, name),
                difference=value(run, name) - value(ordered[0], name),
                interval=paired_interval(name, ordered[0], run),
            )
            for name in WORSE
            if name in run.deviations
        }
        return Placed(
            rank=1 + list(map(value, ordered)).index(value(run)),
            run=run.folder,
            setup=run.setup,
            metrics=metrics,
            failed_photos=len(run.reduction.failures),
            is_behind=value(run) != value(ordered[0]) and all(WORSE[by] * end > 0 for end in metrics[by].interval),
        )

    ordered = sorted(runs, key=lambda run: WORSE[by] * value(run))
    return Standings(by=by, photos=len(runs[0].ids), ranking=list(map(placed, ordered)))
