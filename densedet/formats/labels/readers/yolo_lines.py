"""What the numbers of a YOLO line mean, after its class.

They are `cx cy width height`, or a polygon, or a box and its keypoints, in shares of the upright photo. A score and a
track id may follow. Each function takes N x values: all the lines that have one length. A fault raises `ValueError`.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from densedet.boxes import Flags, Floats
from densedet.formats.columns import CENTRE_AND_SIZE, corners
from densedet.formats.labels.box_file import Source

_BOX = "class,cx,cy,width,height"


@dataclass(frozen=True)
class Lines:
    boxes: Floats
    scores: Floats | None
    kind: str = "box"
    unused: tuple[str, ...] = ()


def interpret(values: Floats, counts: Collection[int], keypoints: int | None, source: Source) -> Lines:
    """`counts` are the numbers of values that any line has, and `keypoints` how many a data.yaml declares."""
    count = values.shape[1]
    if count < 4:
        raise ValueError("a line needs a class, a centre x and y, a width and a height (or a polygon)")
    outlines = source.format == "yolo-polygon"
    tracked = not outlines and count == max(counts) == 6 and _are_whole(values[:, -1])
    if keypoints is None and not (outlines or tracked) and count >= 6 and set(counts) <= {4, count}:
        keypoints = _undeclared_keypoints(values, source)

    if keypoints and count >= 4 + keypoints:
        scores, unused = _tail(values[:, 4 + keypoints :], source)
        return Lines(corners(values[:, :4], CENTRE_AND_SIZE), scores, "box with keypoints", ("keypoints", *unused))
    if count <= 5 or tracked:
        scores, unused = _tail(values[:, 4:], source)
        return Lines(corners(values[:, :4], CENTRE_AND_SIZE), scores, "box", unused)

    with_id = source.scored and count > 6 and _are_whole(values[:, -1]) and values[:, -1].min() >= 1
    end = count - 1 if count % 2 else count - 2 * with_id
    points = values[:, :end].reshape(len(values), -1, 2)
    if points.max() > 2:
        raise ValueError(f"{points.max():g} is no share of the photo's size. Divide pixels by its width and height")
    if points.max() == 2:
        raise ValueError("it has keypoints, but other lines have other lengths. Give `kpt_shape` in a data.yaml")
    scores, unused = _tail(values[:, end:], source)
    return Lines(np.hstack([points.min(axis=1), points.max(axis=1)]), scores, "polygon", unused)


def _tail(values: Floats, source: Source) -> tuple[Floats | None, tuple[str, ...]]:
    """The scores, and what is not used. A score is a fraction and a track id is whole; the score comes first."""
    match values.shape[1]:
        case 0:
            return None, ()
        case 1 if not _are_whole(values) or (source.scored and (values == 1).all()):
            return values[:, 0], ()
        case 1 if not source.scored:
            return None, ("track id",)
        case 1:
            option = source.option("columns")
            raise ValueError(
                f"the last column holds whole numbers. If they are track ids, pass {option} {_BOX},skip. If they are "
                f"scores, give them between 0 and 1 and pass {option} {_BOX},score"
            )
        case 2:
            return values[:, 0], ("track id",)
        case count:
            raise ValueError(f"{count} numbers follow the keypoints, and only a score and a track id may")


def _undeclared_keypoints(values: Floats, source: Source) -> int | None:
    """How many values after the box are keypoints, where no data.yaml says so. None for polygons.

    A keypoint is x, y and perhaps a visibility of 0, 1 or 2, and lies in its box or at 0, 0.
    """
    rest, boxes = int(values.shape[1]) - 4, corners(values[:, :4], CENTRE_AND_SIZE)
    counts = (rest - 1, rest) if source.scored else (rest,)
    candidates = [
        (count, values[:, 4 : 4 + count].reshape(len(values), -1, size))
        for count in counts
        for size in (3, 2)
        if count >= size and count % size == 0
    ]
    for count, points in candidates:
        visibilities = points.shape[2] == 3 and np.isin(points[..., 2], (0, 1, 2)).all()
        if source.format == "yolo-pose" or (visibilities and (values[:, 2:4] > 0).all()):
            return count
    if boxes.min() < -0.01 or boxes.max() > 1.01:
        return None

    for count, points in candidates:
        if (_in_box(points[..., :2], values) | (points[..., :2] == 0).all(axis=2)).mean() >= 0.9:
            # A small polygon passes for that too. But it is convex, and its second vertex lies among the others.
            convex, among = _are_convex(values), bool(_in_box(values[:, None, 2:4], values).all())
            if convex != among:
                option = source.option("format")
                raise ValueError(f"it may be a polygon ({option} yolo-polygon) or keypoints ({option} yolo-pose)")
            return None if convex else count
    return None


def _in_box(points: Floats, values: Floats) -> Flags:
    """Which of N x K x 2 points lie in or near the box that their line starts with."""
    return np.asarray((np.abs(points - values[:, None, :2]) <= 0.6 * values[:, None, 2:4]).all(axis=2))


def _are_convex(values: Floats) -> bool:
    vertices = values[:, : values.shape[1] // 2 * 2].reshape(len(values), -1, 2)
    edges = np.roll(vertices, -1, axis=1) - vertices
    following = np.roll(edges, -1, axis=1)
    turns = edges[..., 0] * following[..., 1] - edges[..., 1] * following[..., 0]
    return bool(((turns >= -1e-9).all(axis=1) | (turns <= 1e-9).all(axis=1)).all())


def _are_whole(values: Floats) -> bool:
    return bool((values == values.round()).all())
