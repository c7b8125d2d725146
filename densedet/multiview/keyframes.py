"""Choosing the few sharp frames of a video that together show all of it, each overlapping the next."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Generic, NamedTuple, Protocol, TypeVar

import cv2
import numpy as np

from densedet.boxes import Floats, Size, areas_of
from densedet.multiview.geometry import inverse, warp_boxes


class KeyframeThresholds(NamedTuple):
    step: tuple[float, float] = (0.25, 0.45)
    """The next keyframe is the sharpest of those that have between these shares of new view."""
    still: float = 0.04
    """Under this share the camera has not moved. It is also what a twice as sharp frame is worth at a pan's end."""
    recent: int = 3
    same: float = 0.1
    """A swaying hand adds no frame that has under this share of new view against so many keyframes before."""
    fewest_points: int = 12


KEYFRAMES = KeyframeThresholds()


class Sampled(Protocol):
    @property
    def grey(self) -> np.ndarray: ...


Frame = TypeVar("Frame", bound=Sampled)


class _View(NamedTuple, Generic[Frame]):
    frame: Frame
    pose: Floats
    """From its pixels to those of the video's first frame."""
    sharpness: float
    """A logarithm to base 2."""

    def novelty(self, other: "_View[Frame]") -> float:
        """The share of one view that the other lacks, in whichever direction that is more."""
        size = Size(*self.frame.grey.shape[::-1])
        whole = np.array([[0.0, 0, *size]])
        moved = warp_boxes(whole, inverse(other.pose) @ self.pose)
        shared = areas_of(moved.clip(0, whole[0, [2, 3, 2, 3]]))[0]
        return float(1 - shared / max(areas_of(moved)[0], areas_of(whole)[0]))


def keyframes(frames: Iterable[Frame]) -> Iterator[Frame]:
    """In order. Only a few frames are held at a time."""
    recent = deque[_View[Frame]](maxlen=KEYFRAMES.recent)
    for view in _stops(_views(frames)):
        if all(view.novelty(other) > (KEYFRAMES.still if other is recent[-1] else KEYFRAMES.same) for other in recent):
            recent.append(view)
            yield view.frame


def _stops(views: Iterator[_View[Frame]]) -> Iterator[_View[Frame]]:
    """One at the start, one after each step, and one wherever the camera turns back or the video ends."""
    if not (first := next(views, None)):
        return
    last, ahead = first, list[_View[Frame]]()
    for view in views:
        if view.novelty(first) > KEYFRAMES.still:
            ahead = [view]
            break
        last = max(last, view, key=lambda each: each.sharpness)
    yield last

    def reach(view: _View[Frame]) -> float:
        return view.novelty(last) + KEYFRAMES.still * view.sharpness

    def merit(view: _View[Frame]) -> tuple[bool, float]:
        novelty = view.novelty(last)
        return (True, view.sharpness) if novelty > KEYFRAMES.step[0] else (False, reach(view))

    for view in views:
        novelty, farthest = view.novelty(last), max(ahead, key=reach)
        if novelty < farthest.novelty(last) - 2 * KEYFRAMES.still:
            yield (last := farthest)
            ahead = []
        elif novelty > KEYFRAMES.step[1]:
            yield (last := max(ahead, key=merit))
            ahead = [farthest] if farthest is not last else []
        ahead = [max([*ahead, view], key=key) for key in (merit, reach)]
    yield from ahead[-1:]


def _views(frames: Iterable[Frame]) -> Iterator[_View[Frame]]:
    before, pose, motion = None, np.eye(3), np.eye(3)
    for frame in frames:
        small = cv2.pyrDown(frame.grey)
        if before is not None:
            motion = _motion(before, small, motion)
            pose = pose @ inverse(np.diag([2, 2, 1]) @ motion @ np.diag([0.5, 0.5, 1]))
        before = small
        # Along the worse direction, since a pan blurs only one.
        detail = min(cv2.norm(cv2.Sobel(frame.grey, cv2.CV_16S, *order, ksize=1)) for order in ((2, 0), (0, 2)))
        yield _View(frame, pose, float(np.log2(detail + 1)))


def _motion(before: np.ndarray, after: np.ndarray, last: Floats) -> Floats:
    """The similarity from one frame to the next. A lost track counts as a whole step, so that nothing is missed."""
    points = cv2.goodFeaturesToTrack(before, 80, 0.01, 8)
    if before.shape != after.shape or points is None or len(points) < KEYFRAMES.fewest_points:
        return last
    moved, found, _ = cv2.calcOpticalFlowPyrLK(before, after, points, None, winSize=(15, 15), maxLevel=4)
    if found.sum() >= KEYFRAMES.fewest_points:
        fitted, inliers = cv2.estimateAffinePartial2D(points[found > 0], moved[found > 0], ransacReprojThreshold=2)
        if fitted is not None and inliers.sum() >= KEYFRAMES.fewest_points and 0.5 < np.linalg.det(fitted[:, :2]) < 2:
            return np.vstack([fitted, [0, 0, 1]])
    return np.array([[1, 0, np.copysign(KEYFRAMES.step[0] * before.shape[1], last[0, 2])], [0, 1, 0], [0, 0, 1]])
