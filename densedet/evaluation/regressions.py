"""Which classes and slices got worse between two runs. This explains a verdict, and does not decide it.

With hundreds of classes, some always lose by chance. So a change must be so many standard errors that chance would
name any one of them in under a twentieth of all comparisons.
"""

import math
from statistics import NormalDist

import numpy as np

from densedet.boxes import Floats, Ints
from densedet.evaluation.by_class import ClassScores
from densedet.evaluation.reducer import Reduction
from densedet.options.runs import Tolerances
from densedet.settings import Settings

LISTED = 100
_CHANCE = 0.025
_LEAST_RISE = 0.005
"""In mistakes, as a share of the labels. In a large run, far less than that is beyond chance."""


class Change(Settings):
    baseline: float
    run: float


class WorseClass(Settings):
    name: str
    ap: Change | None
    """None without labels."""
    mae: Change
    mistakes: Change


class WorseSlice(Settings):
    kind: str
    value: str
    photos: int
    recall: Change
    """Of the counted detections, as a mean over IoU 0.50 to 0.95."""
    mae: Change
    mistakes: Change


class WorseConfusion(Settings):
    labelled: str
    predicted: str
    boxes: Change


def worse_classes(baseline: Reduction, run: Reduction, tolerances: Tolerances) -> list[WorseClass]:
    """Those whose AP fell or whose mistakes rose, with the most new mistakes first. An only class is not named."""
    if sum(each.photos > 0 for each in run.classes.values()) < 2:
        return []
    bar, worse = _bar(len(run.classes)), []
    absent = ClassScores.model_validate(dict.fromkeys(ClassScores.model_fields, 0) | {"ap": None, "taken_for": None})
    # Where only one class has labels, the runs may call it differently.
    own, earlier = ([name for name, each in side.classes.items() if each.labelled] for side in (run, baseline))
    aliases = {own[0]: earlier[0]} if len(own) == len(earlier) == 1 else {}
    for name, after in run.classes.items():
        before = baseline.classes.get(aliases.get(name, name), absent)
        ap = None if before.ap is None or after.ap is None else Change(baseline=before.ap, run=after.ap)
        fell = ap and ap.baseline - ap.run > max(tolerances.ap_tolerance, bar * _error_of_ap(ap, after.labelled))
        if fell or _rose(before.mistakes, after.mistakes, bar, _LEAST_RISE * after.labelled):
            mae, mistakes = (Change(baseline=getattr(before, k), run=getattr(after, k)) for k in ("mae", "mistakes"))
            worse.append(WorseClass(name=name, ap=ap, mae=mae, mistakes=mistakes))
    return sorted(worse, key=lambda each: each.mistakes.baseline - each.mistakes.run)


def worse_confusions(baseline: Reduction, run: Reduction) -> list[WorseConfusion]:
    """Among the run's commonest, with the greatest rise first."""
    pairs, worse = run.confusions.commonest(10 * LISTED), []
    bar = _bar(len(pairs))
    for pair in pairs:
        if _rose(before := baseline.confusions.between(pair.labelled, pair.predicted), pair.boxes, bar, 0):
            boxes = Change(baseline=before, run=pair.boxes)
            worse.append(WorseConfusion(labelled=pair.labelled, predicted=pair.predicted, boxes=boxes))
    return sorted(worse, key=lambda each: each.boxes.baseline - each.boxes.run)[:LISTED]


def worse_slices(baseline: Reduction, run: Reduction, partners: Ints, tolerances: Tolerances) -> list[WorseSlice]:
    """With the most new mistakes for each photo first. `partners` has each photo's position in the baseline.

    Either run's slices serve, so only one of them needs the metadata.
    """
    places = np.argsort(partners)
    kinds = {kind: {v: places.take(own) for v, own in parts.items()} for kind, parts in baseline.slices.items()}
    kinds |= {kind: {value: np.asarray(own) for value, own in parts.items()} for kind, parts in run.slices.items()}
    slices = [(k, v, own) for k, parts in kinds.items() for v, own in parts.items() if len(own) < len(partners)]
    faults = np.stack([_faults(baseline.lines[partners]), _faults(run.lines)])
    bar, worse = _bar(faults.shape[-1] * len(slices)), []
    for kind, value, own in slices:
        before, after = faults[:, own]
        photos, labels = len(own), max(int(run.lines["labelled"][own].sum()), 1)
        # A few photos say little of their own spread, so that of rare events stands in, and fades as they grow.
        variance = photos * np.var(after - before, axis=0, ddof=photos > 1) + (before + after).sum(axis=0) / photos**0.5
        least = (tolerances.ap_tolerance * labels, tolerances.mae_tolerance * photos, _LEAST_RISE * labels)
        if ((after - before).sum(axis=0) > np.maximum(bar * np.sqrt(variance), least)).any():
            sums = np.array([before.sum(axis=0), after.sum(axis=0)]) / (-labels, photos, 1) + (1, 0, 0)
            recall, mae, mistakes = (Change(baseline=old, run=new) for old, new in sums.T)
            worse.append(WorseSlice(kind=kind, value=value, photos=photos, recall=recall, mae=mae, mistakes=mistakes))
    worse.sort(key=lambda each: ((each.mistakes.baseline - each.mistakes.run) / each.photos, each.kind, each.value))
    return worse[:LISTED]


def _faults(lines: np.ndarray) -> Floats:
    """Photos x (labels not recalled, count error, mistakes)."""
    errors = np.abs(lines["counted"] - lines["labelled"])
    return np.column_stack([lines["labelled"] - lines["recalled"], errors, lines["mistakes"]])


def _bar(tests: int) -> float:
    """In standard errors, with Bonferroni's correction."""
    return NormalDist().inv_cdf(1 - _CHANCE / max(tests, 1))


def _rose(before: int, after: int, bar: float, least: float) -> bool:
    """For two counts of rare events."""
    return after - before > max(bar * math.sqrt(before + after), least)


def _error_of_ap(ap: Change, labels: int) -> float:
    """The standard error of the change, as if each AP were a share of the labels (Agresti and Caffo's)."""
    shares = ((each * labels + 1) / (labels + 2) for each in (ap.baseline, ap.run))
    return math.sqrt(sum(share * (1 - share) for share in shares) / (labels + 2))
