"""A picture's pixels as an array. Pillow's own conversions copy them several times, and hold the GIL."""

import numpy as np
import pyarrow as pa
from PIL import Image

from densedet.boxes import Size

_MOST_SKIPPED = 1.8
"""Interpolation shrinks by less than this without aliasing."""


def rgbx_of(picture: Image.Image) -> np.ndarray:
    """An RGB picture as Pillow holds it: height x width x 4 `uint8`, read-only. The fourth channel means nothing."""
    try:
        held = pa.array(picture).values.buffers()[1]  # `to_numpy` would import pandas
    except ValueError:  # a picture of over 4 megapixels lies in several blocks of memory
        held = picture.tobytes("raw", "RGBX")
    return np.frombuffer(held, np.uint8).reshape(picture.height, picture.width, 4)


def shrunk(pixels: np.ndarray, size: Size) -> np.ndarray:
    """The pixels at `size`. Halving and then interpolating takes a tenth of the time of averaging areas."""
    import cv2  # detecting alone is spared its import

    while min(pixels.shape[1] / size.width, pixels.shape[0] / size.height) >= _MOST_SKIPPED:
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return pixels if pixels.shape[1::-1] == size else cv2.resize(pixels, size)
