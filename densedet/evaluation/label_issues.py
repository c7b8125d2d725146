"""The photos whose labels look wrong, judged by where the detections disagree with them more than is usual."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from densedet.boxes import Floats
from densedet.evaluation.mistakes import FOUND, WRONG_CLASS
from densedet.evaluation.reducer import Reduction
from densedet.evaluation.scorer import Metrics, count_metrics
from densedet.settings import Settings

OVERLOOKED = "overlooked_boxes"
"""The one kind that does not put its whole photo in doubt."""
_PARTLY, _LEAST = 0.2, 0.02
"""The shares of sure detections without a label, over what is usual, from which the first is the kind, or is listed."""
_SCALED = 0.025
"""A move is a scaling if it changes sizes by this share."""
_SWAPPED = 0.5
"""Of a class's labels in a photo, the share that must be taken for one other class, over its share elsewhere."""


class LabelIssue(NamedTuple):
    position: int
    image: str
    kind: str
    score: float
    """From 0 to 1: about the share of the photo's objects that the fault concerns."""
    detail: str


class Doubted(Settings):
    """What the figures owe to labels that look wrong."""

    kinds: dict[str, int]
    """The rows of label_issues.csv."""
    photos: int
    """Those that are in doubt as a whole."""
    without: Metrics | None
    """Of the other photos. Count errors are exact, and AP is to first order. None if no photo is in doubt, or all."""


def label_issues(reduction: Reduction) -> list[LabelIssue]:
    """The most suspect first. A photo has at most one issue of its boxes, and one of its classes."""
    if not reduction.outcomes:
        return []
    found = [*_of_boxes(reduction), *_of_classes(reduction)]
    issues = (LabelIssue(at, reduction.ids[at], kind, round(float(score), 3), text) for at, kind, score, text in found)
    return sorted(issues, key=lambda each: (-each.score, each.image))


def doubted(reduction: Reduction, issues: list[LabelIssue]) -> Doubted:
    scores, kept, without = reduction.scores, np.ones(len(reduction.ids), bool), None
    kept[[each.position for each in issues if each.kind != OVERLOOKED]] = False
    if kept.any() and not kept.all():
        errors, ap = scores.count_errors[kept], scores.metrics.ap
        labels = reduction.lines["labelled"]
        # Each of the others weighs more once these are gone.
        gain = -scores.influence[~kept].sum() * labels.sum() / max(labels[kept].sum(), 1)
        without = Metrics(ap=None if ap is None else np.clip(ap + gain, 0, 1), **count_metrics(errors))
    return Doubted(kinds=Counter(each.kind for each in issues), photos=(~kept).sum(), without=without)


def _of_boxes(reduction: Reduction) -> Iterator[tuple[int, str, float, str]]:
    lines = reduction.lines
    if not lines["covered"].any():
        return
    before, after = lines["move"]["before"], lines["move"]["after"]
    is_moved = after > 0
    for at in np.flatnonzero(is_moved).tolist():
        kind, how = _described(lines["move"][at])
        fit = f"mean IoU {before[at]:.2f} as they are, {after[at]:.2f} once moved back"
        yield at, kind, 1 - (before[at] / after[at]) ** 2, f"The labels look {how}: {fit}"

    usual = min(np.median(lines["unlabelled_share"][lines["covered"]]), 0.99)
    excess = (lines["unlabelled_share"] - usual) / (1 - usual)
    for at in np.flatnonzero(~is_moved & (excess >= _LEAST) & (lines["overlooked"] > 0)).tolist():
        labelled, counted, sure = (int(lines[name][at]) for name in ("labelled", "counted", "overlooked"))
        lacking = f"{sure:,} sure detection{'s have' if sure > 1 else ' has'} no label"
        if excess[at] < _PARTLY:
            yield at, OVERLOOKED, excess[at], lacking
        elif 4 * lines["outcomes"][at, FOUND] < labelled and 2 * labelled > counted:
            yield at, "unlike_photo", excess[at], f"Few labels are found, and {lacking}"
        else:
            yield at, "partly_labelled", excess[at], f"{lacking}: {labelled:,} labelled, {counted:,} counted"


def _described(move: np.void) -> tuple[str, str]:
    """Its kind, and words for it."""
    scale: Floats = move["scale"]
    if move["transposed"] or (scale < 0).all():
        return "turned", "turned"
    if (scale < 0).any():
        return "mirrored", f"mirrored {'left to right' if scale[0] < 0 else 'top to bottom'}"
    if np.abs(scale - 1).max() >= _SCALED:
        return "scaled", f"scaled by {scale[0]:.2f} across and {scale[1]:.2f} down"
    return "shifted", f"shifted by {move['shift'][0]:+.1f} boxes across and {move['shift'][1]:+.1f} down"


def _of_classes(reduction: Reduction) -> Iterator[tuple[int, str, float, str]]:
    """A confusion that a photo has throughout and the others seldom, or that all photos have in both directions."""
    names, confusions = list(reduction.classes), reduction.confusions
    if not len(confusions.pairs):
        return
    totals = np.array([each.labelled for each in reduction.classes.values()])
    right = np.array([each.found for each in reduction.classes.values()])
    for errors in reduction.errors:
        errors = errors[errors["kind"] == WRONG_CLASS]
        keys = (errors["photo"].astype(np.int64) * len(names) + errors["labelled"]) * len(names) + errors["predicted"]
        keys, boxes = np.unique(keys, return_counts=True)
        photos, pairs = np.divmod(keys, len(names) ** 2)
        labelled, predicted = np.divmod(pairs, len(names))
        everywhere, back = confusions.of(pairs), confusions.of(predicted * len(names) + labelled)
        elsewhere = (everywhere - boxes + 0.5) / (everywhere - boxes + right[labelled] + 1)
        is_mutual = (2 * everywhere > totals[labelled]) & (2 * back > totals[predicted])
        own = reduction.labels_of(photos, labelled)
        surprise = boxes / np.maximum(own, boxes) - np.where(is_mutual, 0, elsewhere)
        is_odd = surprise >= _SWAPPED
        # One box is any model's slip, unless its mate has the other name.
        is_telling = (boxes > 1) | np.isin(keys - pairs + predicted * len(names) + labelled, keys)
        for photo in np.unique(photos[is_odd]).tolist():
            rows = np.arange(*photos.searchsorted([photo, photo + 1]))
            rows = rows[is_odd[rows]]
            share = (boxes[rows] * surprise[rows]).sum() / reduction.lines["labelled"][photo]
            # A swap may concern few of a photo's objects, and is the surer the more boxes show it.
            telling = (boxes[rows] * surprise[rows] * is_telling[rows]).sum()
            if telling or (share >= _PARTLY and len(rows) > 2):
                worst = rows[np.argsort(-boxes[rows], kind="stable")[:3]].tolist()
                told = (f"{names[labelled[n]]} looks like {names[predicted[n]]} ({boxes[n]:,})" for n in worst)
                yield photo, "swapped_classes", max(share, telling / (telling + 8)), "; ".join(told)
