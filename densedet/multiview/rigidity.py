"""Whether the objects of two views have moved only as a camera's own movement would move them.

Two fixtures of one plan hold the same goods, but each pack leans in its own way. So corners on the objects are followed
to a fraction of a pixel. Unlike whole cells, they still match after a large change of angle, distance or light.
"""

from typing import NamedTuple

import cv2
import numpy as np

from densedet.boxes import Flags, Floats, Size
from densedet.multiview.flow import dense_flow
from densedet.multiview.geometry import epipolar_distances, inverse, local_steps, warp_points
from densedet.multiview.small_copy import SmallCopy, same_colours

_WINDOW = 9
_OFFSETS = np.indices((_WINDOW, _WINDOW), np.float32).reshape(2, -1).T - _WINDOW // 2
_FREE = 8
"""Any so many correspondences fit some movement of a camera."""


class RigidityThresholds(NamedTuple):
    corners: int = 400
    fewest: int = 40
    correlation: float = 0.7
    """So many corners are sought, so many must be found again, and each must correlate so well."""
    error: float = 0.5
    """How far an inlier may lie from its epipolar line, in pixels of the coarser view."""
    likeness: tuple[float, ...] = (0.82, 0.86, 0.9)
    found: tuple[float, ...] = (0.25, 0.5, 0.8)
    """By their median correlation, the share that must be found again. If the views are so alike that corners match
    this well, those that do not are of other objects."""
    in_bands: float = 0.2
    """The share of inliers that the corners need in three of four horizontal bands. One like shelf proves nothing."""


RIGIDITY = RigidityThresholds()


class Rigidity(NamedTuple):
    ratio: float
    """Of the corners that were found again, the share that fit one fundamental matrix."""
    correspondences: Floats
    """N x 2 x 2: those corners, in the first view and in the second."""


def rigidity(first: SmallCopy, second: SmallCopy, homography: Floats) -> Rigidity:
    """`homography` leads roughly from the first view to the second."""
    scale = abs(np.linalg.det(local_steps(homography, np.divide(first.size, 2)))) ** 0.5
    if scale <= 1:
        return _of_coarser(first, second, homography, scale)
    ratio, ends = _of_coarser(second, first, inverse(homography), 1 / scale)
    return Rigidity(ratio, ends[:, ::-1])


def _of_coarser(finer: SmallCopy, coarser: SmallCopy, homography: Floats, scale: float) -> Rigidity:
    none, on_objects = Rigidity(0, np.empty((0, 2, 2))), np.zeros(coarser.grey.shape, np.uint8)
    for x1, y1, x2, y2 in coarser.features.objects[: coarser.features.clear].tolist():
        on_objects[y1:y2, x1:x2] = 1
    on_objects[
        cv2.warpPerspective(np.ones_like(finer.grey), homography, coarser.size, flags=cv2.INTER_NEAREST) == 0
    ] = 0
    x, y, width, height = cv2.boundingRect(on_objects)
    if min(width, height) < 2 * _WINDOW:
        return none
    part = np.s_[y : y + height, x : x + width]
    corners = cv2.goodFeaturesToTrack(coarser.grey[part], RIGIDITY.corners, 0.01, 5, mask=on_objects[part])
    if corners is None:
        return none

    into_part = np.array([[1, 0, -x], [0, 1, -y], [0, 0, 1]]) @ homography
    smooth = cv2.GaussianBlur(finer.grey, (0, 0), 0.5 * (scale**-2 - 1) ** 0.5) if scale < 0.85 else finer.grey
    laid = cv2.warpPerspective(smooth, into_part, Size(width, height), borderMode=cv2.BORDER_REPLICATE)
    here = corners[:, 0]
    there, likeness = _followed(_evenly_lit(coarser.grey[part]), _evenly_lit(laid), here)
    if (found := likeness > RIGIDITY.correlation).sum() < RIGIDITY.fewest:
        return none
    if found.mean() < np.interp(np.median(likeness[found]), RIGIDITY.likeness, RIGIDITY.found):
        return none
    fits = found.copy()
    fits[found] = _inliers(here[found], there[found])
    ends = np.stack([warp_points(there, inverse(into_part)), here + np.array([x, y])], axis=1)
    if fits.any():
        fits[fits] = same_colours(finer.tint_at(ends[fits, 0]), coarser.tint_at(ends[fits, 1]))
    bands = np.array_split(fits[np.argsort(here[:, 1])], 4)
    spread = min(sorted(band.mean() for band in bands)[1] / RIGIDITY.in_bands, 1)
    return Rigidity(float(spread * max(fits.sum() - _FREE, 0) / (found.sum() + _FREE)), ends[fits])


def _evenly_lit(grey: np.ndarray) -> np.ndarray:
    detail = grey - cv2.blur(grey.astype(np.float32), (9, 9))
    return np.asarray(cv2.convertScaleAbs(detail / (cv2.blur(np.abs(detail), (15, 15)) + 3), alpha=32, beta=128))


def _followed(picture: np.ndarray, other: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, Floats]:
    """Where N x 2 points of a picture lie in the other, and how well each correlates there."""
    guess = points + dense_flow(picture, other)[*points.astype(int).T[::-1]]
    moved = cv2.calcOpticalFlowPyrLK(
        picture, other, points, guess, winSize=(_WINDOW, _WINDOW), maxLevel=0, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )[0]
    one, another = (
        cv2.remap(pixels, at[:, None] + _OFFSETS, None, cv2.INTER_LINEAR).astype(float)
        for pixels, at in ((picture, points), (other, moved))
    )
    one, another = one - one.mean(axis=1, keepdims=True), another - another.mean(axis=1, keepdims=True)
    energy = (one * one).sum(axis=1) * (another * another).sum(axis=1)
    return moved, (one * another).sum(axis=1) / np.sqrt(energy + 1)


def _inliers(points: np.ndarray, others: np.ndarray) -> Flags:
    try:
        fundamental = cv2.findFundamentalMat(points, others, cv2.USAC_FAST, 0.6 * RIGIDITY.error, 0.99, 200)[0]
    except cv2.error:  # every sample was degenerate
        fundamental = None
    return epipolar_distances(points, others, fundamental) < RIGIDITY.error
