"""Pictures that differ by a known homography."""

import cv2
import numpy as np
from PIL import Image

from densedet.boxes import Detections, Size
from densedet.multiview.features import extract_features

SIZE = Size(900, 640)
SHIFT = np.array([[1, 0, -300.0], [0, 1, 14], [0, 0, 1]])


def scene(seed):
    """Rectangles of all sizes and colours, so that no part repeats another."""
    rng, pixels = np.random.default_rng(seed), np.full((*SIZE[::-1], 3), 128, np.uint8)
    for side in np.geomspace(120, 8, 2500):
        (x, y), (width, height) = rng.integers(0, SIZE), (side * rng.uniform(0.4, 1, 2)).astype(int)
        pixels[y : y + height, x : x + width] = rng.integers(0, 256, 3)
    return pixels


def warped(pixels, homography):
    return cv2.warpPerspective(pixels, homography, SIZE, borderValue=(90, 90, 90))


def features(pixels, turns=0):
    return extract_features(Image.fromarray(pixels), SIZE, Detections.of(), turns)
