"""Whether a photo lies on its side or upside down, as one with a false EXIF rotation does."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from densedet.boxes import Floats
from densedet.nets.architecture import TURNS

Reader = Callable[[Image.Image], np.ndarray]
"""Gives the shelf head's logits for a picture."""

_ENOUGH_PRODUCTS = 8
_SIDEWAYS = -1.5
_DOUBTFUL = -4.5
"""Above these log-odds a photo may be upside down. Training turns about one crop in 60 that way, or -4."""
_MARGIN = 0.3


def is_turned(picture: Image.Image, logits: np.ndarray, products: Floats, read: Reader) -> bool:
    """A shelf on its side is plain to see. One upside down is not, so a doubtful photo is read that way up too."""
    if len(products) < _ENOUGH_PRODUCTS:
        return False
    places = (products[:, :2] + products[:, 2:]) / 2 / picture.size
    left, inverted, right = _log_odds(logits, places)
    if max(left, right) > _SIDEWAYS:
        return True
    return bool(inverted > _DOUBTFUL and inverted > _log_odds(read(picture.rotate(180)), 1 - places)[1] + _MARGIN)


def _log_odds(logits: np.ndarray, places: Floats) -> Floats:
    """Of one, two and three turns against none, averaged over N x 2 `places` in shares of the picture."""
    x, y = (places.clip(0, 0.999) * logits.shape[1::-1]).astype(int).T
    turns = logits[y, x, TURNS]
    return np.asarray((turns[:, 1:] - turns[:, :1]).mean(axis=0))
