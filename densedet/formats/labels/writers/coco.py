"""A COCO file, and its parts."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from densedet.boxes import Detections, Floats, Size, Targets
from densedet.formats.labels.writers import Detected
from densedet.storage.location import Location

_NO_OUTLINE: dict[str, Any] = {"segmentation": []}
"""CVAT's reader wants the key."""


def write(out: Location, photos: Detected, classes: Sequence[str]) -> None:
    """A whole file, since a bare list of results would not say which photo an id means."""
    images, written = [], 0
    with out.writing() as file:
        file.write(b'{"annotations": [')
        for number, (photo, detections) in enumerate(photos, 1):
            images.append(image(number, photo.id, photo.size) | ({"error": photo.error} if photo.error else {}))
            for annotation in detected(number, detections):
                written += 1
                file.write(
                    f"{',' if written > 1 else ''}\n{json.dumps({'id': written} | annotation | _NO_OUTLINE)}".encode()
                )
        rest = {"info": {}, "categories": categories(classes), "images": images}
        file.write(f"\n], {json.dumps(rest).removeprefix('{')}\n".encode())


def categories(classes: Sequence[str]) -> list[dict[str, Any]]:
    """Ids start at 1: pycocotools takes 0 to mean "none"."""
    return [{"id": number, "name": name} for number, name in enumerate(classes, 1)]


def image(number: int, name: str, size: Size) -> dict[str, Any]:
    return {"id": number, "file_name": name, **size._asdict()}


def labelled(number: int, targets: Targets) -> Iterator[dict[str, Any]]:
    """A photo's labels as annotations without ids."""
    columns = (_sized(targets.boxes), targets.labels.tolist(), targets.areas.tolist(), targets.crowd.tolist())
    for box, label, area, crowd in zip(*columns, strict=True):
        yield {"image_id": number, "category_id": label + 1, "bbox": box, "area": area, "iscrowd": int(crowd)}


def detected(number: int, detections: Detections) -> Iterator[dict[str, Any]]:
    """A photo's detections as annotations without ids, which are also valid COCO results."""
    annotations = labelled(number, Targets.of(detections.boxes, detections.labels))
    for annotation, score in zip(annotations, detections.scores.tolist(), strict=True):
        yield annotation | {"score": score}


def _sized(boxes: Floats) -> list[list[float]]:
    return [[x1, y1, x2 - x1, y2 - y1] for x1, y1, x2, y2 in boxes.tolist()]
