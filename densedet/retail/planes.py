"""Points and boxes, moved from one view of a shelf's front to another by a 3 x 3 homography."""

from dataclasses import dataclass

import numpy as np

from densedet.boxes import Floats, Size, areas_of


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

    def reversed(self) -> "Link":
        return Link(self.second, self.first, np.linalg.inv(self.homography), self.ties[:, ::-1], self.sure)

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


def centres(boxes: Floats) -> Floats:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def shared_sides(boxes: Floats, others: Floats) -> tuple[Floats, Floats]:
    """N x M twice: the width and the height that each box has in common with each of the others."""
    width, height = (
        np.minimum(boxes[:, None, end], others[:, end]) - np.maximum(boxes[:, None, start], others[:, start])
        for start, end in ((0, 2), (1, 3))
    )
    return width.clip(0), height.clip(0)


def share_in_view(boxes: Floats, photo: Size) -> Floats:
    return areas_of(boxes.clip(0, (*photo, *photo))) / np.maximum(areas_of(boxes), 1e-9)
