"""Whether a photo lies on its side or upside down, as one with a false EXIF rotation does."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from densedet.boxes import Floats
from densedet.nets.architecture import SHELF_STRIDE, TURNS

Reader = Callable[[Image.Image], np.ndarray]
"""Gives the shelf head's logits for a picture."""


class OrientationThresholds(NamedTuple):
    enough_products: int = 8
    sideways: float = 0.5
    doubtful: float = -4.2
    margin: float = 0.65
    """Log-odds. Training shows about one crop in 60 upside down, so those of a photo that gives no sign are -4."""
    window: int = 448
    """The side of the part that is read again, in pixels: under a third of the usual picture."""


ORIENTATION = OrientationThresholds()


def turns_of(picture: Image.Image, logits: np.ndarray, products: Floats, read: Reader) -> int:
    """A shelf on its side is plain to see. One upside down is not, so a doubtful one is read the other way up too."""
    if len(products) < ORIENTATION.enough_products:
        return 0
    centres = (products[:, :2] + products[:, 2:]) / 2
    left, inverted, right = _log_odds(logits, centres)
    if max(left, right) > ORIENTATION.sideways or inverted < ORIENTATION.doubtful:
        return (1 if left > right else 3) * bool(max(left, right) > ORIENTATION.sideways)
    size = np.minimum(picture.size, ORIENTATION.window)
    corner = (np.median(centres, axis=0) - size / 2).clip(0, picture.size - size).astype(int)
    inside = centres[((corner < centres) & (centres < corner + size)).all(axis=1)]
    if not len(inside):
        return 0
    other_way = read(picture.crop((*corner, *(corner + size))).rotate(180))
    lead = _log_odds(logits, inside)[1] - _log_odds(other_way, corner + size - inside)[1]
    return 2 * bool(lead > ORIENTATION.margin)


def _log_odds(logits: np.ndarray, points: Floats) -> Floats:
    """Of one, two and three turns against none, averaged over N x 2 `points` in pixels."""
    x, y = (points // SHELF_STRIDE).astype(int).clip(0, np.subtract(logits.shape[1::-1], 1)).T
    turns = logits[y, x, TURNS]
    return np.asarray((turns[:, 1:] - turns[:, :1]).mean(axis=0))
