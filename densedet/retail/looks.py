"""How the spot of each product in one photo looks in a photo of another visit."""

import cv2
import numpy as np

from densedet.boxes import Floats
from densedet.retail.planes import Link, Looks
from densedet.retail.registration import Evidence, View, correlation, detail

_MIDDLE = (0.2, 0.2, 0.8, 0.8)
_UNDER = (-0.5, 1.05, 1.5, 1.4)
"""Parts of a box, in its own widths and heights."""


def compare_looks(first: View, second: View, found: Evidence) -> tuple[Looks, Looks]:
    """For the first view's products, and for the second's."""
    link = Link(0, 1, found.homography, found.ties)
    moments = cv2.integral(np.dstack(found.overlap.moments), sdepth=cv2.CV_64F)
    details = [cv2.integral(np.abs(detail(cv2.pyrDown(view.grey))), sdepth=cv2.CV_64F) for view in (first, second)]

    def looks(boxes: Floats, there: Floats, in_second: Floats, own: Floats, other: Floats) -> Looks:
        in_overlap = in_second - np.tile(found.overlap.start, 2)
        likeness, under = (correlation(*_means(moments, _part(in_overlap, part)).T) for part in (_MIDDLE, _UNDER))
        kept = (_means(other, _part(there, _MIDDLE)) + 0.1) / (_means(own, _part(boxes, _MIDDLE)) + 0.1)
        unchanged = kept[(likeness > 0.6) & np.isfinite(kept)]  # they show what exposure and focus alone do
        return Looks(likeness, kept / (np.median(unchanged) if len(unchanged) else 1), under)

    firsts, seconds = (view.landmarks.products.astype(float) for view in (first, second))
    onward = link.moved(firsts)
    return looks(firsts, onward, onward, *details), looks(
        seconds, link.reversed().moved(seconds), seconds, *details[::-1]
    )


def _part(boxes: Floats, part: tuple[float, ...]) -> Floats:
    return np.asarray(np.tile(boxes[:, :2], 2) + np.tile(boxes[:, 2:] - boxes[:, :2], 2) * part)


def _means(sums: np.ndarray, boxes: Floats) -> Floats:
    """From the integral of a map of half the boxes' resolution. NaN for a box that lies beyond it."""
    x1, y1, x2, y2 = (boxes / 2).clip(0, np.tile(sums.shape[1::-1], 2) - 1).round().astype(int).T
    areas = np.where((x2 > x1) & (y2 > y1), (x2 - x1) * (y2 - y1), np.nan)
    return np.asarray(((sums[y2, x2] - sums[y1, x2] - sums[y2, x1] + sums[y1, x1]).T / areas).T)
