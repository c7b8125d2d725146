"""Two-view geometry: points and boxes, warped from one photo into another by a 3 x 3 homography."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from densedet.boxes import Floats, Size, areas_of
from densedet.compiled import compiled

IN_VIEW = 0.6
"""The share of a box that a photo must show."""
_MOST_USED, _NONE = 200, np.empty((0, 2, 2))


@dataclass(frozen=True, eq=False)
class TwoView:
    """How one photo lies on another, in their own pixels. The ratios are of the overlap's textured cells."""

    first: str
    second: str
    """Their content keys."""
    homography: Floats
    """From the first to the second."""
    correspondences: Floats
    """N x 2 x 2: spots that look the same, in the first and in the second."""
    photometric: float = 0
    """The inlier ratio of the cells that look the same."""
    weakest_band: float = 0
    """That ratio in the horizontal quarter of the overlap where it is least."""
    epipolar: float = 0
    """That of the cells which also have moved as only the camera's own movement would move them."""
    overlap: float = 0
    """The overlap's share of the photo of which it takes up more."""
    rigid: float = 0
    """As in `Rigidity`, or 0 where the cells left no doubt."""

    @property
    def support(self) -> float:
        """Of two rivals, that with more is right."""
        return self.photometric + self.epipolar

    def reversed(self) -> Self:
        back, ends = inverse(self.homography), self.correspondences[:, ::-1]
        return replace(self, first=self.second, second=self.first, homography=back, correspondences=ends)

    def warp(self, boxes: Floats) -> Floats:
        """N x 4 in the second photo. A scene is not flat, so each also shifts as the correspondences near it do."""
        return warp_boxes(boxes, self.homography, self.correspondences[:: len(self.correspondences) // _MOST_USED + 1])


def warp_points(points: Floats, homography: Floats) -> Floats:
    """The points in the other photo, in any shape that ends in 2. One beyond the horizon lands far outside."""
    moved = points @ homography[:, :2].T + homography[:, 2]
    return np.asarray(moved[..., :2] / np.maximum(moved[..., 2:], 1e-9))


def warp_boxes(boxes: Floats, homography: Floats, correspondences: Floats = _NONE) -> Floats:
    """N x 4, warped by the middles of their sides, so that a slight turn does not make them larger."""
    moved = np.array(boxes, np.float64, order="C")
    _move(moved, np.array(homography, np.float64, order="C"), np.array(correspondences, np.float64, order="C"))
    return moved


@compiled
def _point(x: float, y: float, h: Floats) -> tuple[float, float]:
    depth = max(h[2, 0] * x + h[2, 1] * y + h[2, 2], 1e-9)
    return (h[0, 0] * x + h[0, 1] * y + h[0, 2]) / depth, (h[1, 0] * x + h[1, 1] * y + h[1, 2]) / depth


@compiled
def _move(boxes: Floats, h: Floats, ends: Floats) -> None:
    """In place. The correspondences' second `ends` become their shifts."""
    for n in range(len(ends)):
        x, y = _point(ends[n, 0, 0], ends[n, 0, 1], h)
        ends[n, 1, 0] -= x
        ends[n, 1, 1] -= y
    for at in range(len(boxes)):
        x1, y1, x2, y2 = boxes[at, 0], boxes[at, 1], boxes[at, 2], boxes[at, 3]
        x, y, across, down, weights = (x1 + x2) / 2, (y1 + y2) / 2, 0.0, 0.0, 1e-300
        for n in range(len(ends)):
            weight = 1 / ((x - ends[n, 0, 0]) ** 2 + 4 * (y - ends[n, 0, 1]) ** 2 + (x2 - x1) * (y2 - y1) + 1) ** 2
            across, down, weights = across + weight * ends[n, 1, 0], down + weight * ends[n, 1, 1], weights + weight
        (a, b), (c, d), (e, f), (g, k) = _point(x1, y, h), _point(x2, y, h), _point(x, y1, h), _point(x, y2, h)
        boxes[at, 0], boxes[at, 2] = min(a, c, e, g) + across / weights, max(a, c, e, g) + across / weights
        boxes[at, 1], boxes[at, 3] = min(b, d, f, k) + down / weights, max(b, d, f, k) + down / weights


def similarity(points: Floats, targets: Floats) -> Floats:
    """The shift, turn and change of scale that best takes the points to their targets."""
    here, there = points @ (1, 1j), targets @ (1, 1j)
    factor = np.vdot(here - here.mean(), there) / (here.var() * len(here) + 1e-9)
    shift = there.mean() - factor * here.mean()
    return np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag], [0, 0, 1]])


def local_steps(homography: Floats, point: Floats) -> Floats:
    """2 x 2: what becomes of a step to the right from a point, and of one down."""
    return warp_points(point + np.eye(2), homography) - warp_points(point, homography)


def epipolar_distances(points: Floats, others: Floats, fundamental: np.ndarray | None) -> Floats:
    """How far each of the others lies from its point's epipolar line. Without a matrix, endlessly far."""
    if fundamental is None:
        return np.full(len(points), np.inf)
    lines = points @ fundamental[:, :2].T + fundamental[:, 2]
    return np.asarray(np.abs((lines[:, :2] * others).sum(axis=1) + lines[:, 2]) / (np.hypot(*lines.T[:2]) + 1e-12))


def inverse(homography: Floats) -> Floats:
    return np.asarray(np.linalg.inv(homography), np.float64)


def corners_of(photo: Size) -> Floats:
    return np.asarray(np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]]) * photo)


def perspective(homography: Floats, photo: Size) -> float:
    """How much farther off it puts one corner of a photo than another."""
    depths = corners_of(photo) @ homography[2, :2] + homography[2, 2]
    return float(depths.max() / depths.min()) if depths.min() > 0 else np.inf


def centres(boxes: Floats) -> Floats:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def shared_sides(boxes: Floats, others: Floats) -> tuple[Floats, Floats]:
    """N x M twice: the width and the height that each box has in common with each of the others."""
    width, height = (
        np.minimum(boxes[:, None, end], others[:, end]) - np.maximum(boxes[:, None, start], others[:, start])
        for start, end in ((0, 2), (1, 3))
    )
    return width.clip(0), height.clip(0)


def covered(boxes: Floats, others: Floats) -> Floats:
    """The share of each box that the others take up."""
    return np.asarray(np.multiply(*shared_sides(boxes, others)).sum(axis=1) / (areas_of(boxes) + 1e-9))


def share_in_view(boxes: Floats, photo: Size) -> Floats:
    return areas_of(boxes.clip(0, (*photo, *photo))) / np.maximum(areas_of(boxes), 1e-9)
