"""How one photo lies on another, and whether they show the same shelves.

Like objects give matching keypoints wherever they stand, so those only propose homographies. Each is judged by the
pixels of the whole overlap. Two shelves that are filled to one plan even look the same there, but their products stand
a little differently, and no movement of a camera explains that.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from densedet.boxes import Flags, Floats, Size
from densedet.multiview.features import LocalFeatures
from densedet.multiview.flow import bent, dense_flow
from densedet.multiview.geometry import (
    TwoView,
    corners_of,
    epipolar_distances,
    inverse,
    local_steps,
    perspective,
    share_in_view,
    similarity,
    warp_boxes,
    warp_points,
)
from densedet.multiview.matching import match_features
from densedet.multiview.rigidity import rigidity
from densedet.multiview.small_copy import SmallCopy, same_colours

_CELL = 20
"""The side of the squares that are compared."""


class RegistrationThresholds(NamedTuple):
    """Lengths are in pixels of the small copies."""

    rivals: int = 3
    fewest_matches: int = 8
    tolerance: float = 12
    """The homographies that RANSAC proposes, the matches that each must fit, and within what distance."""
    narrow: float = 25
    """Points that spread less than this, across or down, say little about perspective."""
    parallax: float = 15
    """How far a cell may lie from where the homography puts it."""
    textured: float = 40
    correlation: float = 0.6
    """A cell's least variance of detail, and the correlation from which two agree."""
    fewest_cells: int = 12
    background: float = 0.2
    """The weight of a cell with no object in it. All the shelving of a chain looks the same."""
    epipolar_error: float = 0.47
    """How far an inlier may lie from its epipolar line."""
    refit: tuple[float, float] = (0.3, 0.75)
    settled: float = 0.9
    """Between these photometric ratios a homography is fitted again, and above the last no rival is tried."""
    second_look: tuple[float, float] = (0.3, 0.6)
    """Likewise between these rigid ratios."""


REGISTRATION = RegistrationThresholds()


class Registration(NamedTuple):
    geometry: TwoView
    """Of the small copies, and without their keys."""
    overlap: "Overlap"
    agreeing: Flags
    """Which of its cells look the same."""

    def in_photos(self, first: LocalFeatures, second: LocalFeatures) -> TwoView:
        """The geometry in the pixels of the photos themselves."""
        one, other, ends = first.to_photo, second.to_photo, self.geometry.correspondences
        ends = np.stack([warp_points(ends[:, 0], one), warp_points(ends[:, 1], other)], axis=1)
        return replace(self.geometry, homography=other @ self.geometry.homography @ inverse(one), correspondences=ends)


class Overlap:
    """The first view laid on the second, and then bent to fit it. Its maps have half the views' resolution."""

    def __init__(
        self, first: SmallCopy, second: SmallCopy, homography: Floats, start: np.ndarray, cells: np.ndarray
    ) -> None:
        self.start, self._cells = start, cells
        (x, y), (width, height) = start, cells * _CELL
        shifted = np.array([[1, 0, -x], [0, 1, -y], [0, 0, 1]]) @ homography
        self._first = cv2.warpPerspective(first.grey, shifted, (width, height), borderMode=cv2.BORDER_REPLICATE)
        self._second = second.grey[y : y + height, x : x + width]
        one, other = cv2.pyrDown(self._first), cv2.pyrDown(self._second)
        flow = dense_flow(other, one)
        a, b = _detail(bent(one, flow)), _detail(other)
        self.moments = a * a, b * b, a * b
        self.shifts = 2 * self.in_cells(flow)
        self.centres = (np.indices(cells[::-1].tolist())[::-1].reshape(2, -1).T + 0.5) * _CELL + start

    def in_cells(self, values: np.ndarray) -> Floats:
        means = cv2.resize(values, self._cells.tolist(), interpolation=cv2.INTER_AREA)
        return np.asarray(means, np.float64).reshape(-1, *values.shape[2:])

    def aligned(self, agreeing: Flags) -> tuple[np.ndarray, np.ndarray]:
        """Both views at full resolution. The first is bent only as the `agreeing` squares ask."""
        weights, shape = agreeing.reshape(self._cells[::-1]).astype(float), self._second.shape[::-1]

        def spread(values: Floats) -> Floats:
            near, far = (cv2.GaussianBlur(weights * values.reshape(weights.shape), (0, 0), reach) for reach in (0.6, 4))
            return np.asarray(near + 0.01 * far + 1e-9 * values[agreeing].mean())

        whole = spread(np.ones(len(agreeing)))
        flow = np.dstack([spread(each) / whole for each in self.shifts.T]).astype(np.float32)
        return bent(self._first, cv2.resize(flow, shape)), self._second

    def exact_shifts(self, cells: Flags) -> Floats:
        """To a small part of a pixel."""
        points = (self.centres[cells] - self.start).astype(np.float32)
        found = cv2.calcOpticalFlowPyrLK(  # type: ignore[call-overload]
            *(cv2.addWeighted(each, 1, cv2.blur(each, (9, 9)), -1, 128) for each in (self._second, self._first)),
            points,
            points + self.shifts[cells].astype(np.float32),
            winSize=(14, 14),
            maxLevel=0,
            criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 0.03),
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )[0]
        return np.asarray(found - points, np.float64)


