"""Each job's outcome, for a person at a terminal."""

from __future__ import annotations

import io
import itertools
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from densedet.cli.exits import write_out
from densedet.errors import some_of
from densedet.evaluation.names import NAMES
from densedet.progress import printable

if TYPE_CHECKING:
    from densedet.evaluation.summary import Coverage
    from densedet.jobs.ablate import Ablated
    from densedet.jobs.audit import Audited
    from densedet.jobs.calibrate import Calibrated
    from densedet.jobs.compare import Compared
    from densedet.jobs.explain import Explained
    from densedet.jobs.export import Exported
    from densedet.jobs.leaderboard import Leaderboard
    from densedet.jobs.nightly import Judged
    from densedet.jobs.pack import Packed
    from densedet.jobs.scoring import Scored
    from densedet.jobs.status import Status
    from densedet.jobs.submit import Submitted
    from densedet.jobs.train import Trained
    from densedet.options.base import Outcome

LISTED = 10


def present(job: str, outcome: Outcome, as_json: dict[str, Any] | None) -> None:
    """Print the outcome, or put it in `as_json`; then raise its failure, if it has one."""
    if as_json is None:
        with redirect_stdout(io.StringIO()) as text:
            for line in understood.lines() if (understood := getattr(outcome, "understood", None)) else ():
                print(line)
            _SHOW[job](outcome)
        write_out(printable(text.getvalue()))
    else:
        as_json.update(outcome.model_dump(mode="json"))
    if failure := outcome.failure():
        raise failure


def _table(headings: Iterable[str], rows: Iterable[Iterable[str]], *, text: Container[int] = (0,)) -> None:
    """Columns are numbers, set right, except those in `text`."""
    cells = [list(row) for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join(f"{cell:{'<' if place in text else '>'}{widths[place]}}" for place, cell in enumerate(row)).rstrip()
        for row in cells
    ]
    print("", lines[0], "-" * max(map(len, lines)), *lines[1:], "", sep="\n")


def _lines(lines: Mapping[str, object]) -> None:
    """Those with nothing to say are left out."""
    print(*(f"{title + ':':<10}{line}" for title, line in lines.items() if line), sep="\n")


def _list(title: str, notes: Mapping[str, object]) -> None:
    if notes:
        print(f"{title} ({len(notes):,}):")
        for name, note in itertools.islice(notes.items(), LISTED):
            print(f"  {name}: {note}".replace("\n", "\\n"))
        if len(notes) > LISTED:
            print("  ... --json lists them all")


def _coverage(images: Coverage) -> str:
    return f"{images.scored:,} of {images.expected:,} done, {images.failed:,} failed"


def _reused(photos: int | None) -> str:
    return f"{photos:,}, whose content already had a result" if photos else ""


def _skipped(files: Sequence[str]) -> str:
    return f"{some_of(files)} (in no format of photo)" if files else ""


def _packed(packed: Packed) -> None:
    labels = "no labels" if packed.boxes is None else f"{packed.boxes:,} boxes"
    print(f"Packed {packed.photos:,} photos with {labels} into {packed.out} (shards: {packed.shards:,}).")
    if packed.skipped:
        print(f"Skipped {_skipped(packed.skipped)}.")
    health = packed.health
    if health.boxes_per_photo:
        least, median, most = health.boxes_per_photo
        print(f"Boxes in a photo: {least} to {most}, median {median}. Classes: {some_of(packed.classes)}.")
    if health.overhanging_boxes:
        print(f"Boxes that overhang their photo's edge, kept as they are: {health.overhanging_boxes:,}.")
    for split, (here, official) in health.sku110k.items():
        print(f"SKU-110K's {split} split has {official:,} photos; this set has {here:,}.")
    _list("Unreadable, and so counted as failed in any run", packed.unreadable)
    _list("Photos with boxes wholly outside them, which no detector can find", health.boxes_outside)
    _list("Photos with repeated boxes", health.repeated_boxes)
    _list("Copies of another photo", health.repeated_photos)
    _list("Photos that look under-labelled, with their boxes", health.under_labelled)


def _scored(run: Scored) -> None:
    if run.generated:
        print("These scenes are generated: they show the pipeline at work, not its accuracy on real shelves.")
    if run.metrics.mae is not None:
        _metrics(run)
    cap = run.protocol.max_detections
    lines = {
        "Paper": run.paper and run.paper.not_comparable and f"not comparable, as {run.paper.not_comparable}",
        "Photos": f"{_coverage(run.images)}, in {run.seconds:.0f} s",
        "Reused": _reused(run.images.reused),
        "Skipped": _skipped(run.skipped),
        "Empty": run.without_predictions and f"{run.without_predictions:,} labelled photos have no predictions",
        "Counted": f"{run.objects:,} objects with a score of at least {run.protocol.count_threshold:g}",
        "Cap": cap and f"AP takes at most {cap} detections a photo",
        "Merger": run.merger,
        "Verified": run.verified and "pycocotools gives the same precision and recall",
        "Report": run.report,
    }
    _lines(lines)
    _list("Failed", run.failures)


