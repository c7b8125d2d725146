"""Whether a photo's labels would fit its surest detections once shifted, scaled, mirrored or turned."""

import numpy as np

from densedet.boxes import Floats, Ints
from densedet.compiled import compiled
from densedet.evaluation.matching import Batch, overlap_of

MOVE = np.dtype([("before", "f8"), ("after", "f8"), ("transposed", "f8"), ("scale", "f8", 2), ("shift", "f8", 2)])
"""The move that lays detections on labels, and their mean IoU before and after it. Across and down, a `scale` is
negative for a mirror, and a `shift` is that of their middle, in their own sides. `after` is 0 where none was found."""
_FEWEST, _SUREST = 5, 48
_POOR, _SOUND = 0.3, 0.65
"""A move is sought where the recall is under the first, and the mean IoU under the second."""
_FITS, _GAINS = 0.4, 0.15
"""It must reach the first mean IoU, and gain the second."""
_IN_VAIN = 12
"""A batch's worst photos are tried first, until so many in a row have no move. A poor detector makes all look bad."""
_FLIPS, _SCALES, _SCALE_STEP = 8, 27, 1.025
"""Scales are tried about 1, and about the ratio of the boxes' sizes too where that is far from 1."""
_CELL, _CELLS = 0.2, 256
"""Shifts are voted for in cells of this share of a box. The table of votes wraps around."""


def moves(batch: Batch, counted: Ints, recall: Floats) -> np.ndarray:
    """A `MOVE` for each photo, from its number of counted detections and its mean recall over the IoU thresholds."""
    found = np.zeros((batch.photos, MOVE.itemsize // 8))
    order, surest = np.argsort(recall, kind="stable")[: np.count_nonzero(recall < _POOR)], np.minimum(counted, _SUREST)
    _seek(
        order, batch.detection_starts, batch.detections.boxes, surest, batch.target_starts, batch.targets.boxes, found
    )
    return found.view(MOVE)[:, 0]


@compiled
def _seek(
    order: Ints, starts: Ints, boxes: Floats, surest: Ints, true_starts: Ints, true_boxes: Floats, found: Floats
) -> None:
    votes, tried, best = np.empty((_CELLS, _CELLS), np.int16), np.zeros(5), np.zeros(5)
    in_vain = 0
    for photo in order:
        own = boxes[starts[photo] : starts[photo] + surest[photo]]
        labels = true_boxes[true_starts[photo] : true_starts[photo + 1]]
        if min(len(own), len(labels)) < _FEWEST:
            continue
        found[photo, 0] = _refit(own, labels, tried)
        if found[photo, 0] >= _SOUND:
            continue
        across, down = _side(labels, 0) / _side(own, 0), _side(labels, 1) / _side(own, 1)
        if 0.8 < across / down < 1.25:
            across = down = (across * down) ** 0.5
        most, moved, is_far = -1, np.empty_like(own), min(across, down) < 0.75 or max(across, down) > 1.33
        for trial in range(_FLIPS + _SCALES * (1 + is_far)):
            if trial < _FLIPS:
                tried[0], tried[1], tried[2] = trial // 4, 1 - 2 * (trial % 2), 1 - 2 * (trial // 2 % 2)
            else:
                factor, is_near = _SCALE_STEP ** ((trial - _FLIPS) % _SCALES - _SCALES // 2), trial < _FLIPS + _SCALES
                tried[0], tried[1], tried[2] = 0, factor * (1 if is_near else across), factor * (1 if is_near else down)
            tried[3] = tried[4] = 0
            _move(own, tried, moved)
            count = _vote(moved, labels, votes, tried)
            if count > most:
                most = count
                for place in range(5):
                    best[place] = tried[place]
        for _ in range(3):
            _move(own, best, moved)
            found[photo, 1] = _refit(moved, labels, best)
        if found[photo, 1] < max(_FITS, found[photo, 0] + _GAINS):
            found[photo, 1], in_vain = 0, in_vain + 1
            if in_vain == _IN_VAIN:
                break
            continue
        found[photo, 2], in_vain = best[0], 0
        for axis in range(2):
            found[photo, 3 + axis] = best[1 + axis]
            found[photo, 5 + axis] = (moved[:, axis].mean() - own[:, axis].mean()) / _side(own, axis)


@compiled
def _side(boxes: Floats, axis: int) -> float:
    """The mean width or height."""
    return float(max(boxes[:, 2 + axis].mean() - boxes[:, axis].mean(), 1e-9))


@compiled
def _move(boxes: Floats, move: Floats, moved: Floats) -> None:
    """`move` is whether to transpose, two scales and two offsets."""
    for row in range(len(boxes)):
        for axis in range(2):
            source = 1 - axis if move[0] else axis
            one, other = boxes[row, source] * move[1 + axis], boxes[row, 2 + source] * move[1 + axis]
            moved[row, axis], moved[row, 2 + axis] = min(one, other) + move[3 + axis], max(one, other) + move[3 + axis]


@compiled
def _vote(boxes: Floats, labels: Floats, votes: np.ndarray, move: Floats) -> int:
    """Each pair of like size votes for its offset. Returns the most votes, and puts that offset into `move`."""
    most, across, down = 0, 0.5 / (_CELL * _side(boxes, 0)), 0.5 / (_CELL * _side(boxes, 1))
    votes.fill(0)
    for row in range(len(boxes)):
        x1, y1, x2, y2 = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
        for label in range(len(labels)):
            left, top = labels[label, 0] - x1, labels[label, 1] - y1
            right, bottom = labels[label, 2] - x2, labels[label, 3] - y2
            if (abs(right - left) < 0.3 * (x2 - x1)) & (abs(bottom - top) < 0.3 * (y2 - y1)):
                column, line = int(np.floor((left + right) * across)), int(np.floor((top + bottom) * down))
                for corner in range(4):  # so that no edge between cells splits the votes
                    cell = (column + corner // 2) % _CELLS, (line + corner % 2) % _CELLS
                    votes[cell] += 1
                    if votes[cell] > most:
                        most, move[3], move[4] = votes[cell], (left + right) / 2, (top + bottom) / 2
    return most


@compiled
def _refit(boxes: Floats, labels: Floats, move: Floats) -> float:
    """The boxes' mean IoU with their nearest labels. `move`, which made them, is mended by least squares."""
    total, pairs, sums = 0.0, 0, np.zeros((2, 4))
    for row in range(len(boxes)):
        best, nearest = 0.0, 0
        for label in range(len(labels)):
            overlap = overlap_of(boxes, row, labels, label, False)
            if overlap > best:
                best, nearest = overlap, label
        total += best
        if best > 0.3:
            pairs += 2
            for side in range(4):
                own, true = boxes[row, side], labels[nearest, side]
                axis = side % 2
                sums[axis, 0] += own
                sums[axis, 1] += true
                sums[axis, 2] += own * own
                sums[axis, 3] += own * true
    for axis in range(2 if pairs >= 2 * _FEWEST else 0):
        own, true = sums[axis, 0] / pairs, sums[axis, 1] / pairs
        slope = (sums[axis, 3] / pairs - own * true) / (sums[axis, 2] / pairs - own * own)
        move[1 + axis], move[3 + axis] = slope * move[1 + axis], slope * (move[3 + axis] - own) + true
    return float(total / len(boxes))
