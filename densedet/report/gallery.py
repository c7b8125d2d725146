"""The photos that a report shows, with their boxes drawn."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image

from densedet.boxes import Floats, Size
from densedet.errors import DensedetError
from densedet.report import overlay
from densedet.runs.finished import Finished
from densedet.runs.reducer import Example, scored_classes
from densedet.storage.images import encode_jpeg
from densedet.storage.sets import PhotoSet

SIDE = 1000
MAX_BYTES = 600_000
"""For each picture. It keeps the page under 15 MB even if every photo is noise."""
_BLANK = "#20262e"


@dataclass(frozen=True)
class Picture:
    name: str
    counted: int
    labelled: int | None
    boxes: dict[str, int]
    """How many of each colour."""
    jpeg: bytes


def examples_at(finished: Finished, positions: list[int]) -> list[Example]:
    results = zip(range(max(positions, default=-1) + 1), finished.run.results(), strict=False)
    wanted = {position: result for position, result in results if position in positions}
    return [Example(position, wanted[position]) for position in positions]


def pictures(finished: Finished, examples: Iterable[Example]) -> Iterator[Picture]:
    """Where the photo is not at hand, its boxes are drawn on a blank."""
    protocol, photos = finished.summary.protocol, _photos_of(finished)
    classes = scored_classes(finished.run.spec, protocol)
    for position, result in examples:
        counted, targets = result.detections.counted(protocol.count_threshold), result.photo.targets
        if classes and targets is not None:
            counted, targets = classes.apply(counted, targets)
        outcomes = overlay.by_outcome(counted, targets)
        frame = result.photo.size if all(result.photo.size) else _enclosing(np.vstack(list(outcomes.values())))
        picture = canvas(photos, position, frame)
        for colour, boxes in outcomes.items():
            overlay.draw_boxes(picture, boxes, frame, colour)
        sizes = {colour: len(boxes) for colour, boxes in outcomes.items()}
        yield Picture(
            result.photo.id, len(counted), None if targets is None else targets.count, sizes, bounded_jpeg(picture)
        )


def _photos_of(finished: Finished) -> PhotoSet | None:
    """The run's set, if it has one and that is still what it was."""
    attempt, identity = finished.run.attempt(), finished.run.spec.set
    try:
        photos = PhotoSet.open(attempt.set) if attempt and identity.pixels_sha256 else None
    except (DensedetError, OSError):
        return None
    return photos if photos and photos.manifest.fingerprint() == identity.sha256 else None


def bounded_jpeg(picture: Image.Image) -> bytes:
    return next(data for quality in (80, 50, 20, 1) if len(data := encode_jpeg(picture, quality)) <= MAX_BYTES)


def canvas(photos: PhotoSet | None, position: int, frame: Size, side: int = SIDE) -> Image.Image:
    """A photo reduced to a long side of `side`, or a blank of its shape."""
    try:
        if photos:
            return overlay.reduced(photos.sample_at(position).readable(), frame, side)
    except (DensedetError, OSError, ValueError):
        pass
    return Image.new("RGB", frame.scaled(side / max(frame)), _BLANK)


def _enclosing(boxes: Floats) -> Size:
    return Size(*np.ceil(boxes[:, 2:].max(axis=0, initial=1) - 0.1).astype(int).tolist())
