"""Labels and a detector that are made up, for benchmarks that need many of both."""

import numpy as np

from densedet.boxes import Detections, Floats


def shelf(columns: int, rows: int, width: int, height: int) -> Floats:
    """The labels of products that touch."""
    corners = np.indices((rows, columns))[::-1].reshape(2, -1).T
    return np.hstack([corners, corners + 1]) * np.tile([width, height], 2).astype(float)


def detect(boxes: Floats, rng: np.random.Generator, *, jitter: float = 0.06) -> Detections:
    """It finds 92% of the labels, roughly, and a quarter as many strays. Closer boxes score higher."""
    kept, strays = (boxes[rng.random(len(boxes)) < share] for share in (0.92, 0.25))
    spread = np.repeat([jitter * rng.lognormal(0, 0.2), 0.25], [len(kept), len(strays)])  # photos vary in difficulty
    found, errors = np.vstack([kept, strays]), rng.normal(0, 1, (len(spread), 4)) * spread[:, None]
    found += errors * np.tile(found[:, 2:] - found[:, :2], 2)
    scores = 0.9 - 2.5 * np.abs(errors).mean(axis=1) + rng.normal(0, 0.12, len(found))
    return Detections.of(np.hstack([found[:, :2], np.maximum(found[:, 2:], found[:, :2])]), scores.clip(0.01, 1))
