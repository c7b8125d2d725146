"""What kind of mistake each counted detection is, at an IoU of 0.5."""

from typing import NamedTuple

import numpy as np

from densedet.boxes import Flags, Floats, Ints
from densedet.compiled import compiled
from densedet.evaluation.matching import Batch, Matches, overlap_of


class Outcomes(NamedTuple):
    found: int
    missed: int
    duplicate: int
    """On a label that a better detection took."""
    wrong_class: int
    badly_placed: int
    """With an IoU of 0.1 to 0.5."""
    background: int


def outcomes(batch: Batch, matches: Matches, threshold: float) -> Ints:
    """Photos x the fields of `Outcomes`, for the detections with a score of at least `threshold`."""
    detections, targets = batch.detections, batch.targets
    counted = detections.scores >= threshold
    found = batch.sum_by_photo(counted & (matches.hits & 1 == 1), batch.detection_starts)
    false = counted & ((matches.hits | matches.ignored) & 1 == 0)
    kinds = np.zeros((batch.photos, 4), np.int64)
    _classify(
        batch.detection_starts,
        detections.boxes,
        detections.labels,
        false,
        batch.target_starts,
        targets.boxes,
        targets.labels,
        targets.crowd,
        kinds,
    )
    return np.column_stack([found, batch.labelled() - found, kinds])


@compiled
def _classify(
    starts: Ints,
    boxes: Floats,
    labels: Ints,
    false: Flags,
    true_starts: Ints,
    true_boxes: Floats,
    true_labels: Ints,
    crowd: Flags,
    kinds: Ints,
) -> None:
    for photo in range(len(kinds)):
        for box in range(starts[photo], starts[photo + 1]):
            if not false[box]:
                continue
            own = other = 0.0
            for label in range(true_starts[photo], true_starts[photo + 1]):
                overlap = 0.0 if crowd[label] else overlap_of(boxes, box, true_boxes, label, False)
                if true_labels[label] == labels[box]:
                    own = max(own, overlap)
                else:
                    other = max(other, overlap)
            kinds[photo, 0 if own >= 0.5 else 1 if other >= 0.5 else 2 if max(own, other) >= 0.1 else 3] += 1
