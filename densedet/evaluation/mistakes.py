"""What kind of mistake each counted detection is, at an IoU of 0.5."""

from typing import NamedTuple

import numpy as np

from densedet.boxes import Detections, Floats, Ints, Targets
from densedet.compiled import compiled
from densedet.evaluation.matching import Matches, overlap_of


class Outcomes(NamedTuple):
    found: int
    missed: int
    duplicate: int
    """On a label that a better detection took."""
    wrong_class: int
    badly_placed: int
    """With an IoU of 0.1 to 0.5."""
    background: int

    @property
    def mistakes(self) -> int:
        return sum(self) - self.found


def outcomes(detections: Detections, targets: Targets, matches: Matches, counted: int) -> Outcomes:
    """Of the best `counted` detections."""
    hits, ignored = matches.hits[:counted] & 1, matches.ignored[:counted] & 1
    wrong, real = np.flatnonzero((hits | ignored) == 0), np.flatnonzero(~targets.crowd)
    found = np.count_nonzero(hits)
    kinds = _kinds(wrong, detections.boxes, detections.labels, real, targets.boxes, targets.labels)
    return Outcomes(int(found), len(real) - int(found), *kinds.tolist())


@compiled
def _kinds(wrong: Ints, boxes: Floats, labels: Ints, real: Ints, true_boxes: Floats, true_labels: Ints) -> Ints:
    kinds = np.zeros(4, np.int64)
    for box in wrong:
        own = other = 0.0
        for label in real:
            overlap = overlap_of(boxes, box, true_boxes, label, False)
            if true_labels[label] == labels[box]:
                own = max(own, overlap)
            else:
                other = max(other, overlap)
        kinds[0 if own >= 0.5 else 1 if other >= 0.5 else 2 if max(own, other) >= 0.1 else 3] += 1
    return kinds
