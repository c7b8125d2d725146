"""What a photo is recognised by: corners with binary descriptors, and a small copy to compare pixels with."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from densedet.boxes import Detections, Size, rescaled, typical_side

_PIXELS, _MOST, _PRODUCT_SIDE = 270_000, 0.6, 26
"""The small copy has this many pixels and at most this share of the picture's, unless its products need more."""
TINT_STEP, TINT_UNIT = 8, 50
_LEVELS, _STEP = (320, 220, 160, 100), 1.35
"""The corners sought at each level of the pyramid, and how much smaller each is than the one before."""
_BORDER = 9
FAINT_SCORE, _CLEAR_SCORE = 0.15, 0.3


@dataclass(frozen=True, eq=False)
class Landmarks:
    photo: Size
    points: np.ndarray
    """N x 2 `uint16`, in the small copy."""
    descriptors: np.ndarray
    """N x 4 `uint64`. They are ORB's, but upright: photos of shelves are."""
    products: np.ndarray
    """N x 4 `uint16`: the detections from `FAINT_SCORE`, in the small copy and best first."""
    clear: int
    """How many of them are likely to be products."""
    jpeg: bytes
    """The small copy, in grey."""
    tints: np.ndarray
    """Every `TINT_STEP` pixels of it, red and blue against green: `int8` logarithms, which exposure changes little."""


def find_landmarks(picture: Image.Image, photo: Size, detections: Detections) -> Landmarks:
    """`picture` is the `photo` at any size. `detections` are in the photo's pixels."""
    cv2.setNumThreads(1)  # photos are already spread over the cores
    products = detections.counted(_CLEAR_SCORE).boxes
    side = typical_side(products) * picture.width / photo.width if len(products) else np.inf
    factor = max(min(_PIXELS / (picture.width * picture.height), _MOST) ** 0.5, _PRODUCT_SIDE / max(side, 1))
    size = Size(*picture.size).scaled(min(factor, 1))
    whole = max(int(picture.width / size.width + 0.2), 1)  # what is then left to shrink is too little to alias
    grey = cv2.resize(np.asarray(picture.convert("L").reduce(whole)), size)
    colours = np.asarray(picture.reduce(max(round(TINT_STEP * picture.width / size.width), 1)))
    logs = np.log(cv2.blur(cv2.resize(colours, size.scaled(1 / TINT_STEP)), (3, 3)) + np.float32(25))
    return Landmarks(
        photo,
        *_corners(grey),
        products=rescaled(detections.counted(FAINT_SCORE).boxes, photo, size).round().astype(np.uint16),
        clear=len(products),
        jpeg=cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 70])[1].tobytes(),
        tints=((logs[..., ::2] - logs[..., 1:2]) * TINT_UNIT).round().astype(np.int8),
    )


def _corners(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Kept apart from each other, so that any part of the photo has some."""
    orb = cv2.ORB.create(edgeThreshold=_BORDER, nlevels=1)
    halved = max(grey.size, _PIXELS) / 2  # the finest corners cost the most, and a new view keeps the fewest of them
    level = cv2.resize(grey, Size(*grey.shape[::-1]).scaled(min(halved / grey.size, 1) ** 0.5))
    points, descriptors = [np.empty((0, 2))], [np.empty((0, 32), np.uint8)]
    for count in (round(each * max(grey.size / _PIXELS, 1)) for each in _LEVELS):
        if min(level.shape) < 4 * _BORDER:
            break
        found = cv2.goodFeaturesToTrack(level, count, 0.003, 0.4 * (level.size / count) ** 0.5)
        spots = [] if found is None else [cv2.KeyPoint(x, y, 31) for x, y in found[:, 0].tolist()]
        kept, described = orb.compute(level, spots)
        if kept:
            points.append(np.add(cv2.KeyPoint.convert(kept), 0.5) * np.divide(grey.shape, level.shape)[::-1] - 0.5)
            descriptors.append(np.asarray(described, np.uint8))
        level = cv2.resize(level, None, fx=1 / _STEP, fy=1 / _STEP)
    return np.concatenate(points).round().astype(np.uint16), np.concatenate(descriptors).view(np.uint64)
