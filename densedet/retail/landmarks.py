"""What a photo is recognised by: corners with binary descriptors, and a small copy to compare pixels with."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from densedet.boxes import Detections, Size, rescaled, typical_side

_PIXELS, _PRODUCT_SIDE = 300_000, 24
"""The small copy has this many pixels, or more if its products would be smaller than this."""
_LEVELS, _STEP = (360, 280, 220, 180), 1.3
"""The corners sought at each level of the pyramid, and how much smaller each level is."""
_BORDER = 12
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


def find_landmarks(picture: Image.Image, photo: Size, detections: Detections) -> Landmarks:
    """`picture` is the `photo` at any size. `detections` are in the photo's pixels."""
    cv2.setNumThreads(1)  # photos are already spread over the cores
    products = detections.counted(_CLEAR_SCORE).boxes
    side = typical_side(products) * picture.width / photo.width if len(products) else np.inf
    factor = max((_PIXELS / (picture.width * picture.height)) ** 0.5, _PRODUCT_SIDE / max(side, 1))
    size = Size(*picture.size).scaled(min(factor, 1))
    small = np.asarray(picture)
    if size.width < picture.width / 2:
        small = cv2.resize(small, size.scaled(2), interpolation=cv2.INTER_AREA)
    small = cv2.cvtColor(cv2.resize(small, size), cv2.COLOR_RGB2BGR)
    points, descriptors = _corners(cv2.cvtColor(small, cv2.COLOR_BGR2GRAY))
    jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 60])[1].tobytes()
    boxes = rescaled(detections.counted(FAINT_SCORE).boxes, photo, size).round().astype(np.uint16)
    return Landmarks(photo, points, descriptors, boxes, len(products), jpeg)


def _corners(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Kept apart from each other, so that any part of the photo has some."""
    orb, level = cv2.ORB.create(edgeThreshold=_BORDER, nlevels=1), cv2.createCLAHE(2, (4, 4)).apply(grey)
    points, descriptors = [np.empty((0, 2))], [np.empty((0, 32), np.uint8)]
    for count in (round(each * max(grey.size / _PIXELS, 1)) for each in _LEVELS):
        if min(level.shape) < 3 * _BORDER:
            break
        found = cv2.goodFeaturesToTrack(level, count, 0.01, 0.4 * (level.size / count) ** 0.5)
        kept, described = orb.compute(level, [] if found is None else cv2.KeyPoint.convert(found[:, 0], size=31))
        if kept:
            points.append((cv2.KeyPoint.convert(kept) + 0.5) * np.divide(grey.shape, level.shape)[::-1] - 0.5)
            descriptors.append(described)
        level = cv2.resize(level, None, fx=1 / _STEP, fy=1 / _STEP)
    return np.concatenate(points).round().astype(np.uint16), np.concatenate(descriptors).view(np.uint64)
