"""Matching one photo's detections to its labels, by COCO's rules."""

from typing import NamedTuple

import numpy as np

from densedet.boxes import Detections, Flags, Floats, Ints, Targets
from densedet.compiled import compiled

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
AREA_RANGES = np.array([[0, 1e10], [0, 32**2], [32**2, 96**2], [96**2, 1e10]])
"""All, small, medium and large, with both ends included."""
CURVES = len(AREA_RANGES) * len(IOU_THRESHOLDS)


class Matches(NamedTuple):
    """Two masks for each detection. Bit `10 * area range + IoU threshold` belongs to that precision curve."""

    hits: Ints
    ignored: Ints
    """Neither right nor wrong: on a crowd region, or of another size."""


def match(detections: Detections, targets: Targets) -> Matches:
    hits, ignored, _ = _matched(detections, targets)
    return Matches(hits, ignored)


def missed(detections: Detections, targets: Targets) -> Flags:
    """The labels that no detection finds at an IoU of 0.5."""
    return np.asarray((_matched(detections, targets)[2] & 1 == 0) & ~targets.crowd)


def _matched(detections: Detections, targets: Targets) -> tuple[Ints, Ints, Ints]:
    counted = counted_in_ranges(targets)
    return _match(detections.boxes, detections.labels, targets.boxes, targets.labels, targets.crowd, counted)


def counted_in_ranges(targets: Targets) -> Flags:
    """Area ranges x labels: which labels a detector must find."""
    in_range = (targets.areas >= AREA_RANGES[:, :1]) & (targets.areas <= AREA_RANGES[:, 1:])
    in_range[0] |= np.isnan(targets.areas)
    return np.asarray(in_range & ~targets.crowd)


@compiled
def _match(
    boxes: Floats, labels: Ints, true_boxes: Floats, true_labels: Ints, crowd: Flags, counted: Flags
) -> tuple[Ints, Ints, Ints]:
    hits, ignored = np.zeros(len(boxes), np.int64), np.zeros(len(boxes), np.int64)
    taken = np.zeros(len(true_boxes), np.int64)
    rivals, overlaps = np.empty(len(true_boxes), np.int64), np.empty(len(true_boxes))
    crowds, by_centre = np.flatnonzero(crowd), np.flatnonzero(~crowd)
    centres = (true_boxes[:, 0] + true_boxes[:, 2]) / 2
    by_centre = by_centre[np.argsort(centres[by_centre])]
    centres = centres[by_centre]

    for box in range(len(boxes)):
        # At an IoU of 0.5 or more, each box holds the other's centre.
        first, last = np.searchsorted(centres, boxes[box, 0] - 1), np.searchsorted(centres, boxes[box, 2] + 1)
        count = 0
        for place in range(first, last + len(crowds)):
            label = by_centre[place] if place < last else crowds[place - last]
            overlap = overlap_of(boxes, box, true_boxes, label, crowd[label])
            if overlap >= IOU_THRESHOLDS[0] and true_labels[label] == labels[box]:
                rivals[count], overlaps[count] = label, overlap
                count += 1

        area = (boxes[box, 2] - boxes[box, 0]) * (boxes[box, 3] - boxes[box, 1])
        for curve in range(CURVES):
            size, bit = curve // len(IOU_THRESHOLDS), 1 << curve
            threshold = IOU_THRESHOLDS[curve % len(IOU_THRESHOLDS)]
            # A counted label beats an ignored one; then the higher IoU wins; then the later label.
            counts, closest, best = False, 0.0, -1
            for place in range(count):
                label, overlap = rivals[place], overlaps[place]
                free = overlap >= threshold and not taken[label] & bit
                if free and (counted[size, label], overlap, label) > (counts, closest, best):
                    counts, closest, best = counted[size, label], overlap, label
            if best >= 0 and not crowd[best]:
                taken[best] |= bit
            if counts:
                hits[box] |= bit
            elif best >= 0 or not AREA_RANGES[size, 0] <= area <= AREA_RANGES[size, 1]:
                ignored[box] |= bit
    return hits, ignored, taken


@compiled
def overlap_of(boxes: Floats, box: int, true_boxes: Floats, label: int, crowd: bool) -> float:
    """IoU, or for a crowd region the share of the box inside it.

    Computed from widths and heights as pycocotools does, so that a value on a threshold rounds the same way.
    """
    x, y, true_x, true_y = boxes[box, 0], boxes[box, 1], true_boxes[label, 0], true_boxes[label, 1]
    width, height = boxes[box, 2] - x, boxes[box, 3] - y
    true_width, true_height = true_boxes[label, 2] - true_x, true_boxes[label, 3] - true_y
    across = min(x + width, true_x + true_width) - max(x, true_x)
    down = min(y + height, true_y + true_height) - max(y, true_y)
    if across <= 0 or down <= 0:
        return 0.0
    shared = across * down
    return float(shared / (width * height if crowd else width * height + true_width * true_height - shared))
