"""Where a facing has which colour. It tells flavours apart, whose embeddings are nearly equal."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from densedet.boxes import Floats, Size

SIZE = Size(12, 24)
"""More rows than columns, since what differs is mostly a band or a cap."""
_MARGIN = 2
"""A reference loses this many pixels at each side, by which it can then be shifted."""
_STRETCHED = [(SIZE.width, SIZE.height + more) for more in (-2, 0, 2)]
_OPPONENTS = np.array([[1 / 3, 3, 1], [1 / 3, -3, 1], [1 / 3, 0, -2]], np.float32)
"""From the logarithms of RGB to lightness, red against green, and yellow against blue. Light is then an offset."""
_LOGARITHMS = np.log(np.arange(256, dtype=np.float32) + 30)

Layouts = NDArray[np.uint8]
"""RGB, N x height x width x 3."""


def layout_of(crop: Image.Image) -> NDArray[np.uint8]:
    return np.asarray(crop.resize(SIZE, Image.Resampling.BOX))


def agreement(facing: NDArray[np.uint8], references: Layouts) -> Floats:
    """One layout's correlation with each reference's, at the best of a few shifts and heights."""
    patches = (_LOGARITHMS[references[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]] @ _OPPONENTS).transpose(0, 3, 1, 2)
    colours, shape = _LOGARITHMS[facing] @ _OPPONENTS, patches.shape[2:]
    windows = [sliding_window_view(cv2.resize(colours, size), shape, (0, 1)) for size in _STRETCHED]
    return np.asarray((_standard(patches) @ _standard(np.concatenate(windows)).T).max(axis=1))


def _standard(patches: np.ndarray) -> np.ndarray:
    """From any number of 3 x height x width to rows of length 1, with each channel's mean at 0."""
    channels = patches.reshape(-1, 3, patches.shape[-2] * patches.shape[-1])
    rows = (channels - channels.mean(axis=2, keepdims=True)).reshape(len(channels), -1)
    return np.asarray(rows / np.sqrt(np.einsum("nd,nd->n", rows, rows) + 1e-3)[:, None])
