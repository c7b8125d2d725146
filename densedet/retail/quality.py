"""Faults of a photo that spoil its count."""

import numpy as np

from densedet.boxes import Floats

BLURRED_BELOW = 0.315
"""The change from one pixel to the next, against that over four. A pure ramp gives 0.25."""
DARK_BELOW = 70
"""The grey level that nine tenths of the pixels stay under."""
GLARE_ABOVE = 0.15
"""The share of pixels that are burnt out."""


def faults(grey: np.ndarray, boxes: Floats) -> list[str]:
    """Judged where the products are, if there are any: a white floor is no glare."""
    if len(boxes) >= 8:
        (left, top), (right, bottom) = np.percentile(boxes[:, :2], 5, axis=0), np.percentile(boxes[:, 2:], 95, axis=0)
        grey = grey[int(top) : int(bottom) + 1, int(left) : int(right) + 1]
    levels = grey[::4, ::4]
    found = {
        "blur": min(sharpness(grey), sharpness(grey.T)) < BLURRED_BELOW,
        "dark": np.mean(levels < DARK_BELOW) > 0.9,
        "glare": np.mean(levels >= 250) > GLARE_ABOVE,
    }
    return [fault for fault, present in found.items() if present]


def sharpness(grey: np.ndarray) -> float:
    """Along the rows only, since a shaken camera blurs in one direction. 1 where there is nothing to judge by."""
    lines = grey[::8].astype(np.int16)
    fine, coarse = (np.abs(lines[:, step:] - lines[:, :-step]).sum() for step in (1, 4))
    return float(fine / coarse) if coarse > lines.size else 1
