"""The AP50 that each kind of error costs, by the rules of TIDE (Bolya et al., ECCV 2020).

A cost is what AP50 gains when that kind alone is put right. Each such fix is one more precision curve, with a bit of
its own in a detection's masks, so it shares the sort of COCO's curves and is as exact.
"""

from typing import NamedTuple

import numpy as np

from densedet.boxes import Flags, Floats, Ints
from densedet.compiled import compiled
from densedet.evaluation.matching import CURVES, Batch, Matches
from densedet.evaluation.mistakes import COVERS, TOUCHES, Nearest, pick
from densedet.evaluation.ranking import fields

FIXES = (
    "missed",
    "duplicate",
    "wrong_class",
    "badly_placed",
    "wrong_class_and_place",
    "background",
    "false_positives",
    "false_negatives",
)
"""The last two cut across the others: every false box, and every label that was not found."""
_MISSED, _DUPLICATE, _CLASS, _PLACE, _BOTH, _BACKGROUND, _FALSE, _UNFOUND = (
    1 << CURVES + place for place in range(len(FIXES))
)
_ALL = (1 << len(FIXES)) - 1 << CURVES


class Fixed(NamedTuple):
    records: Ints
    dropped: Ints
    """Classes x fixes: the labels that a fix takes away."""


def with_fixes(records: Ints, kept: Flags, batch: Batch, matches: Matches, nearest: Nearest, classes: int) -> Fixed:
    """Set the fixes' bits in `records`, which has a row for each detection, and return those `kept` under the cap.

    A detection whose class is put right moves to another class's curve, so a copy of it is added there.
    """
    targets = batch.targets
    unfound = ~targets.crowd & ~pick(kept, matches.finders, False)
    unexplained, renamed = unfound.copy(), np.zeros(len(records), np.bool_)
    _fix(records, kept, nearest.labels, nearest.overlaps, unexplained, renamed)

    dropped = np.zeros((classes, len(FIXES)), np.int64)
    for fix, labels in (("missed", unexplained), ("false_negatives", unfound)):
        dropped[:, FIXES.index(fix)] = np.bincount(targets.labels[labels], minlength=classes)
    if len(rows := np.flatnonzero(renamed)):
        copies = records[rows]
        named = fields(copies)
        named["label"], named["hits"], named["ignored"] = targets.labels[nearest.labels[rows, 1]], _CLASS, ~_CLASS
        records, kept = np.insert(records, rows, copies, axis=0), np.insert(kept, rows, True)
    return Fixed(records if kept.all() else records.compress(kept, axis=0), dropped)


def costs_of(ap50: Floats, fixed: Floats, positives: Ints, judged: Ints) -> dict[str, float]:
    """`ap50` is by class, and NaN without labels. The others are classes x fixes: AP50, labels and detections.

    As in TIDE, a class that a fix leaves with neither labels nor detections leaves the mean.
    """
    labelled = ~np.isnan(ap50)
    present = labelled[:, None] & (positives + judged > 0)
    means = np.where(present.any(axis=0), (fixed * present).sum(axis=0) / present.sum(axis=0).clip(1), 1)
    return dict(zip(FIXES, (means - ap50[labelled].mean()).clip(0).tolist(), strict=True))


@compiled
def _fix(records: Ints, kept: Flags, nearest: Ints, overlaps: Floats, unexplained: Flags, renamed: Flags) -> None:
    """A fix drops the false boxes of its kind. But the best box that all but finds a label becomes a hit."""
    for row in range(len(records)):
        if records[row, 2] & 1:
            records[row, 2] |= _ALL
        elif kept[row]:
            own, other = overlaps[row, 0], overlaps[row, 1]
            if TOUCHES <= own <= COVERS:
                kind = _PLACE
            elif other >= COVERS:
                kind = _CLASS
            else:
                kind = _DUPLICATE if own > COVERS else _BACKGROUND if other <= TOUCHES else _BOTH
            records[row, 3] |= _ALL if records[row, 3] & 1 else kind | _FALSE
            label = nearest[row, int(kind == _CLASS)]
            if kind & (_PLACE | _CLASS) and unexplained[label]:
                unexplained[label], renamed[row] = False, kind == _CLASS
                records[row, 2] |= kind & _PLACE
                records[row, 3] &= ~(kind & _PLACE)