def _detail(grey: np.ndarray) -> np.ndarray:
    pixels = grey.astype(np.float32)
    return np.asarray(pixels - cv2.blur(pixels, (7, 7)))


def correlation(first: Floats, second: Floats, both: Floats) -> Floats:
    """From the means of `Overlap.moments`."""
    return np.asarray(both / np.sqrt((first + 2) * (second + 2)))


def register(first: SmallCopy, second: SmallCopy, *, restocked: bool = False) -> Registration | None:
    """That of the best rival homography, or None if none fits. If `restocked`, what is bare in one photo is ignored."""
    best = None
    for homography in _proposals(first, second):
        found = _examine(first, second, homography, restocked)
        # The matches may all have lain in one part of the overlap.
        if found and REGISTRATION.refit[0] < found.geometry.photometric < REGISTRATION.refit[1]:
            found = _better(found, _examine(first, second, found.geometry.homography, restocked))
        if (best := _better(best, found)) and best.geometry.photometric > REGISTRATION.settled:
            break
    return best


def closely_examined(first: SmallCopy, second: SmallCopy, found: Registration) -> Registration:
    """With its `rigid` ratio, which costs twice as much as the rest. If that is high, its corners replace the cells."""
    geometry = found.geometry
    ratio, ends = rigidity(first, second, geometry.homography)
    if (
        REGISTRATION.second_look[0] < ratio < REGISTRATION.second_look[1]
        and (refitted := _fitted(ends, first.size)) is not None
    ):
        ratio, ends = max((ratio, ends), rigidity(first, second, refitted), key=lambda each: each[0])
    if ratio > REGISTRATION.second_look[0] and (refitted := _fitted(ends, first.size)) is not None:
        geometry = replace(geometry, homography=refitted, correspondences=ends)
    return found._replace(geometry=replace(geometry, rigid=ratio))


def _better(one: Registration | None, other: Registration | None) -> Registration | None:
    return max(filter(None, (one, other)), key=lambda found: found.geometry.support, default=None)


