"""The parts of a COCO file."""

from collections.abc import Iterator, Sequence
from typing import Any

from densedet.boxes import Detections, Floats, Size, Targets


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
