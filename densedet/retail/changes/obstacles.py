"""What has come between the camera and the shelves, going by two photos alone.

Products come and go, but the shelves' edges stay. So a changed region that runs across an edge is in front of it,
whatever it looks like.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from densedet.boxes import Floats
from densedet.retail.shelves.hidden import boxes_of

CELL = 3


class ObstacleThresholds(NamedTuple):
    changed: int = 16
    """Grey levels, once the two exposures are matched."""
    above: float = 0.15
    lip: tuple[float, float] = (0.08, 0.28)
    across: float = 0.35
    """In the usual product's side: an obstacle reaches so far above an edge, and covers all between these heights below
    it, for so long a stretch."""


OBSTACLES = ObstacleThresholds()


def differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each cell of two aligned grey pictures, by how many levels they differ once their exposures are matched."""
    one, other = (
        cv2.resize(each, None, fx=1 / CELL, fy=1 / CELL, interpolation=cv2.INTER_AREA) for each in (first, second)
    )
    alike = np.ones(one.shape, bool)
    for _ in range(3):
        tones = np.polynomial.Polynomial.fit(one[alike], other[alike], 2, domain=(0, 255), rcond=1e-4, full=True)[0]
        difference = cv2.absdiff(cv2.LUT(one, tones(np.arange(256)).clip(0, 255).astype(np.uint8)), other)
        alike = difference <= np.percentile(difference[::2, ::2], 65)
    return np.asarray(difference)


def obstacles(difference: np.ndarray, edges: Sequence[Floats], side: float) -> Floats:
    """N x 4: boxes that cover the regions which run across an edge. All lengths are in the pictures' pixels."""
    changed = cv2.morphologyEx(
        (difference > OBSTACLES.changed).astype(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)
    )
    closed = cv2.morphologyEx(changed, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    regions = cv2.connectedComponents(closed, connectivity=4)[1].astype(int)
    crossings, (height, width) = np.zeros(regions.max() + 1), regions.shape
    for edge in (edge[np.argsort(edge[:, 0])] / CELL for edge in edges):
        x = np.arange(max(round(edge[0, 0]), 0), min(round(edge[-1, 0]), width))
        y = np.interp(x, *edge.T) + np.r_[-OBSTACLES.above, np.linspace(*OBSTACLES.lip, 3)][:, None] * side / CELL
        inside = (y[0] >= 0) & (y[-1] < height)
        cells = y[:, inside].astype(int), x[inside]
        found, is_solid = regions[cells], (difference[cells][1:] > OBSTACLES.changed).all(axis=0)
        crossings += np.bincount(found[0, is_solid & (found == found[0]).all(axis=0)], minlength=len(crossings))
    crossings[0] = 0
    return boxes_of((crossings > OBSTACLES.across * side / CELL)[regions]) * CELL