def _proposals(first: SmallCopy, second: SmallCopy) -> Iterator[Floats]:
    matches, fewest = match_features(first.features, second.features), REGISTRATION.fewest_matches
    tolerance = REGISTRATION.tolerance
    for _ in range(REGISTRATION.rivals):
        if len(matches) < fewest:
            return
        ends = matches[:, 0].copy(), matches[:, 1].copy()
        rough, inliers = cv2.estimateAffinePartial2D(*ends, ransacReprojThreshold=tolerance, refineIters=0)
        if rough is None or (fits := inliers.ravel() > 0).sum() < fewest:
            return
        for _ in range(5):
            if (homography := _fitted(matches[fits], first.size)) is None:
                break
            count, fits = fits.sum(), np.linalg.norm(warp_points(ends[0], homography) - ends[1], axis=1) < tolerance
            if fits.sum() < 1.1 * count:
                break
        if homography is not None:
            yield homography
            fewest = max(fewest, fits.sum() // 3)
        matches = matches[~fits & (inliers.ravel() == 0)]


def _fitted(ends: Floats, size: Size) -> Floats | None:
    """A homography that a camera could give, if one fits."""
    if len(ends) < REGISTRATION.fewest_matches:
        return None
    some, middle = ends[:: len(ends) // 100 + 1], ends[:, 0].mean(axis=0)
    homography = similarity(some[:, 0], some[:, 1])
    if some[:, 0].std(axis=0).min() < REGISTRATION.narrow:  # held in shape by a few made-up points around it
        around = middle + 4 * REGISTRATION.narrow * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
        some = np.concatenate([some, np.stack([around, warp_points(around, homography)], axis=1)])
    free = cv2.findHomography(some[:, 0], some[:, 1])[0] if len(ends) >= 2 * REGISTRATION.fewest_matches else None
    if free is not None and perspective(free.astype(float), size) < 3:
        homography = free.astype(float)
    steps = local_steps(homography, middle)
    most, least = np.linalg.svd(steps, compute_uv=False)
    return homography if np.linalg.det(steps) > 0 and most < 2.5 * least and least > 0.2 and most < 5 else None


def _examine(first: SmallCopy, second: SmallCopy, homography: Floats, restocked: bool) -> Registration | None:
    outline = warp_points(corners_of(first.size), homography)
    start, stop = outline.min(axis=0).clip(0, second.size), outline.max(axis=0).clip(0, second.size)
    if (cells := (stop - start).astype(int) // _CELL).min() < 1:
        return None
    overlap = Overlap(first, second, homography, (start + stop - cells * _CELL).astype(int) // 2, cells)
    back, centres = inverse(homography), overlap.centres
    sources = warp_points(centres + overlap.shifts, back)
    one, other, both = map(overlap.in_cells, overlap.moments)
    judged = (np.minimum if restocked else np.maximum)(one, other) > REGISTRATION.textured
    middle = np.divide(first.size, 2)
    judged &= (np.abs(warp_points(centres, back) - middle) < middle - _CELL / 4).all(1)
    alike = judged & (correlation(one, other, both) > REGISTRATION.correlation)
    alike &= np.linalg.norm(overlap.shifts, axis=1) < REGISTRATION.parallax
    if alike.sum() >= REGISTRATION.fewest_cells:
        alike[alike] = same_colours(first.tint_at(sources[alike]), second.tint_at(centres[alike]))
    if alike.sum() < REGISTRATION.fewest_cells:
        return None

    occupied = first.occupied_at(sources) | second.occupied_at(centres)
    weights = np.where(occupied, 1, REGISTRATION.background) * judged.astype(float)
    laid = centres[alike] + overlap.exact_shifts(alike)
    ends = np.stack([warp_points(laid, back), centres[alike]], axis=1)
    refitted = _fitted(ends, first.size)
    # Any few correspondences fit some movement of a camera, so they prove nothing.
    rigid = weights[alike] @ _epipolar_inliers(centres[alike], laid) * max(1 - 8 / alike.sum(), 0)
    geometry = TwoView(
        *("", "", homography if refitted is None else refitted, ends),
        photometric=float(weights @ alike / weights.sum()),
        weakest_band=_weakest_band(weights, alike),
        epipolar=float(rigid / weights.sum()),
        overlap=max(_extent(first, second, homography), _extent(second, first, back)),
    )
    return Registration(geometry, overlap, alike)


def _extent(view: SmallCopy, other: SmallCopy, homography: Floats) -> float:
    return float(share_in_view(warp_boxes(np.array([[0, 0, *view.size]]), homography), other.size)[0])


def _epipolar_inliers(points: Floats, others: Floats) -> Flags:
    """Which pairs fit one fundamental matrix, or one plane: a column or two of them decide no such matrix."""
    curved = np.c_[points, np.ones(len(points)), points * points[:, 1:] / 1000]

    def off_line(kept: Flags) -> Floats:
        return epipolar_distances(points, others, cv2.findFundamentalMat(points[kept], others[kept], cv2.FM_8POINT)[0])

    def off_plane(kept: Flags) -> Floats:
        fit = np.linalg.lstsq(curved[kept], others[kept], rcond=None)[0]
        return np.asarray(np.linalg.norm(curved @ fit - others, axis=1))

    def fitting(distances_from: Callable[[Flags], Floats], *shares: float) -> Flags:
        """Fitted again and again, to those shares of the pairs that fit best."""
        distances = distances_from(np.ones(len(points), bool))
        for share in shares:
            distances = distances_from(distances <= np.sort(distances)[int(len(points) * share)])
        return distances < REGISTRATION.epipolar_error

    return max(fitting(off_line, 0.8), fitting(off_plane, 0.8, 0.6, 0.6), key=np.count_nonzero)


def _weakest_band(weights: Floats, alike: Flags) -> float:
    """The squares are in reading order."""
    total, agreeing = np.cumsum(weights), np.cumsum(weights * alike)
    eighths = np.interp(np.linspace(0, total[-1], 9), np.r_[0, total], np.r_[0, agreeing])
    return float((eighths[2:] - eighths[:-2]).min() * 4 / total[-1])
