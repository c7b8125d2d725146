"""Points and boxes, moved from one view of a shelf's front to another by a 3 x 3 homography."""

import numpy as np

from densedet.boxes import Floats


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
