"""Local features: keypoints with binary descriptors, and a small copy of the photo to compare pixels with."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from densedet.boxes import Detections, Size, rescaled, typical_side
from densedet.media.one_thread import one_opencv_thread
from densedet.media.pixels import rgbx_of, shrunk

TINT_STEP, TINT_UNIT = 8, 50
_BORDER = 9


class FeatureThresholds(NamedTuple):
    pixels: int = 270_000
    most_share: float = 0.6
    object_side: int = 26
    """The small copy has so many pixels, and at most this share of the picture's, unless objects need more."""
    keypoints: tuple[int, ...] = (320, 220, 160, 100)
    level_step: float = 1.35
    """How many are sought at each level of the pyramid, and how much smaller each level is than the one before."""
    apart: float = 0.2
    weakest: float = 0.003
    """The least distance of two keypoints, as a share of an even spacing, and their least relative strength."""
    faint_score: float = 0.15
    clear_score: float = 0.3
    """From these scores a detection is kept, and is likely to be an object."""
    level: float = 6
    """A smaller roll, in degrees, is taken as none."""


FEATURES = FeatureThresholds()


@dataclass(frozen=True, eq=False)
class LocalFeatures:
    photo: Size
    size: Size
    """Of the small copy."""
    points: np.ndarray
    """N x 2 `uint16`, in the small copy."""
    descriptors: np.ndarray
    """N x 4 `uint64`. They are ORB's, but turned by their `rolls`: a scene's objects stand one way up."""
    rolls: np.ndarray
    """N `int16`: by how many degrees the scene was taken to be turned clockwise."""
    objects: np.ndarray
    """N x 4 `uint16`: the detections from `faint_score`, in the small copy and best first."""
    clear: int
    """How many of them are likely to be objects."""
    jpeg: bytes
    """The small copy, in grey."""
    tints: np.ndarray
    """Every `TINT_STEP` pixels of it, red and blue against green: `int8` logarithms, which exposure changes little."""

    @property
    def level_points(self) -> np.ndarray:
        """N x 2: `points`, with their rolls undone."""
        cos, sin, (x, y) = np.cos(np.radians(self.rolls)), np.sin(np.radians(self.rolls)), self.points.T
        return np.column_stack([x * cos + y * sin, y * cos - x * sin])

    @property
    def to_photo(self) -> np.ndarray:
        """The homography from the small copy's pixels to the photo's."""
        return np.diag([*np.divide(self.photo, self.size), 1])


@one_opencv_thread
def extract_features(picture: Image.Image, photo: Size, detections: Detections, turns: int = 0) -> LocalFeatures:
    """Of `picture`, which is the `photo` at any size, after so many quarter turns anticlockwise from upright.

    `detections` are in the photo's pixels. A photo that seems turned may be upright after all, so it gets both kinds of
    keypoints.
    """
    objects = detections.counted(FEATURES.clear_score).boxes
    side = typical_side(objects) * picture.width / photo.width if len(objects) else np.inf
    factor = max(
        min(FEATURES.pixels / (picture.width * picture.height), FEATURES.most_share) ** 0.5,
        FEATURES.object_side / max(side, 1),
    )
    size = Size(*picture.size).scaled(min(factor, 1))
    pixels = rgbx_of(picture)
    grey = shrunk(cv2.cvtColor(pixels, cv2.COLOR_RGBA2GRAY), size)
    slant = _slant(grey)
    keypoints = (_keypoints(grey, roll) for roll in sorted({slant, slant - 90 * turns}))
    points, descriptors, rolls = map(np.concatenate, zip(*keypoints, strict=True))
    return LocalFeatures(
        photo,
        size,
        points,
        descriptors,
        rolls,
        objects=rescaled(detections.counted(FEATURES.faint_score).boxes, photo, size).round().astype(np.uint16),
        clear=len(objects),
        jpeg=cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 70])[1].tobytes(),
        tints=_tints(pixels, size.scaled(1 / TINT_STEP)),
    )


def _tints(pixels: np.ndarray, size: Size) -> np.ndarray:
    """Sixteen points of each cell are enough, since its neighbours are averaged in."""
    cells = cv2.blur(shrunk(cv2.resize(pixels, size.scaled(4)), size), (3, 3))
    red, green, blue, _ = (np.log(channel + np.float32(25)) for channel in cv2.split(cells))
    return np.dstack([((log - green) * TINT_UNIT).round().astype(np.int8) for log in (red, blue)])


def _slant(grey: np.ndarray) -> int:
    """From -45 to 45 degrees: that of its lines, which are mostly level or plumb in the scene."""
    small = cv2.pyrDown(grey)
    across, down = (cv2.Scharr(small, cv2.CV_32F, *order)[::2, ::2].ravel() for order in ((1, 0), (0, 1)))
    doubled = np.square(across + np.complex64(1j) * down)
    degrees = float(np.angle(np.sum(doubled * doubled / (np.abs(doubled) + 1)), deg=True)) / 4
    return round(degrees) * (abs(degrees) > FEATURES.level)


def _keypoints(grey: np.ndarray, roll: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """N x 2 points, their N x 4 descriptors and N rolls. They lie apart, so that any part of the photo has some."""
    orb = cv2.ORB.create(edgeThreshold=_BORDER, nlevels=1)
    halved = (
        max(grey.size, FEATURES.pixels) / 2
    )  # the finest keypoints cost the most, and a new view keeps the fewest of them
    levels = [cv2.resize(grey, Size(*grey.shape[::-1]).scaled(min(halved / grey.size, 1) ** 0.5))]
    while len(levels) < len(FEATURES.keypoints) and min(levels[-1].shape) >= 4 * _BORDER:
        levels.append(cv2.resize(levels[-1], None, fx=1 / FEATURES.level_step, fy=1 / FEATURES.level_step))
    strengths = [cv2.cornerMinEigenVal(level, 3) for level in levels[1:]]
    points, descriptors = [np.empty((0, 2))], [np.empty((0, 32), np.uint8)]
    # The first level is as large as the others together, so it borrows the second's keypoints.
    for level, strength, count in zip(levels, strengths[:1] + strengths, FEATURES.keypoints, strict=False):
        found = _strongest(strength, round(count * max(grey.size / FEATURES.pixels, 1)))
        spots: Any = _moved(found, strength, level).astype(np.float32)  # OpenCV's stubs know only lists
        keypoints = cv2.KeyPoint.convert(spots, 31)
        for keypoint in keypoints if roll else ():
            keypoint.angle = roll
        kept, described = orb.compute(level, keypoints)
        if kept:
            points.append(_moved(cv2.KeyPoint.convert(kept), level, grey))
            descriptors.append(np.asarray(described, np.uint8))
    every = np.concatenate(points).astype(np.uint16)
    return every, np.concatenate(descriptors).view(np.uint64), np.full(len(every), roll, np.int16)


def _strongest(strength: np.ndarray, count: int) -> np.ndarray:
    """At most `count` x 2: the highest peaks of a map, each the highest within a square around it."""
    side = 2 * round(FEATURES.apart * (strength.size / count) ** 0.5) + 1
    highest = cv2.dilate(strength, np.ones((side, side), np.uint8))
    peaks = np.flatnonzero((strength == highest) & (strength > FEATURES.weakest * highest.max()))
    y, x = np.divmod(peaks[np.argsort(-strength.take(peaks), kind="stable")[:count]], strength.shape[1])
    return np.column_stack([x, y])


def _moved(points: ArrayLike, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """N x 2: the nearest pixels in the same picture at another size."""
    return np.asarray(np.floor(np.add(points, 0.5) * np.divide(target.shape, source.shape)[::-1]))
