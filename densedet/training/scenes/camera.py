"""What a hand-held camera does to a flat drawing: perspective, uneven light and soft focus."""

from random import Random

import numpy as np
from PIL import Image, ImageFilter

from densedet.boxes import Floats, areas_of
from densedet.training.scenes.paint import mottle, shaded

MIN_VISIBLE = 0.35
"""A product that the frame cuts to less than this share loses its label."""


def photograph(rng: Random, drawing: Image.Image, boxes: Floats, aslant: float) -> tuple[Image.Image, Floats]:
    size = np.array(drawing.size, float)
    frame = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], float)
    slant = rng.choice([0.02, 0.06, 0.12])
    inset = np.array([[rng.uniform(0, slant), rng.uniform(0, slant)] for _ in frame])
    if aslant:  # the near side fills the frame with less of the shelves
        inset[rng.choice([[0, 3], [1, 2]]), 1] += [aslant * rng.uniform(0.05, 0.25), aslant * rng.uniform(0.2, 0.4)]
    view = _homography(frame * size, np.abs(frame - inset) * size)

    image = drawing.transform(
        drawing.size, Image.Transform.PERSPECTIVE, view.ravel()[:8].tolist(), Image.Resampling.BILINEAR
    )
    image = shaded(image, rng.uniform(1, 1.35) + rng.uniform(0.05, 0.3) * mottle(rng, image.size, rng.randint(2, 5)))
    image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.2, 0.7)))

    corners = np.concatenate([boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]], np.ones((len(boxes), 4, 1))], axis=2)
    seen = corners @ np.linalg.inv(view).T
    seen = seen[..., :2] / seen[..., 2:]
    moved = np.concatenate([seen.min(axis=1), seen.max(axis=1)], axis=1)
    clipped = moved.clip(0, np.tile(size, 2))
    return image, clipped[areas_of(clipped) >= MIN_VISIBLE * areas_of(moved)]


def _homography(source: Floats, target: Floats) -> Floats:
    """The 3 x 3 matrix that takes four points to four others."""
    equations = []
    for (x, y), (u, v) in zip(source, target, strict=True):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    return np.append(np.linalg.solve(equations, target.ravel()), 1).reshape(3, 3)
