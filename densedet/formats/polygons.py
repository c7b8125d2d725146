"""The extreme points of COCO's polygons."""

from collections.abc import Sequence

import msgspec
import numpy as np

from densedet.boxes import Floats

_LEVEL = 0.02
"""Vertices this close to a side, as a share of the polygon's extent, form a straight edge. Its middle is taken."""
_POLYGONS = msgspec.json.Decoder(list[list[float]])


def extremes_of(segmentations: Sequence[msgspec.Raw], boxes: Floats) -> Floats | None:
    """As in `Targets`. None if they say no more than the boxes do: masks, rectangles, or nothing at all."""
    shares = np.full((len(boxes), 4), 0.5)
    for own, segmentation, box in zip(shares, segmentations, boxes, strict=True):
        if len(points := _vertices(segmentation)) >= 3 and (box[2:] > box[:2]).all():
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
