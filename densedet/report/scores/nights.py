"""A benchmark's history as a page, and one night as Markdown."""

from densedet.evaluation.gate import Comparison
from densedet.evaluation.history import History, Night
from densedet.evaluation.names import NAMES
from densedet.report import plots
from densedet.report.scores import verdict
from densedet.report.templating import page_of


def history_page(history: History) -> bytes:
    nights = history.nights
    pinned = {history.baseline, *(night.run if night.verdict == "baseline" else night.baseline for night in nights)}
    charts = {"AP and MAE": ("ap", "mae"), "RMSE and time": ("rmse", "seconds_per_photo")}
    return page_of(
        "history.html",
        history=history,
        pinned=pinned,
        charts={title: plots.trend(nights, keys) for title, keys in charts.items() if len(nights) > 1},
        names=NAMES,
        attempt=None,
    )


def is_history_page(page: bytes) -> bool:
    return b"<title>densedet nights</title>" in page


def as_markdown(night: Night, comparison: Comparison | None) -> str:
    figures = ", ".join(f"{NAMES[key].title} {NAMES[key].show(getattr(night, key))}" for key in ("ap", "mae", "rmse"))
    facts = {"model": night.model, "merger": night.merger, "runtime": night.runtime, **night.tags}
    lines = [f"# Night {night.run}: {night.verdict}", "", f"{figures}, on {night.photos:,} photos.", ""]
    lines += [f"- {verdict.code(f'{name}: {value}')}" for name, value in facts.items()]
    lines += ["", verdict.code(night.reason)] if night.reason else []
    return "\n".join([*lines, "", verdict.as_markdown(comparison) if comparison else ""])
