"""Joining someone's predictions to their labels, with no need of the photos."""

from dataclasses import dataclass, replace

import numpy as np

from densedet.boxes import Detections, Size
from densedet.errors import InputError, PhotoError, some_of
from densedet.formats.labelling import match_photos, unify
from densedet.formats.labels import Labels, PhotoLabels
from densedet.storage.folders import PhotoIndex
from densedet.storage.images import read_header
from densedet.storage.photos import Photo

UNKNOWN = Size(0, 0)


@dataclass(frozen=True)
class Paired:
    photos: list[tuple[Photo, Detections]]
    """Every labelled photo, by name."""
    detected_classes: tuple[str, ...]
    skipped: int


def pair(labels: Labels, predictions: Labels, *, skip_unknown: bool) -> Paired:
    truth = unify(labels.photos)
    found, unknown = match_photos(predictions.photos, PhotoIndex(list(truth)))
    if unknown and not skip_unknown:
        raise InputError(
            f"{unknown[0].origin}: the labels lack {some_of([entry.name for entry in unknown])}. "
            "Pass --skip-unknown-photos to leave such predictions out."
        )
    return Paired(
        [_paired(name, entry, found.get(name)) for name, entry in truth.items()],
        _detected_classes(labels, predictions),
        len(unknown),
    )


def _detected_classes(labels: Labels, predictions: Labels) -> tuple[str, ...]:
    """YOLO's bare class numbers are positions among the labels' classes, if those have an order."""
    if not any(photo.targets for photo in predictions.photos):
        return labels.classes
    bare = predictions.classes == tuple(map(str, range(len(predictions.classes))))
    if bare and labels.numbered and 1 < len(predictions.classes) <= len(labels.classes):
        return labels.classes[: len(predictions.classes)]
    return predictions.classes


def _paired(name: str, truth: PhotoLabels, found: PhotoLabels | None) -> tuple[Photo, Detections]:
    size = truth.declared or _size_on_disk(truth) or (found.declared if found else None)
    if found and found.declared not in (None, size):
        raise InputError(f"{found.origin}: {name} has another size than in the labels. Predict on the labelled photo.")
    if size:
        truth, found = truth.in_pixels(size), found and found.in_pixels(size)
    elif found and found.relative != truth.relative:
        raise InputError(
            f"{truth.origin}: YOLO gives boxes as shares and the other file as pixels, but the size of {name} is "
            "unknown. Use labels that state it, or keep the photos in images/ beside YOLO's labels/."
        )
    targets = truth.targets
    if truth.relative:  # IoU is the same in shares, but small, medium and large mean nothing
        targets = replace(targets, areas=np.full(len(targets), np.nan))
    detections = Detections.of(found.targets.boxes, found.scores, found.targets.labels) if found else Detections.of()
    return Photo(name, size or UNKNOWN, targets), detections


def _size_on_disk(entry: PhotoLabels) -> Size | None:
    try:
        return read_header(entry.file.read_bytes()).upright if entry.file else None
    except PhotoError as error:
        raise InputError(f"{entry.file}: {error}. Its size is needed to read its labels.") from None
