"""Space that something hides: a shopper, a basket, a notice or a reflection."""

from typing import NamedTuple

import cv2
import numpy as np

from densedet.boxes import Flags, Floats, as_boxes, median, typical_side
from densedet.nets.architecture import SHELF_STRIDE
from densedet.retail.shelves.gaps import stretches


class HiddenThresholds(NamedTuple):
    sure: float = 0.8
    likely: float = 0.4
    """A hidden region has the first probability somewhere, and reaches as far as the second holds."""
    smallest: float = 1.0
    """Its least area, in the usual product's."""
    hole: tuple[float, float] = (0.15, 2.2)
    """A region is a hole if it has this mean probability of being empty, and is under so many products high."""
    blank: float = 0.3
    tall: float = 2.5
    hinted: tuple[float, float] = (0.12, 0.25)
    """A column in which edges and empty space have under the first probability, for so many products' heights, crosses
    a shelf. It is hidden from these mean probabilities: with products on both its sides, and on one."""


HIDDEN_SPACE = HiddenThresholds()


def without_holes(hidden: np.ndarray, empty: np.ndarray, products: Floats) -> np.ndarray:
    """The map of what is hidden, less the plain holes that the network half takes for a coat."""
    if not len(products):
        return hidden
    count, regions, sizes, _ = cv2.connectedComponentsWithStats((hidden > HIDDEN_SPACE.likely).astype(np.uint8))
    emptiness, tallest = HIDDEN_SPACE.hole
    is_hole = np.bincount(regions.ravel(), empty.ravel(), count) > emptiness * sizes[:, cv2.CC_STAT_AREA]
    is_hole &= sizes[:, cv2.CC_STAT_HEIGHT] * SHELF_STRIDE < tallest * median(products[:, 3] - products[:, 1])
    return np.asarray(hidden * ~(is_hole.take(regions.astype(int)) & (regions > 0)))


def hidden_space(hidden: np.ndarray, shelves: np.ndarray, products: Floats) -> Floats:
    """N x 4 boxes that do not overlap. Both they and `products` are in pixels of the network's input.

    The two maps have the probability that a cell is hidden, and that it is an edge or empty.
    """
    count, regions, sizes, _ = cv2.connectedComponentsWithStats((hidden > HIDDEN_SPACE.likely).astype(np.uint8))
    side = (typical_side(products) if len(products) else 40) / SHELF_STRIDE
    sure = np.bincount(regions[hidden > HIDDEN_SPACE.sure], minlength=count) > 0
    kept = sure & (sizes[:, cv2.CC_STAT_AREA] >= HIDDEN_SPACE.smallest * side**2)
    kept[0] = False
    return (
        boxes_of(kept.take(regions.astype(int)) | _across_shelves(hidden, shelves, products / SHELF_STRIDE))
        * SHELF_STRIDE
    )


def _across_shelves(hidden: np.ndarray, shelves: np.ndarray, products: Floats) -> Flags:
    """The network takes a dark coat for a shadow. But the shelves on both its sides do not go on through it."""
    stocked = np.zeros(hidden.shape, bool)
    if not len(products):
        return stocked
    for x1, y1, x2, y2 in products.round().astype(int).tolist():
        stocked[y1:y2, x1:x2] = True
    height = median(products[:, 3] - products[:, 1])
    column = np.ones((round(HIDDEN_SPACE.tall * height) | 1, 3), np.uint8)
    bare = ((shelves < HIDDEN_SPACE.blank) & ~stocked).astype(np.uint8)
    blank = cv2.morphologyEx(bare, cv2.MORPH_OPEN, column, borderValue=0)
    near = cv2.dilate(stocked.astype(np.uint8), column[::2, :1])
    left, right = np.maximum.accumulate(near, axis=1), np.maximum.accumulate(near[:, ::-1], axis=1)[:, ::-1]
    regions = cv2.connectedComponents(np.minimum(blank, np.maximum(left, right)))[1].astype(int)
    means = np.bincount(regions.ravel(), hidden.ravel()) / np.maximum(np.bincount(regions.ravel()), 1)
    return np.asarray((regions > 0) & (means[regions] > np.where(left & right, *HIDDEN_SPACE.hinted)))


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
