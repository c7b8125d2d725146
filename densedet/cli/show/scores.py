"""Scores, and the verdicts of the gate."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from densedet.cli.show.layout import LISTED, coverage, print_lines, print_list, print_table, reused, skipped
from densedet.errors import some_of
from densedet.evaluation.names import NAMES, kinds_of_error

if TYPE_CHECKING:
    from densedet.evaluation.label_issues import Doubted
    from densedet.jobs.compare import Compared, Ranked
    from densedet.jobs.nightly import Judged
    from densedet.jobs.scoring import Scored


def _scored(run: Scored) -> None:
    if run.generated:
        print("These scenes are generated: they show the pipeline at work, not its accuracy on real shelves.")
    if run.metrics.mae is not None:
        _metrics(run)
        _errors(run)
    cap = run.protocol.max_detections
    lines = {
        "Paper": run.paper and run.paper.not_comparable and f"not comparable, as {run.paper.not_comparable}",
        "Photos": f"{coverage(run.images)}, in {run.seconds:.0f} s",
        "Reused": reused(run.images.reused),
        "Skipped": skipped(run.skipped),
        "Empty": run.without_predictions and f"{run.without_predictions:,} labelled photos have no predictions",
        "Counted": f"{run.objects:,} objects with a score of at least {run.protocol.count_threshold:g}",
        "Cap": cap and f"AP takes at most {cap} detections a photo",
        "Merger": run.merger,
        "Labels": run.label_issues and _doubted(run.label_issues),
        "Verified": run.verified and "pycocotools gives the same precision and recall",
        "Report": run.report,
        "Tables": run.tables
        and f"{', '.join(str(file).rpartition('/')[2] for file in run.tables.values())}, beside it",
    }
    print_lines(lines)
    print_list("Failed", run.failures)


def _doubted(issues: Doubted) -> str:
    kinds = ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in issues.kinds.items())
    if not issues.without:
        return kinds and f"photos in doubt: {kinds}"
    figures = (f"{NAMES[key].title} {NAMES[key].show(getattr(issues.without, key))}" for key in ("mae", "rmse"))
    return f"photos in doubt: {kinds}. Without the worst {issues.photos:,}: {', '.join(figures)}"


def _metrics(run: Scored) -> None:
    rows = []
    for key, value in run.metrics:
        name, published = NAMES[key], run.paper and getattr(run.paper.metrics, key)
        last = (name.show(published) if published else "") if run.paper else name.meaning
        rows.append((name.title, name.show(value), name.span(run.intervals.get(key)), run.undefined.get(key, last)))
    print_table(("Metric", "Value", "95% interval", "Paper" if run.paper else ""), rows, text=(0, 3))


def _errors(run: Scored) -> None:
    from densedet.evaluation.by_class import most_mistaken

    counts, costs, classes = run.outcomes or {}, run.ap50_costs or {}, most_mistaken(run.classes)
    kinds = [
        (name.title, f"{counts[key]:,}" if key in counts else "", name.show(costs.get(key)), name.meaning)
        for key, name in kinds_of_error(len(run.classes)).items()
    ]
    print_table(("Error", "Counted", "AP50 cost", ""), kinds, text=(0, 3))
    if len(classes) > 1:
        rows = [
            (
                _plain(name),
                *map(NAMES["ap"].show, (own.ap, own.ap50)),
                f"{own.mae:.2f}",
                f"{own.bias:+.2f}",
                *(f"{count:,}" for count in (own.labelled, own.missed, own.mistakes - own.missed)),
            )
            for name, own in classes[:LISTED]
        ]
        title = f"Class (the {LISTED} most mistaken of {len(classes):,})" if len(classes) > LISTED else "Class"
        print_table((title, "AP", "AP50", "MAE", "Bias", "Labels", "Missed", "False"), rows)
    if run.confusions:
        pairs = [(_plain(pair.labelled), _plain(pair.predicted), f"{pair.boxes:,}") for pair in run.confusions[:5]]
        print_table(("Labelled as", "Taken for", "Boxes"), pairs, text=(0, 1))


def _plain(name: str) -> str:
    """On one line, and without what a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in name)


def _compared_or_ranked(result: Compared | Ranked) -> None:
    from densedet.jobs.compare import Ranked

    if isinstance(result, Ranked):
        _ranked(result)
    else:
        _compared(result)


def _ranked(result: Ranked) -> None:
    from densedet.report.scores.standings import NOTE, table_of

    table = table_of(result)
    print(f"{table.title}.")
    print_table(table.headings, (map(_plain, row) for row in table.rows), text=range(len(table.headings) - 1))
    print(NOTE)
    if result.report:
        print(f"Wrote {result.report}, with ranking.json and ranking.md beside it.")


def _compared(result: Compared) -> None:
    from densedet.report.scores.verdict import HEADINGS, headline, row_of, thresholds, worse_tables

    print(f"{headline(result)}.")
    print_table(HEADINGS, map(row_of, result.checks), text=(0, 6))
    for table in worse_tables(result, LISTED):
        print(f"{table.title}:", end="")
        print_table(table.headings, (map(_plain, row) for row in table.rows), text=range(table.names))
    if note := thresholds(result):
        print(note)
    print(*(f"Changed: {change}\n" for change in result.changes), sep="", end="")
    if result.untimed:
        print(f"Speed is not checked: {result.untimed}.")
    if result.lost:
        print(f"Lost their results: {some_of(result.lost)}")
    print(f"Wrote {result.report}, with comparison.json, comparison.md and junit.xml beside it.")


def _judged(night: Judged) -> None:
    print(*(f"{line}\n" for line in night.run.understood.lines()), sep="", end="")
    _scored(night.run)
    if night.comparison:
        _compared(night.comparison)
    print(f"Verdict: {night.verdict}. The baseline is {night.baseline or 'not set yet'}. All nights: {night.history}")
    if night.sent_to_mlflow is not None:
        print(f"Nights sent to MLflow: {night.sent_to_mlflow:,}")


SHOW: dict[str, Callable[[Any], None]] = {
    "eval": _scored,
    "score": _scored,
    "demo": _scored,
    "compare": _compared_or_ranked,
    "nightly": _judged,
}
