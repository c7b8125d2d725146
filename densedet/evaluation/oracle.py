"""The same scores from pycocotools: slow, and the standard."""

import contextlib
import io
import json
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from densedet.boxes import Detections, Floats, Targets
from densedet.errors import DensedetError
from densedet.evaluation.scorer import RECALL_DETECTIONS, Protocol, Scores
from densedet.formats.labels.readers.coco import as_key
from densedet.formats.labels.writers import coco
from densedet.storage.location import Location

TOLERANCE = 1e-12
_FILE_TOLERANCE = 1e-6
"""From a width pycocotools gets an area that differs in its last bit from ours, which can tip an IoU that ties."""


def difference_from_pycocotools(
    scores: Scores, photos: list[tuple[Detections, Targets]], max_detections: int | None
) -> float:
    """The largest gap in any point of any precision curve, or in AR300."""
    truth = [box for number, (_, targets) in enumerate(photos) for box in coco.labelled(number, targets)]
    results = [box for number, (detections, _) in enumerate(photos) for box in coco.detected(number, detections)]
    sizes = len(photos), len(scores.precision)
    precision, recall = _run(_dataset(truth, *sizes), _dataset(results, *sizes), max_detections)
    gaps = np.abs(np.nan_to_num(scores.precision, nan=-1) - precision)
    if any(np.isnan(targets.areas).any() for _, targets in photos):  # pycocotools has no unknown size
        gaps = gaps[:, 0]
    return max(float(gaps.max()), _recall_gap(scores, recall))


def verify_files(scores: Scores, labels: Location, predictions: Location, protocol: Protocol) -> None:
    """Hand pycocotools two COCO files, so that their reading and pairing are checked along with the arithmetic.

    Only what it would trip over is changed: annotation ids, and missing areas, crowd flags and scores.
    """
    truth, results = (json.loads(file.read_bytes()) for file in (labels, predictions))
    results = results["annotations"] if isinstance(results, dict) else results
    truth["annotations"], results = (_complete(each, truth, protocol) for each in (truth["annotations"], results))
    if protocol.class_agnostic:
        truth["categories"] = [{"id": 1}]
    for box in results:
        box["area"] = box["bbox"][2] * box["bbox"][3]

    precision, recall = _run(_indexed(truth), _indexed(truth | {"annotations": results}), protocol.max_detections)
    ours, theirs = (
        np.ma.masked_less(np.nan_to_num(p, nan=-1), 0).mean(axis=(0, 3)) for p in (scores.precision, precision)
    )
    gap = max(np.abs(ours.filled(-1) - theirs.filled(-1)).max(), _recall_gap(scores, recall))
    if gap > _FILE_TOLERANCE:
        raise DensedetError(
            f"The scores differ from pycocotools' on the same files by up to {gap:.3g}. Do not rely on this run."
        )


def _complete(boxes: list[dict[str, Any]], truth: dict[str, Any], protocol: Protocol) -> list[dict[str, Any]]:
    """With ids of the type that the labels declare: pycocotools takes 7 and "7" for two."""
    photos, classes = (
        {as_key(each["id"]): each["id"] for each in truth.get(part) or ()} for part in ("images", "categories")
    )
    return [
        {
            "id": number,
            "image_id": photos[as_key(box["image_id"])],
            "category_id": 1 if protocol.class_agnostic else classes.get(as_key(box.get("category_id"))),
            "bbox": (bbox := [float(value) for value in box["bbox"]]),
            "area": float(box.get("area") or 0) or bbox[2] * bbox[3],
            "iscrowd": int(box.get("iscrowd") or 0),
            "score": float(box.get("score", 1)),
        }
        for number, box in enumerate(boxes, 1)
    ]


def _recall_gap(scores: Scores, recall: Floats) -> float:
    return float(abs((scores.metrics.ar300 or 0) - (recall[recall >= 0].mean() if (recall >= 0).any() else 0)))


def _run(truth: COCO, results: COCO, max_detections: int | None) -> tuple[Floats, Floats]:
    """Precision laid out as `Scores.precision`, and recall over all areas; -1 where there is no label."""
    cap = max_detections or max(len(results.anns), 1)
    caps = sorted({cap, RECALL_DETECTIONS})
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(truth, results, "bbox")
        evaluation.params.maxDets = caps
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"][..., caps.index(cap)].transpose(2, 3, 0, 1)
    return precision, evaluation.eval["recall"][:, :, 0, caps.index(RECALL_DETECTIONS)]


def _dataset(annotations: list[dict[str, Any]], photos: int, classes: int) -> COCO:
    return _indexed(
        {
            "images": [{"id": number} for number in range(photos)],
            "categories": coco.categories([""] * classes),
            "annotations": [annotation | {"id": number} for number, annotation in enumerate(annotations, 1)],
        }
    )


def _indexed(document: dict[str, Any]) -> COCO:
    dataset = COCO()
    dataset.dataset = document
    with contextlib.redirect_stdout(io.StringIO()):
        dataset.createIndex()
    return dataset
