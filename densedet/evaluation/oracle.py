"""The same scores from pycocotools: slow, and the standard."""

import contextlib
import io
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from densedet.boxes import Detections, Floats, Targets
from densedet.evaluation.scorer import RECALL_DETECTIONS, Scores
from densedet.formats import coco_writing as coco

TOLERANCE = 1e-12


def difference_from_pycocotools(
    scores: Scores, photos: list[tuple[Detections, Targets]], max_detections: int | None
) -> float:
    """The largest gap in any point of any precision curve, or in AR300."""
    precision, recall = _evaluate(photos, len(scores.precision), max_detections)
    gaps = np.abs(np.nan_to_num(scores.precision, nan=-1) - precision)
    if any(np.isnan(targets.areas).any() for _, targets in photos):  # pycocotools has no unknown size
        gaps = gaps[:, 0]
    ar300 = recall[recall >= 0].mean() if (recall >= 0).any() else 0
    return float(max(gaps.max(), abs((scores.metrics.ar300 or 0) - ar300)))


def _evaluate(
    photos: list[tuple[Detections, Targets]], classes: int, max_detections: int | None
) -> tuple[Floats, Floats]:
    """Precision laid out as `Scores.precision`, and recall over all areas; -1 where there is no label."""
    truth = [box for number, (_, targets) in enumerate(photos) for box in coco.labelled(number, targets)]
    found = [box for number, (detections, _) in enumerate(photos) for box in coco.detected(number, detections)]
    cap = max_detections or max(len(found), 1)
    caps = sorted({cap, RECALL_DETECTIONS})
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_dataset(truth, len(photos), classes), _dataset(found, len(photos), classes), "bbox")
        evaluation.params.maxDets = caps
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"][..., caps.index(cap)].transpose(2, 3, 0, 1)
    return precision, evaluation.eval["recall"][:, :, 0, caps.index(RECALL_DETECTIONS)]


def _dataset(annotations: list[dict[str, Any]], photos: int, classes: int) -> COCO:
    dataset = COCO()
    dataset.dataset = {
        "images": [{"id": number} for number in range(photos)],
        "categories": coco.categories([""] * classes),
        "annotations": [annotation | {"id": number} for number, annotation in enumerate(annotations, 1)],
    }
    dataset.createIndex()
    return dataset
