"""Faults of a photo that spoil its count."""

from typing import NamedTuple

import cv2
import numpy as np

from densedet.boxes import Floats


class QualityThresholds(NamedTuple):
    blurred_below: float = 0.315
    """The change from one pixel to the next, against that over four. A pure ramp gives 0.25."""
    dark_below: int = 70
    """The grey level that nine tenths of the pixels stay under."""
    glare_above: float = 0.15
    """The share of pixels that are burnt out."""


QUALITY = QualityThresholds()


def faults(grey: np.ndarray, boxes: Floats) -> list[str]:
    """The photo's flags. It is judged where the products are, if there are any: a white floor is no glare."""
    if len(boxes) >= 8:
        corners, outliers = np.sort(boxes, axis=0).astype(int), len(boxes) // 20
        (left, top), (right, bottom) = corners[outliers, :2], corners[-1 - outliers, 2:]
        grey = grey[top : bottom + 1, left : right + 1]
    levels = grey[::4, ::4].copy()
    found = {
        "blur": min(sharpness(grey), sharpness(grey.T)) < QUALITY.blurred_below,
        "dark": np.count_nonzero(levels < QUALITY.dark_below) > 0.9 * levels.size,
        "glare": np.count_nonzero(levels >= 250) > QUALITY.glare_above * levels.size,
    }
    return [fault for fault, present in found.items() if present]


def sharpness(grey: np.ndarray) -> float:
    """Along the rows only, since a shaken camera blurs in one direction. 1 where there is nothing to judge by."""
    lines = grey[::8].copy()
    fine, coarse = (cv2.norm(lines[:, step:], lines[:, :-step], cv2.NORM_L1) for step in (1, 4))
    return float(fine / coarse) if coarse > lines.size else 1
