"""The report's charts, as SVG."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from densedet.boxes import Floats
from densedet.evaluation.precision import RECALLS
from densedet.runs.history import Night

_SIZE = (5.2, 3.8)
_INK, _RED, _BLUES = "#5b6573", "#c62845", ("#0b5cad", "#4b9fe1", "#a9cdee")


def precision_recall(precision: Floats) -> bytes:
    """`precision` is classes x IoU thresholds x recalls."""
    figure, axes = _chart("Recall", "Precision")
    for (threshold, iou), colour in zip({0: 0.5, 5: 0.75, 8: 0.9}.items(), _BLUES, strict=True):
        axes.plot(RECALLS, np.nanmean(precision[:, threshold], axis=0), color=colour, linewidth=2, label=f"IoU {iou}")
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return _svg(figure)


def counts_against_truth(counted: Floats, labelled: Floats) -> bytes:
    figure, axes = _chart("True count", "Predicted count")
    top = 1.05 * max(counted.max(), labelled.max(), 1)
    axes.plot([0, top], [0, top], color=_INK, linewidth=1, linestyle=":")
    # Drawn as pixels, the points cost the same bytes however many they are.
    size = max(5 - np.log10(len(counted)), 1) + 1
    axes.plot(labelled, counted, "o", markersize=size, color=_BLUES[0], alpha=0.55, markeredgewidth=0, rasterized=True)
    axes.set(xlim=(0, top), ylim=(0, top))
    return _svg(figure)


def trend(nights: Sequence[Night]) -> bytes:
    figure = Figure(_SIZE, layout="constrained")
    colours = [_RED if night.failed else _BLUES[0] for night in nights]
    for axes, metric in zip(figure.subplots(2, sharex=True), ("ap", "mae"), strict=True):
        values = np.array([getattr(night, metric) for night in nights], float)
        axes.plot(values, color=_BLUES[2])
        axes.scatter(range(len(nights)), values, c=colours, zorder=2)
        axes.margins(y=0.2)
        _style(axes, "", metric.upper())
    ticks = range(0, len(nights), -(-len(nights) // 5))
    axes.set_xticks(ticks, [nights[tick].run[5:10] for tick in ticks])
    return _svg(figure)


def _chart(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(_SIZE, layout="constrained")
    return figure, _style(figure.subplots(), across, up)


def _style(axes: Axes, across: str, up: str) -> Axes:
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(colors=_INK)
    axes.grid(alpha=0.2)
    return axes


def _svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", transparent=True, dpi=200)
    return buffer.getvalue()
