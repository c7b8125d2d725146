"""Space that something hides: a shopper, a basket, a notice or a reflection."""

from typing import NamedTuple

import cv2
import numpy as np

from densedet.boxes import Flags, Floats, as_boxes, typical_side
from densedet.nets.architecture import SHELF_STRIDE
from densedet.retail.shelves.gaps import stretches


class HiddenThresholds(NamedTuple):
    sure: float = 0.8
    likely: float = 0.4
    """A hidden region has the first probability somewhere, and reaches as far as the second holds."""
    smallest: float = 1.0
    """Its least area, in the usual product's."""


HIDDEN_SPACE = HiddenThresholds()


def hidden_space(probabilities: np.ndarray, products: Floats) -> Floats:
    """N x 4 boxes that do not overlap. Both they and `products` are in pixels of the network's input."""
    count, regions, sizes, _ = cv2.connectedComponentsWithStats((probabilities > HIDDEN_SPACE.likely).astype(np.uint8))
    side = (typical_side(products) if len(products) else 40) / SHELF_STRIDE
    sure = np.bincount(regions[probabilities > HIDDEN_SPACE.sure], minlength=count) > 0
    kept = sure & (sizes[:, cv2.CC_STAT_AREA] >= HIDDEN_SPACE.smallest * side**2)
    return boxes_of(kept.take(regions.astype(int))) * SHELF_STRIDE


def boxes_of(mask: Flags) -> Floats:
    """N x 4, in cells: boxes that cover a mask and do not overlap."""
    boxes: list[list[int]] = []
    above: dict[tuple[int, int], list[int]] = {}
    for y in np.flatnonzero(mask.any(axis=1)).tolist():
        for run in stretches(mask[y]):
            if run not in above or above[run][3] < y:
                above[run] = [run[0], y, run[1], y]
                boxes.append(above[run])
            above[run][3] = y + 1
    return as_boxes(boxes)
