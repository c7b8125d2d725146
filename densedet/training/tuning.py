"""Choosing a merger's settings on validation photos."""

from collections.abc import Sequence

from densedet.formats.labels.classes import ClassMap
from densedet.merge import AnyMerger
from densedet.training.validation import Proposed, validate

LEAST_OBJECTNESS = 0.01
_SAME_AP = 0.001
_MIXTURES = {"soft_iou_share": (0.4, 0.6, 0.75, 0.85)}
_FLOORS = (LEAST_OBJECTNESS, 0.03, 0.1)

CHOICES: dict[str, dict[str, tuple[float, ...]]] = {
    "nms": {"iou": (0.3, 0.4, 0.5, 0.6, 0.7, 0.8), "min_objectness": _FLOORS},
    "soft-nms": {"sigma": (0.1, 0.2, 0.3, 0.5, 0.8, 1.2), "min_objectness": _FLOORS},
    "em-paper": {"prune_iou": (0.2, 0.3, 0.4, 0.5, 0.6, 0.7)},
    "em": {"seed_iou": (0.6, 0.7, 0.8), "half_support": (0.25, 0.5, 1), "min_objectness": _FLOORS},
}


def tune(merger: AnyMerger, photos: Sequence[Proposed], classes: ClassMap, max_detections: int | None) -> AnyMerger:
    """One setting after another takes the value of best AP or, among values as good as that, of least MAE."""
    mixed = 0 < merger.soft_iou_share < 1 and photos[0].candidates.soft_iou is not None
    mixtures = _MIXTURES if mixed else {}
    for setting, values in (CHOICES[merger.name] | mixtures).items():
        variants = [merger.model_copy(update={setting: value}) for value in values]
        metrics = [result.metrics for result in validate(photos, variants, classes, max_detections)]
        enough = max(each.ap or 0 for each in metrics) - _SAME_AP
        merger = variants[min((each.mae, place) for place, each in enumerate(metrics) if (each.ap or 0) >= enough)[1]]
    return merger
