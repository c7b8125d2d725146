"""Boxes of one class as COCO's dictionaries, for other people's scorers. Photos are numbered from 1."""

import itertools
from typing import Any

import numpy as np

from densedet.boxes import Detections, Floats, Targets

CATEGORIES = [{"id": 1, "name": "object"}]


def sized(boxes: Floats) -> Floats:
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).round(2)


def annotations(truth: list[Targets]) -> list[list[dict[str, Any]]]:
    ids = itertools.count(1)
    return [
        [
            {"id": next(ids), "image_id": photo, "category_id": 1, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
            for box in sized(targets.boxes).tolist()
        ]
        for photo, targets in enumerate(truth, 1)
    ]


def coco_labels(truth: list[Targets]) -> dict[str, Any]:
    images = [{"id": n, "file_name": f"{n:07d}.jpg", "width": 5000, "height": 5000} for n in range(1, len(truth) + 1)]
    boxes = [box for photo in annotations(truth) for box in photo]
    return {"info": {}, "images": images, "categories": CATEGORIES, "annotations": boxes}


def coco_results(found: list[Detections]) -> list[dict[str, Any]]:
    return [
        {"image_id": photo, "category_id": 1, "bbox": box, "score": score}
        for photo, each in enumerate(found, 1)
        for box, score in zip(sized(each.boxes).tolist(), each.scores.tolist(), strict=True)
    ]
