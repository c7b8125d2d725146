"""The page that a training leaves beside its model: before and after, and the curves."""

from collections.abc import Sequence

import numpy as np

from densedet.report import plots
from densedet.report.templating import page_of
from densedet.training.history import History

_LOSS_POINTS = 60


def render_training(title: str, rows: Sequence[Sequence[str]], notes: Sequence[str], history: History) -> bytes:
    """`rows` is a table under its header."""
    curves = {}
    if history.losses:
        stretches = np.array_split(history.losses, min(-(-len(history.losses) // 8), _LOSS_POINTS))
        curves["Loss"] = np.array([stretch.mean(axis=0) for stretch in stretches]).T
    steps, *metrics = np.array(history.validations, float).T
    for name, values in zip(("AP as one class", "MAE at the best threshold"), metrics, strict=True):
        if np.isfinite(values).all():
            curves[name] = np.array([steps, values])
    charts = {name: plots.over_steps(name, *curve) for name, curve in curves.items()}
    return page_of("training.html", title=title, rows=rows, notes=notes, charts=charts, attempt=None)
