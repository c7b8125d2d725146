"""The report's charts, as SVG."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from densedet.boxes import Floats
from densedet.metrics.precision import RECALLS
from densedet.runs.reducer import Counts

_INK, _BLUES = "#5b6573", ("#0b5cad", "#4b9fe1", "#a9cdee")


def precision_recall(precision: Floats) -> bytes:
    """`precision` is classes x IoU thresholds x recalls."""
    figure, axes = _chart("Recall", "Precision")
    for (threshold, iou), colour in zip({0: 0.5, 5: 0.75, 8: 0.9}.items(), _BLUES, strict=True):
        axes.plot(RECALLS, np.nanmean(precision[:, threshold], axis=0), color=colour, linewidth=2, label=f"IoU {iou}")
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return _svg(figure)


def counts_against_truth(counts: Sequence[Counts]) -> bytes:
    figure, axes = _chart("True count", "Predicted count")
    predicted, true = np.array(counts).T
    top = 1.05 * max(predicted.max(), true.max(), 1)
    axes.plot([0, top], [0, top], color=_INK, linewidth=1, linestyle=":")
    axes.scatter(true, predicted, s=22, color=_BLUES[0], alpha=0.6, linewidths=0)
    axes.set(xlim=(0, top), ylim=(0, top))
    return _svg(figure)


def _chart(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure((5.2, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(colors=_INK)
    axes.grid(alpha=0.2)
    return figure, axes


def _svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", transparent=True)
    return buffer.getvalue()