def _metrics(run: Scored) -> None:
    rows = []
    for key, value in run.metrics:
        name, published = NAMES[key], run.paper and getattr(run.paper.metrics, key)
        last = (name.show(published) if published else "") if run.paper else name.meaning
        rows.append((name.title, name.show(value), name.span(run.intervals.get(key)), run.undefined.get(key, last)))
    _table(("Metric", "Value", "95% interval", "Paper" if run.paper else ""), rows, text=(0, 3))


def _audited(audit: Audited) -> None:
    files = audit.images
    _lines(
        {
            "Files": f"{files.expected:,}: {files.ok:,} ok, {files.duplicate:,} duplicate, {files.failed:,} failed",
            "Reused": _reused(files.reused),
            "Skipped": _skipped(audit.skipped),
            "Facings": files.ok and f"{audit.facings:,} with a score of at least {audit.count_threshold:g}",
            "Gaps": audit.assessed and f"{audit.gaps:,} likely, in {audit.assessed:,} of {files.ok:,} photos assessed",
            "Emptiest": some_of(audit.emptiest_stores),
            "Retake": audit.to_retake and f"{audit.to_retake:,} of the files",
            "Unranked": audit.unassessed_stores and f"{some_of(audit.unassessed_stores)}: too few photos were assessed",
            "Report": f"{audit.report}, with photos.csv and the other tables beside it",
        }
    )
    _list("Failed", audit.failures)


def _compared(result: Compared) -> None:
    from densedet.report.verdict import HEADINGS, headline, row_of

    print(f"{headline(result)}.")
    _table(HEADINGS, map(row_of, result.checks), text=(0, 6))
    print(*(f"Changed: {change}\n" for change in result.changes), sep="", end="")
    if result.lost:
        print(f"Lost their results: {some_of(result.lost)}")
    print(f"Wrote {result.report}, with comparison.json, comparison.md and junit.xml beside it.")


def _judged(night: Judged) -> None:
    print(*(f"{line}\n" for line in night.run.understood.lines()), sep="", end="")
    _scored(night.run)
    if night.comparison:
        _compared(night.comparison)
    print(f"Verdict: {night.verdict}. The baseline is {night.baseline or 'not set yet'}.")


def _exported(exported: Exported) -> None:
    print(f"Wrote {exported.detections:,} detections of {exported.photos:,} photos to {exported.out}.")
    print(f"Those with a score of at least {exported.count_threshold:g} count; --counted writes only them.")
    _list("Failed, and so without detections", exported.failures)


def _status(status: Status) -> None:
    print(f"State:   {status.state}")
    print(f"Shards:  {status.shards_done:,} of {status.shards:,}")
    print(f"Photos:  {_coverage(status.images)}")
    if status.photos_per_second:
        print(f"Speed:   {status.photos_per_second:,.1f} photos a second")
    if status.seconds_left:
        left, quiet = (timedelta(seconds=round(s or 0)) for s in (status.seconds_left, status.seconds_since_last_shard))
        print(f"Left:    {left} at that speed; the last shard came {quiet} ago")
    _list("Failed", status.failures)


def _trained(trained: Trained) -> None:
    figures = ", ".join(
        f"{NAMES[key].title} {NAMES[key].show(getattr(trained.metrics, key))}" for key in ("ap", "ap50", "mae")
    )
    print(f"Trained {trained.out} for {trained.steps:,} steps.")
    print(f"On the validation set: {figures} at a count threshold of {trained.count_thresholds['em']:g}.")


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
    _table(("Threshold", "MAE", "RMSE", "Bias", "MAE", ""), rows, text=(4, 5))
    print(f"Wrote {result.out}, which counts from a score of {result.after.threshold:g} with {result.merger}.")
    print(f"These errors are on the {result.photos:,} photos that chose it; expect larger ones on others.")


def _ablated(result: Ablated) -> None:
    keys = ("ap", "ap75", "ar300", "mae")
    rows = (
        (row.name, f"{row.count_threshold:g}", *(NAMES[key].show(getattr(row.metrics, key)) for key in keys))
        for row in result.rows
    )
    _table(("Method", "Threshold", *(NAMES[key].title for key in keys)), rows)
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
    _table(("Model", "Merger", *(NAMES[key].title for key in keys), "s a photo"), rows, text=(0, 1))
    print(f"Settings and thresholds were chosen on the validation photos. They are in {result.out}.")


def _explained(result: Explained) -> None:
    print(f"Counted {result.count:,} objects with a score of at least {result.count_threshold:g}.")
    print(f"Wrote {result.out}.")


def _submitted(result: Submitted) -> None:
    print(f"Submitted job {result.job}." if result.exit_code is None else f"Job {result.job} has ended.")


_SHOW: dict[str, Callable[[Any], None]] = {
    "pack": _packed,
    "eval": _scored,
    "audit": _audited,
    "score": _scored,
    "compare": _compared,
    "nightly": _judged,
    "demo": _scored,
    "export": _exported,
    "status": _status,
    "train": _trained,
    "calibrate": _calibrated,
    "ablate": _ablated,
    "leaderboard": _ranked,
    "explain": _explained,
    "submit": _submitted,
}
