"""Writing detections as other tools read them. Each format has a file, with a function `write`."""

from collections.abc import Iterable

from densedet.boxes import Detections, Floats
from densedet.errors import InputError
from densedet.storage.photos import Photo

Detected = Iterable[tuple[Photo, Detections]]
"""Boxes are in pixels of the upright photo."""


def shares(photo: Photo, detections: Detections) -> Floats:
    """The boxes' corners as shares of the photo's width and height, cut at its edges."""
    if not min(photo.size):
        raise InputError(f"This format needs the size of {photo.id}, which the run lacks. Export it as csv or coco.")
    return (detections.boxes / (*photo.size, *photo.size)).clip(0, 1)
