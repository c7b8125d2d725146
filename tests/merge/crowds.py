"""Candidates as a head would give them."""

import numpy as np

from densedet.boxes import Candidates, Size, as_boxes


def candidates(boxes, scores=0.9, labels=0, frame=None):
    boxes = as_boxes(boxes)
    frame = frame or Size(*(int(side) + 1 for side in boxes[:, 2:].max(axis=0, initial=0)))
    scores = np.full(len(boxes), scores, float)
    return Candidates(boxes, scores, scores, np.full(len(boxes), labels), frame=frame)


def shelf(columns, rows, width=30, height=50):
    """Touching products."""
    return as_boxes(
        [[x * width, y * height, (x + 1) * width, (y + 1) * height] for y in range(rows) for x in range(columns)]
    )


def jittered(products, copies=8, noise=0.03, seed=0):
    rng = np.random.default_rng(seed)
    boxes = np.repeat(as_boxes(products), copies, axis=0)
    boxes += rng.normal(0, noise, boxes.shape) * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    return candidates(boxes, rng.uniform(0.6, 0.95, len(boxes)))


def scattered(seed, count):
    """Boxes of very different sizes, anywhere."""
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 250, (count, 2))
    return candidates(
        np.hstack([corners, corners + np.exp(rng.uniform(2, 5, (count, 2)))]), rng.uniform(0.2, 1, count)
    ), rng
