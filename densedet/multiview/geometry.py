"""Points and boxes, moved from one view of a shelf's front to another by a 3 x 3 homography."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from densedet.boxes import Floats, Size, areas_of
from densedet.compiled import compiled

IN_VIEW = 0.6
"""The share of a box that a photo must show."""
_MOST_TIES, _NO_TIES = 200, np.empty((0, 2, 2))


class Looks(NamedTuple):
    """How the spots of a photo's detections, best first, and then its `patches` look in another. NaN is not seen."""

    likeness: Floats
    """The correlation of the two, as a share of that of spots that have not changed."""
    under: Floats
    """The correlation of what lies under it, which is mostly the shelf's edge."""
    kept: Floats
    """The share of its detail that it still has."""
    detail: Floats
    """That detail as a share of the usual product's."""
    patches: Floats
    """The boxes of what has gone plain, in the photo's own pixels."""


@dataclass(frozen=True, eq=False)
class Link:
    """Two photos, by their places in a list, that show some of the same shelves."""

    first: int
    second: int
    homography: Floats
    """From the first's pixels to the second's."""
    ties: Floats
    """N x 2 x 2: spots that look the same, in the first and in the second."""
    sure: bool = True
    """False where the shelves may only look alike."""
    likeness: float = 0
    """Of two rival links, that with more is right."""
    looks: tuple[Looks, ...] = ()
    """Between visits: for the first's detections, and for the second's."""

    def reversed(self) -> "Link":
        back = inverse(self.homography)
        return replace(
            self, first=self.second, second=self.first, homography=back, ties=self.ties[:, ::-1], looks=self.looks[::-1]
        )

    def moved(self, boxes: Floats) -> Floats:
        """Into the second photo. Shelves are not flat, so each box also shifts as the ties near it do."""
        return moved_boxes(boxes, self.homography, self.ties[:: len(self.ties) // _MOST_TIES + 1])


def moved_points(points: Floats, homography: Floats) -> Floats:
    """Of any shape that ends in 2. A point beyond the horizon lands far outside any photo."""
    moved = points @ homography[:, :2].T + homography[:, 2]
    return np.asarray(moved[..., :2] / np.maximum(moved[..., 2:], 1e-9))


def moved_boxes(boxes: Floats, homography: Floats, ties: Floats = _NO_TIES) -> Floats:
    """By the middles of their sides, so that a slight turn does not make them larger. `ties` are as a `Link`'s."""
    moved = np.array(boxes, np.float64, order="C")
    _move(moved, np.array(homography, np.float64, order="C"), np.array(ties, np.float64, order="C"))
    return moved


@compiled
def _point(x: float, y: float, h: Floats) -> tuple[float, float]:
    depth = max(h[2, 0] * x + h[2, 1] * y + h[2, 2], 1e-9)
    return (h[0, 0] * x + h[0, 1] * y + h[0, 2]) / depth, (h[1, 0] * x + h[1, 1] * y + h[1, 2]) / depth


@compiled
def _move(boxes: Floats, h: Floats, ties: Floats) -> None:
    """In place. The ties' second ends become their shifts."""
    for tie in range(len(ties)):
        x, y = _point(ties[tie, 0, 0], ties[tie, 0, 1], h)
        ties[tie, 1, 0] -= x
        ties[tie, 1, 1] -= y
    for at in range(len(boxes)):
        x1, y1, x2, y2 = boxes[at, 0], boxes[at, 1], boxes[at, 2], boxes[at, 3]
        x, y, across, down, weights = (x1 + x2) / 2, (y1 + y2) / 2, 0.0, 0.0, 1e-300
        for tie in range(len(ties)):
            weight = 1 / ((x - ties[tie, 0, 0]) ** 2 + 4 * (y - ties[tie, 0, 1]) ** 2 + (x2 - x1) * (y2 - y1) + 1) ** 2
            across, down, weights = across + weight * ties[tie, 1, 0], down + weight * ties[tie, 1, 1], weights + weight
        left, top, right, bottom = _point(x1, y, h)[0], _point(x, y1, h)[1], _point(x2, y, h)[0], _point(x, y2, h)[1]
        boxes[at, 0], boxes[at, 2] = min(left, right) + across / weights, max(left, right) + across / weights
        boxes[at, 1], boxes[at, 3] = min(top, bottom) + down / weights, max(top, bottom) + down / weights


def similarity(points: Floats, targets: Floats) -> Floats:
    """The shift, turn and change of scale that best takes the points to their targets."""
    here, there = points @ (1, 1j), targets @ (1, 1j)
    factor = np.vdot(here - here.mean(), there) / (here.var() * len(here) + 1e-9)
    shift = there.mean() - factor * here.mean()
    return np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag], [0, 0, 1]])


def inverse(homography: Floats) -> Floats:
    return np.asarray(np.linalg.inv(homography), np.float64)


def corners_of(photo: Size) -> Floats:
    return np.asarray(np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]]) * photo)


def perspective(homography: Floats, photo: Size) -> float:
    """How much farther off it puts one corner of a photo than another."""
    depths = corners_of(photo) @ homography[2, :2] + homography[2, 2]
    return float(depths.max() / depths.min()) if depths.min() > 0 else np.inf


def centres(boxes: Floats) -> Floats:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def shared_sides(boxes: Floats, others: Floats) -> tuple[Floats, Floats]:
    """N x M twice: the width and the height that each box has in common with each of the others."""
    width, height = (
        np.minimum(boxes[:, None, end], others[:, end]) - np.maximum(boxes[:, None, start], others[:, start])
        for start, end in ((0, 2), (1, 3))
    )
    return width.clip(0), height.clip(0)


def covered(boxes: Floats, others: Floats) -> Floats:
    """The share of each box that the others take up."""
    return np.asarray(np.multiply(*shared_sides(boxes, others)).sum(axis=1) / (areas_of(boxes) + 1e-9))


def share_in_view(boxes: Floats, photo: Size) -> Floats:
    return areas_of(boxes.clip(0, (*photo, *photo))) / np.maximum(areas_of(boxes), 1e-9)
