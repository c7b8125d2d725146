"""A made-up detector of known quality, for trying the gate."""

import numpy as np

from densedet.boxes import Detections


def detect(boxes, rng, *, jitter=0.06, recall=0.92):
    """It finds most labels, roughly, scores the closer ones higher, and adds false boxes. Photos vary in difficulty."""
    kept = boxes[rng.random(len(boxes)) < recall]
    strays = boxes[rng.random(len(boxes)) < 0.25]
    spread = np.repeat([jitter * rng.lognormal(0, 0.2), 0.25], [len(kept), len(strays)])
    found, errors = np.vstack([kept, strays]), rng.normal(0, 1, (len(spread), 4)) * spread[:, None]
    found = found + errors * np.tile(found[:, 2:] - found[:, :2], 2)
    found[:, 2:] = np.maximum(found[:, 2:], found[:, :2])
    return Detections.of(
        found, np.clip(0.9 - 2.5 * np.abs(errors).mean(axis=1) + rng.normal(0, 0.12, len(found)), 0.01, 1)
    )
