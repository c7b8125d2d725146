"""Points and boxes, moved from one view of a shelf's front to another by a 3 x 3 homography."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from densedet.boxes import Floats, Size, areas_of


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
        back = np.linalg.inv(self.homography)
        return replace(
            self, first=self.second, second=self.first, homography=back, ties=self.ties[:, ::-1], looks=self.looks[::-1]
        )

    def moved(self, boxes: Floats) -> Floats:
        """Into the second photo. Shelves are not flat, so each box also shifts as the ties near it do."""
        shifts = self.ties[:, 1] - moved_points(self.ties[:, 0], self.homography)
        x, y = (centres(boxes).T[..., None] - self.ties[:, 0].T[:, None]).astype(np.float32)
        nearness = 1 / (x * x + 4 * y * y + np.prod(boxes[:, 2:] - boxes[:, :2], axis=1, keepdims=True) + 1) ** 2
        return moved_boxes(boxes, self.homography) + np.tile(nearness @ shifts / nearness.sum(axis=1)[:, None], 2)


def moved_points(points: Floats, homography: Floats) -> Floats:
    """Of any shape that ends in 2. A point beyond the horizon lands far outside any photo."""
    moved = points @ homography[:, :2].T + homography[:, 2]
    return np.asarray(moved[..., :2] / np.maximum(moved[..., 2:], 1e-9))


def moved_boxes(boxes: Floats, homography: Floats) -> Floats:
    """By the middles of their sides, so that a slight turn does not make them larger."""
    x, y = centres(boxes).T
    sides = np.stack([boxes[:, 0], y, x, boxes[:, 1], boxes[:, 2], y, x, boxes[:, 3]], axis=1).reshape(-1, 4, 2)
    moved = moved_points(sides, homography)
    return np.concatenate([moved.min(axis=1), moved.max(axis=1)], axis=1)


def corners_of(photo: Size) -> Floats:
    return np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]]) * photo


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
