"""The boxes around rotated boxes, ellipses and polygons, and the extreme points of COCO's polygons."""

import math
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from densedet.boxes import Floats

_LEVEL = 0.02
"""Vertices this close to a side, as a share of the polygon's extent, form a straight edge. Its middle is taken."""
_POLYGONS = msgspec.json.Decoder(list[list[float]])


def around(points: Iterable[Sequence[float]]) -> list[float]:
    """The corners of the box around some x, y points."""
    across, down = zip(*points, strict=True)
    return [min(across), min(down), max(across), max(down)]


def around_rotated(box: Iterable[float], degrees: float, pivot: Sequence[float] | None = None) -> list[float]:
    """The box around one that is turned clockwise about `pivot`, by default its centre."""
    x1, y1, x2, y2 = box
    if degrees % 360 == 0:
        return [x1, y1, x2, y2]
    x0, y0 = pivot or ((x1 + x2) / 2, (y1 + y2) / 2)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = [(x - x0, y - y0) for x in (x1, x2) for y in (y1, y2)]
    return around((round(x0 + x * cos - y * sin, 9), round(y0 + x * sin + y * cos, 9)) for x, y in offsets)


def around_ellipse(x: float, y: float, radii: Sequence[float], degrees: float = 0) -> list[float]:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    across, down = math.hypot(radii[0] * cos, radii[1] * sin), math.hypot(radii[0] * sin, radii[1] * cos)
    return [x - across, y - down, x + across, y + down]


def extremes_of(segmentations: Sequence[msgspec.Raw], boxes: Floats) -> Floats | None:
    """As in `Targets`. None if they say no more than the boxes do: masks, rectangles, or nothing at all."""
    shares = np.full((len(boxes), 4), 0.5)
    for own, segmentation, box in zip(shares, segmentations, boxes, strict=True):
        if len(segmentation) > 2 and len(points := _vertices(segmentation)) >= 3 and (box[2:] > box[:2]).all():
            points = (points - box[:2]) / (box[2:] - box[:2])
            for side in range(4):
                depth, along = points[:, side % 2] * (1 if side < 2 else -1), points[:, 1 - side % 2]
                edge = along[depth <= depth.min() + _LEVEL * np.ptp(depth)]
                own[side] = (edge.min() + edge.max()) / 2
    return shares.clip(0, 1) if (np.abs(shares - 0.5) > _LEVEL).any() else None


def _vertices(segmentation: msgspec.Raw) -> Floats:
    try:
        return np.concatenate(_POLYGONS.decode(segmentation)).reshape(-1, 2)
    except (msgspec.DecodeError, ValueError):
        return np.empty((0, 2))
