"""A picture of the method: candidates, their Gaussian heat map, and the merged boxes."""

import io

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from densedet.boxes import Floats, Size, rescaled
from densedet.report.overlay import HIT, MISSED, draw_boxes


def method_picture(
    picture: Image.Image, frame: Size, candidates: Floats, weights: Floats, merged: Floats, kind: str
) -> bytes:
    """Three panels. Both lists of boxes lie in `frame`; `kind` is the file format."""
    before, after = picture.copy(), picture.copy()
    draw_boxes(before, candidates, frame, MISSED, width=1)
    draw_boxes(after, merged, frame, HIT)
    size = Size(*picture.size)
    heat = _heat(rescaled(candidates, frame, size), weights, size)

    rows, columns = (3, 1) if size.width > 2 * size.height else (1, 3)
    figure = Figure((columns * size.width / 100, rows * (size.height / 100 + 0.7)), layout="constrained")
    titles = (
        f"{len(candidates):,} candidates",
        "Their Gaussians, weighted by score",
        f"{len(merged):,} counted after merging",
    )
    for axes, title, panel in zip(figure.subplots(rows, columns), titles, (before, heat, after), strict=True):
        axes.imshow(panel, cmap="inferno", vmin=0, vmax=max(np.percentile(heat, 99.5), 1e-9))
        axes.set_title(title, fontsize=max(size.width / 36, 6))
        axes.set_axis_off()
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=100)
    return buffer.getvalue()


def _heat(boxes: Floats, weights: Floats, size: Size) -> Floats:
    """Each Gaussian peaks at its weight, so that large and small products glow alike."""
    heat = np.zeros((size.height, size.width))
    for start in range(0, len(boxes), 2000):
        batch = boxes[start : start + 2000]
        centres, deviations = (batch[:, :2] + batch[:, 2:]) / 2, (batch[:, 2:] - batch[:, :2]) / 4 + 1e-6
        across, down = (
            np.exp(-(((np.arange(length) - centres[:, [axis]]) / deviations[:, [axis]]) ** 2) / 2)
            for axis, length in enumerate(size)
        )
        heat += (down * weights[start : start + 2000, None]).T @ across
    return heat
