"""Small photos for `GridModel`."""

import numpy as np
from PIL import Image

from tests.driving import encoded


def grid(number, size=(160, 90)):
    """A photo of its own for each number. All have the same number of bytes."""
    cells = np.random.default_rng(number).choice([0, 200, 250], (3, 8), p=[0.1, 0.3, 0.6]).astype(np.uint8)
    return encoded(Image.fromarray(cells).resize(size, Image.Resampling.NEAREST), "BMP")
