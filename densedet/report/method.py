"""A picture of the method: candidates, their Gaussian heat map, and the merged boxes."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from densedet.boxes import Floats, Size, rescaled
from densedet.report.overlay import HIT, MISSED, draw_boxes

_GAP = 8
"""Pixels around each panel."""


def method_picture(
    picture: Image.Image, frame: Size, candidates: Floats, weights: Floats, merged: Floats, kind: str
) -> bytes:
    """Three panels. Both lists of boxes lie in `frame`; `kind` is the file format, "png", "jpg" or "jpeg"."""
    before, after, size = picture.copy(), picture.copy(), Size(*picture.size)
    draw_boxes(before, candidates, frame, MISSED, width=1)
    draw_boxes(after, merged, frame, HIT)
    panels = {
        f"{len(candidates):,} candidates": before,
        "Their Gaussians, weighted by score": _coloured(_heat(rescaled(candidates, frame, size), weights, size)),
        f"{len(merged):,} counted after merging": after,
    }

    letters = max(size.width // 26, 8)
    width, height = size.width + 2 * _GAP, size.height + 2 * letters + _GAP
    rows, columns = (3, 1) if size.width > 2 * size.height else (1, 3)
    sheet = Image.new("RGB", (columns * width, rows * height), "white")
    for place, (title, panel) in enumerate(panels.items()):
        left, top = place % columns * width, place // columns * height
        ImageDraw.Draw(sheet).text((left + width / 2, top + letters), title, "black", anchor="mm", font_size=letters)
        sheet.paste(panel, (left + _GAP, top + 2 * letters))
    buffer = io.BytesIO()
    sheet.save(buffer, "PNG" if kind == "png" else "JPEG", compress_level=1, quality=90)
    return buffer.getvalue()


def _coloured(heat: Floats) -> Image.Image:
    """From black through red to yellow, which the hottest half percent reaches."""
    grey = (255 * heat / max(np.percentile(heat, 99.5), 1e-9)).clip(0, 255).astype(np.uint8)
    return ImageOps.colorize(Image.fromarray(grey), "#000008", "#fff27a", "#c8324b")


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
