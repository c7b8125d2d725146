"""What the jobs that make or examine a model found."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from densedet.cli.show.layout import print_table
from densedet.evaluation.names import NAMES

if TYPE_CHECKING:
    from densedet.jobs.ablate import Ablated
    from densedet.jobs.calibrate import Calibrated
    from densedet.jobs.explain import Explained
    from densedet.jobs.leaderboard import Leaderboard
    from densedet.jobs.train.outcome import Trained


def _trained(trained: Trained) -> None:
    print(f"Trained {trained.out} for {trained.steps:,} step{'s' * (trained.steps != 1)}.")
    if trained.after:
        headings, *rows = trained.table()
        print_table(headings, rows)
    print(*trained.notes, sep="\n")
    if trained.report:
        print(f"Curves: {trained.report}")


def _calibrated(result: Calibrated) -> None:
    marks = {point.threshold: mark for point, mark in ((result.before, "before"), (result.after, "chosen")) if point}
    shown = [p for p in result.curve if p.threshold in marks or round(1000 * p.threshold) % 50 == 0]
    worst = max(point.mae for point in shown) or 1
    rows = (
        (
            f"{p.threshold:.3f}",
            f"{p.mae:.1f}",
            f"{p.rmse:.1f}",
            f"{p.bias:+.1f}",
            "█" * round(30 * p.mae / worst),
            marks.get(p.threshold, ""),
        )
        for p in shown
    )
    print_table(("Threshold", "MAE", "RMSE", "Bias", "MAE", ""), rows, text=(4, 5))
    if result.out:
        print(f"Wrote {result.out}, which counts from a score of {result.after.threshold:g} with {result.merger}.")
    else:
        print(f"With the merger {result.merger}, pass --count-threshold {result.after.threshold:g}.")
    print(f"These errors are on the {result.photos:,} photos that chose it; expect larger ones on others.")


def _ablated(result: Ablated) -> None:
    keys = ("ap", "ap75", "ar300", "mae")
    rows = (
        (row.name, f"{row.count_threshold:g}", *(NAMES[key].show(getattr(row.metrics, key)) for key in keys))
        for row in result.rows
    )
    print_table(("Method", "Threshold", *(NAMES[key].title for key in keys)), rows)
    print(f"Settings and thresholds were chosen on the validation photos. They are in {result.out}.")


def _ranked(result: Leaderboard) -> None:
    keys = ("ap", "ap50", "ap75", "mae")
    rows = (
        (
            row.name,
            row.merger.name,
            *(NAMES[k].show(getattr(row.metrics, k)) for k in keys),
            f"{row.seconds_per_photo:.2f}",
        )
        for row in result.entries
    )
    print_table(("Model", "Merger", *(NAMES[key].title for key in keys), "s a photo"), rows, text=(0, 1))
    print(f"Settings and thresholds were chosen on the validation photos. They are in {result.out}.")


def _explained(result: Explained) -> None:
    print(f"Counted {result.count:,} objects with a score of at least {result.count_threshold:g}.")
    print(f"Wrote {result.out}.")


SHOW: dict[str, Callable[[Any], None]] = {
    "train": _trained,
    "calibrate": _calibrated,
    "ablate": _ablated,
    "leaderboard": _ranked,
    "explain": _explained,
}
