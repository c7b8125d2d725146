"""Whether a photo lies on its side or upside down, as one with a false EXIF rotation does."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from densedet.boxes import Floats
from densedet.nets.architecture import SHELF_STRIDE, TURNS

Reader = Callable[[Image.Image], np.ndarray]
"""Gives the shelf head's logits for a picture."""

_ENOUGH_PRODUCTS = 8
_SIDEWAYS, _DOUBTFUL, _MARGIN = 0.5, -4.2, 0.65
"""Log-odds. Training shows about one crop in 60 upside down, so those of a photo that gives no sign are -4."""
_WINDOW = 448
"""The side of the part that is read again, in pixels: under a third of the usual picture."""


def is_turned(picture: Image.Image, logits: np.ndarray, products: Floats, read: Reader) -> bool:
    """A shelf on its side is plain to see. One upside down is not, so a doubtful one is read the other way up too."""
    if len(products) < _ENOUGH_PRODUCTS:
        return False
    centres = (products[:, :2] + products[:, 2:]) / 2
    left, inverted, right = _log_odds(logits, centres)
    if max(left, right) > _SIDEWAYS or inverted < _DOUBTFUL:
        return bool(max(left, right) > _SIDEWAYS)
    size = np.minimum(picture.size, _WINDOW)
    corner = (np.median(centres, axis=0) - size / 2).clip(0, picture.size - size).astype(int)
    inside = centres[((corner < centres) & (centres < corner + size)).all(axis=1)]
    if not len(inside):
        return False
    other_way = read(picture.crop((*corner, *(corner + size))).rotate(180))
    return bool(_log_odds(logits, inside)[1] > _log_odds(other_way, corner + size - inside)[1] + _MARGIN)


def _log_odds(logits: np.ndarray, points: Floats) -> Floats:
    """Of one, two and three turns against none, averaged over N x 2 `points` in pixels."""
    x, y = (points // SHELF_STRIDE).astype(int).clip(0, np.subtract(logits.shape[1::-1], 1)).T
    turns = logits[y, x, TURNS]
    return np.asarray((turns[:, 1:] - turns[:, :1]).mean(axis=0))
