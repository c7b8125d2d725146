"""Where a facing has which colour. It tells flavours apart, whose embeddings are nearly equal."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from densedet.boxes import Floats, Size
from densedet.media.pixels import shrunk

SIZE = Size(12, 24)
"""More rows than columns, since what differs is mostly a band or a cap."""
_MARGIN = 2
"""A reference loses this many pixels at each side, by which it can then be shifted."""
_PATCH = Size(SIZE.width - 2 * _MARGIN, SIZE.height - 2 * _MARGIN)
_HEIGHTS = [SIZE.height + more for more in (-2, 0, 2)]
_ROWS = np.add.outer(
    [sum(_HEIGHTS[:at]) + top for at, height in enumerate(_HEIGHTS) for top in range(height - _PATCH.height + 1)],
    range(_PATCH.height),
)
"""Those of each window, where a facing's copies of those heights lie one below the other."""
_CHANNELS = np.tile(np.eye(3, dtype=np.float32), math.prod(_PATCH)) / math.sqrt(math.prod(_PATCH))
"""For each channel, the flat patch of length 1 that is even in it."""
_OPPONENTS = np.array([[1 / 3, 3, 1], [1 / 3, -3, 1], [1 / 3, 0, -2]], np.float32)
"""From the logarithms of RGB to lightness, red against green, and yellow against blue. Light is then an offset."""
_LOGARITHMS = np.log(np.arange(256, dtype=np.float32) + 30)
_CLASHING, _LEAST_SPREAD = 6, 0.1
"""The pixels that a `clash` is of, and what is added to the spread of colours, so that a grey pack's noise is none."""

Layouts = NDArray[np.uint8]
"""RGB, N x height x width x 3."""


def layouts_of(crops: NDArray[np.uint8]) -> Layouts:
    """Of N x height x width x 4 RGBX crops."""
    count, _, width, channels = crops.shape
    column = shrunk(crops.reshape(-1, width, channels), Size(SIZE.width, count * SIZE.height))
    return np.asarray(column.reshape(count, SIZE.height, SIZE.width, channels)[..., :3], np.uint8)


def agreement(facing: NDArray[np.uint8], references: Layouts) -> Floats:
    """One layout's correlation with each reference's, at the best of a few shifts and heights."""
    patches = _colours(references[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]).reshape(len(references), -1)
    colours = _colours(facing)
    stretched = np.concatenate([cv2.resize(colours, (SIZE.width, height)) for height in _HEIGHTS])
    strips = np.stack([stretched[:, left : left + _PATCH.width] for left in range(2 * _MARGIN + 1)])
    windows = strips.take(_ROWS, axis=1).reshape(-1, patches.shape[1])
    return np.asarray((_standard(patches) @ _standard(windows).T).max(axis=1))


def clash(layouts: Layouts, others: Layouts) -> Floats:
    """For each pair, how far the most foreign colours of either are from any near that place in the other.

    It is in their own colours' standard deviations. Two facings of one product in one light have about 1.
    """
    both = np.moveaxis(_colours(np.stack([layouts, others]))[..., 1:], (-1, 1), (0, -1)).copy()
    inner = both[:, :, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]  # channels x 2 x height x width x pairs
    both -= inner.mean(axis=(2, 3), keepdims=True)
    nearest = np.full(inner.shape[1:], np.inf, np.float32)
    for top, left in np.ndindex(2 * _MARGIN + 1, 2 * _MARGIN + 1):
        shifted = both[:, ::-1, top : top + _PATCH.height, left : left + _PATCH.width]
        np.minimum(nearest, np.square(inner - shifted).sum(axis=0), out=nearest)
    worst = np.sort(nearest.reshape(2, math.prod(_PATCH), len(layouts)), axis=1)[:, -_CLASHING:]
    spread = np.sqrt(inner.var(axis=(2, 3)).sum(axis=0)).mean(axis=0)
    return np.asarray(np.sqrt(worst).mean(axis=1).max(axis=0) / (spread + _LEAST_SPREAD))


def _colours(layouts: NDArray[np.uint8]) -> np.ndarray:
    return np.asarray(_LOGARITHMS.take(layouts).reshape(-1, 3) @ _OPPONENTS).reshape(layouts.shape)


def _standard(patches: np.ndarray) -> np.ndarray:
    """Flat patches, changed in place to have length 1 and each channel's mean at 0."""
    patches -= (patches @ _CHANNELS.T) @ _CHANNELS
    patches *= (np.einsum("nd,nd->n", patches, patches) + 1e-3)[:, None] ** -0.5
    return patches
