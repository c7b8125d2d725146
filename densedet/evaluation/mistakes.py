"""What kind of mistake each counted detection is, and which labels were missed, at an IoU of 0.5."""

from typing import NamedTuple

import numpy as np

from densedet.boxes import Flags, Floats, Ints
from densedet.compiled import compiled
from densedet.evaluation.matching import Batch, Matches, overlap_of

COVERS, TOUCHES = 0.5, 0.1
"""The IoUs from which a box is on a label, and near one."""


class Outcomes(NamedTuple):
    found: int
    missed: int
    """Labels that no counted detection of their class is on, whatever else is."""
    duplicate: int
    """On a label that a better detection took."""
    wrong_class: int
    badly_placed: int
    """With an IoU of 0.1 to 0.5."""
    background: int


KINDS = Outcomes._fields
FOUND, MISSED, DUPLICATE, WRONG_CLASS, BADLY_PLACED, BACKGROUND = range(len(KINDS))


class Nearest(NamedTuple):
    """Detections x (its own class, any other): the label that a false detection overlaps most. A hit has none."""

    labels: Ints
    """Rows of the batch's targets, or -1."""
    overlaps: Floats


class Mistakes(NamedTuple):
    """A row for each false counted detection, and then one for each missed label."""

    photos: Ints
    kinds: Ints
    """Places in `KINDS`."""
    detections: Ints
    """Rows of the batch. For a missed label, the best detection on it, of any class and score, or -1."""
    labels: Ints
    """Rows of the batch. -1 for a detection on background."""

    def outcomes(self, groups: Ints, labelled: Ints) -> Ints:
        """Groups x `KINDS`, from each mistake's group, such as its photo, and each group's number of labels."""
        counts = np.bincount(groups * len(KINDS) + self.kinds, minlength=len(labelled) * len(KINDS))
        counts = counts.reshape(-1, len(KINDS))
        counts[:, FOUND] = labelled - counts[:, MISSED]
        return counts

    def classes(self, batch: Batch) -> tuple[Ints, Ints]:
        """Each mistake's predicted and labelled class, or -1."""
        return pick(batch.detections.labels, self.detections, -1), pick(batch.targets.labels, self.labels, -1)


def pick(values: np.ndarray, rows: Ints, absent: float) -> np.ndarray:
    """The given rows, with `absent` for row -1."""
    picked = np.full((len(rows), *values.shape[1:]), absent, values.dtype)
    picked[rows >= 0] = values.take(rows[rows >= 0], axis=0)
    return picked


def nearest_labels(batch: Batch, matches: Matches) -> Nearest:
    detections, targets = batch.detections, batch.targets
    nearest = Nearest(np.full((len(detections), 2), -1), np.zeros((len(detections), 2)))
    _find_nearest(
        batch.detection_starts,
        detections.boxes,
        detections.labels,
        matches.hits,
        batch.target_starts,
        targets.boxes,
        targets.labels,
        targets.crowd,
        *nearest,
    )
    return nearest


def list_mistakes(batch: Batch, matches: Matches, nearest: Nearest, threshold: float) -> Mistakes:
    """Of the detections with a score of at least `threshold`."""
    counted = batch.detections.scores >= threshold
    false = np.flatnonzero(counted & ((matches.hits | matches.ignored) & 1 == 0))
    own, other = nearest.overlaps[false].T
    tests = [own >= COVERS, other >= COVERS, np.maximum(own, other) >= TOUCHES]
    kinds = np.select(tests, [DUPLICATE, WRONG_CLASS, BADLY_PLACED], BACKGROUND)
    about = np.where(kinds == BACKGROUND, -1, nearest.labels[false, ((own < COVERS) & (other > own)).astype(int)])

    missed = np.flatnonzero(~batch.targets.crowd & ~pick(counted, matches.finders, False))
    best, misnamed = matches.finders.copy(), np.flatnonzero(nearest.overlaps[:, 1] >= COVERS)
    # The earliest row has the best score, and without its sign -1 is the last of all.
    np.minimum.at(best.view(np.uint64), nearest.labels[misnamed, 1], misnamed.view(np.uint64))
    photos = [batch.detection_starts.searchsorted(false, "right"), batch.target_starts.searchsorted(missed, "right")]
    return Mistakes(
        np.concatenate(photos) - 1,
        np.append(kinds, np.full(len(missed), MISSED)),
        np.append(false, best[missed]),
        np.append(about, missed),
    )


@compiled
def _find_nearest(
    starts: Ints,
    boxes: Floats,
    labels: Ints,
    hits: Ints,
    true_starts: Ints,
    true_boxes: Floats,
    true_labels: Ints,
    crowd: Flags,
    nearest: Ints,
    overlaps: Floats,
) -> None:
    """Labels are filed under the upright strips that they cross, so a detection meets only those of its own strips."""
    for photo in range(len(starts) - 1):
        true = slice(true_starts[photo], true_starts[photo + 1])
        if true.start == true.stop:
            continue
        strips, origin = 4 * int((true.stop - true.start) ** 0.5), true_boxes[true, 0].min()
        scale = strips / max(true_boxes[true, 2].max() - origin, 1e-9)
        filed, lengths = np.empty((strips, true.stop - true.start), np.int32), np.zeros(strips, np.int64)
        for label in range(true.start, true.stop):
            for strip in _strips_of(true_boxes, label, origin, scale, 0 if crowd[label] else strips):
                filed[strip, lengths[strip]] = label
                lengths[strip] += 1

        near = np.empty(lengths.sum() + 1, np.int64)
        for box in range(starts[photo], starts[photo + 1]):
            count, top, bottom = 0, boxes[box, 1], boxes[box, 3]
            for strip in _strips_of(boxes, box, origin, scale, 0 if hits[box] & 1 else strips):
                for place in range(lengths[strip]):
                    label = near[count] = filed[strip, place]
                    count += (true_boxes[label, 1] < bottom) & (top < true_boxes[label, 3])
            for place in range(count):
                label = near[place]
                side, overlap = int(true_labels[label] != labels[box]), overlap_of(boxes, box, true_boxes, label, False)
                if (overlap, -label) > (overlaps[box, side], -nearest[box, side]):  # of equals, the earlier label
                    nearest[box, side], overlaps[box, side] = label, overlap


@compiled
def _strips_of(boxes: Floats, box: int, origin: float, scale: float, strips: int) -> range:
    first = min(max((boxes[box, 0] - origin) * scale, 0), strips)
    return range(int(first), int(min(max((boxes[box, 2] - origin) * scale + 1, 0), strips)))
