"""The photos that a report shows, with their boxes drawn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from densedet.boxes import Detections, Floats, Size, Targets
from densedet.evaluation.matching import Batch, match
from densedet.formats.labels.classes import ClassMap
from densedet.media.images import encode_jpeg, read_header
from densedet.pipeline.reducing import Finished, scored_classes
from densedet.pipeline.results import PhotoResult
from densedet.report import overlay
from densedet.report.scores.error_browser import ErrorBrowser
from densedet.report.scores.pictures import Pictures
from densedet.threads import map_on_cores

PHOTOS = 6
SIDE = 1000
MAX_BYTES = 300_000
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


def most_mistaken(finished: Finished) -> list[int]:
    """The positions of the photos with the most mistakes or, without labels, the largest counts. None has failed."""
    reduction = finished.reduction
    ranked = np.argsort(-reduction.lines["mistakes"], kind="stable")[: PHOTOS + len(reduction.failures)].tolist()
    return [position for position in ranked if reduction.ids[position] not in reduction.failures][:PHOTOS]


def pictures(finished: Finished, positions: Sequence[int], browser: ErrorBrowser, previews: Pictures) -> list[Picture]:
    """Where a photo is not at hand, its boxes are drawn on a blank."""
    run, protocol = finished.run, finished.summary.protocol
    classes, threshold = scored_classes(run, protocol), protocol.count_threshold

    def drawn(result: PhotoResult) -> Picture:
        photo, targets, counted = result.photo, result.photo.targets, result.detections.counted(threshold)
        outcomes, shown = by_outcome(counted, targets, classes), browser.shown(result.position)
        picture = blank(shown.size)
        if shown.name:
            jpeg = previews.jpeg(shown.name)
            picture = overlay.reduced(jpeg, read_header(jpeg).stored, SIDE)
        for colour, boxes in outcomes.items():
            overlay.draw_boxes(picture, boxes, shown.frame, colour)
        sizes = {colour: len(boxes) for colour, boxes in outcomes.items()}
        return Picture(photo.id, len(counted), None if targets is None else targets.count, sizes, bounded_jpeg(picture))

    return list(map_on_cores(drawn, run.results_at(positions), min(len(positions), 2)))


def bounded_jpeg(picture: Image.Image) -> bytes:
    return next(data for quality in (80, 60, 40, 20, 1) if len(data := encode_jpeg(picture, quality)) <= MAX_BYTES)


def blank(frame: Size) -> Image.Image:
    """What stands in for a photo of this shape."""
    return Image.new("RGB", frame.scaled(SIDE / max(frame)), _BLANK)


def by_outcome(counted: Detections, targets: Targets | None, classes: ClassMap | None) -> dict[str, Floats]:
    """Boxes by the colour of their outcome at an IoU of 0.5."""
    if targets is None:
        return {overlay.HIT: counted.boxes}
    if classes:
        counted, targets = classes.apply(counted, targets)
    hits, ignored, finders = match(Batch.of([(counted, targets)]))
    return {
        overlay.HIT: counted.boxes[hits & 1 == 1],
        overlay.MISSED: targets.boxes[(finders < 0) & ~targets.crowd],
        overlay.FALSE: counted.boxes[(hits | ignored) & 1 == 0],
    }
