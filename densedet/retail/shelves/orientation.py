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
    doubtful: float = -3.6
    margin: float = 2.0
    """Log-odds. Training shows about one crop in 60 upside down, so those of a photo that gives no sign are -4."""
    righted: float = -2.0
    """A photo on its side, once turned back, has less than these of lying so."""
    window: int = 448
    """The side of the part that is read again, in pixels: under a third of the usual picture."""


ORIENTATION = OrientationThresholds()


def turns_of(picture: Image.Image, logits: np.ndarray, products: Floats, read: Reader) -> int:
    """Its quarter turns anticlockwise. A doubtful photo is read turned back too, and must look more upright so.

    Pegs hang in columns, as the shelves of a photo on its side do. But turned either way, they look no better.
    """
    if len(products) < ORIENTATION.enough_products:
        return 0
    centres = (products[:, :2] + products[:, 2:]) / 2
    left, inverted, right = _log_odds(logits, centres)
    is_sideways = max(left, right) > ORIENTATION.sideways
    size = np.minimum(picture.size, ORIENTATION.window)
    corner = (np.median(centres, axis=0) - size / 2).clip(0, picture.size - size).astype(int)
    inside = centres[((corner < centres) & (centres < corner + size)).all(axis=1)]
    if not len(inside) or not (is_sideways or inverted > ORIENTATION.doubtful):
        return 0
    window, points, odds = picture.crop(np.r_[corner, corner + size].tolist()), inside - corner, {}
    for turns in (1, 2, 3):
        window, points = window.transpose(Image.Transpose.ROTATE_270), np.c_[window.height - points[:, 1], points[:, 0]]
        if bool(turns % 2) == is_sideways:
            odds[turns] = _log_odds(read(window), points)
    if not is_sideways:
        return 2 * bool(_log_odds(logits, inside)[1] - odds[2][1] > ORIENTATION.margin)
    best = min(odds, key=lambda turns: odds[turns][1])
    return best * bool(odds[best][::2].max() < ORIENTATION.righted)


def _log_odds(logits: np.ndarray, points: Floats) -> Floats:
    """Of one, two and three turns against none, averaged over N x 2 `points` in pixels."""
    x, y = (points // SHELF_STRIDE).astype(int).clip(0, np.subtract(logits.shape[1::-1], 1)).T
    turns = logits[y, x, TURNS]
    return np.asarray((turns[:, 1:] - turns[:, :1]).mean(axis=0))
