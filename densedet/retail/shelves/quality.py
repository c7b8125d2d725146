"""Faults of a photo that spoil its count."""

import cv2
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
        corners, outliers = np.sort(boxes, axis=0).astype(int), len(boxes) // 20
        (left, top), (right, bottom) = corners[outliers, :2], corners[-1 - outliers, 2:]
        grey = grey[top : bottom + 1, left : right + 1]
    levels = grey[::4, ::4].copy()
    found = {
        "blur": min(sharpness(grey), sharpness(grey.T)) < BLURRED_BELOW,
        "dark": np.count_nonzero(levels < DARK_BELOW) > 0.9 * levels.size,
        "glare": np.count_nonzero(levels >= 250) > GLARE_ABOVE * levels.size,
    }
    return [fault for fault, present in found.items() if present]


def sharpness(grey: np.ndarray) -> float:
    """Along the rows only, since a shaken camera blurs in one direction. 1 where there is nothing to judge by."""
    lines = grey[::8].copy()
    fine, coarse = (cv2.norm(lines[:, step:], lines[:, :-step], cv2.NORM_L1) for step in (1, 4))
    return float(fine / coarse) if coarse > lines.size else 1
