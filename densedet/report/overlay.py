"""Boxes drawn on a photo. The pictures are new pixels, so they carry no EXIF."""

from PIL import Image, ImageDraw

from densedet.boxes import Detections, Floats, Size, Targets, rescaled
from densedet.evaluation.matching import Batch, match
from densedet.storage.images import decode

# Told apart with any colour vision.
HIT, MISSED, FALSE = "#19d3ff", "#ffd400", "#ff2e88"


def reduced(data: bytes, size: Size, long_side: int) -> Image.Image:
    return decode(data, size.scaled(min(long_side / max(size), 1)))


def draw_boxes(picture: Image.Image, boxes: Floats, frame: Size, colour: str, width: int = 2) -> None:
    draw = ImageDraw.Draw(picture)
    for box in rescaled(boxes, frame, Size(*picture.size)).tolist():
        draw.rectangle(box, outline=colour, width=width)


def by_outcome(counted: Detections, targets: Targets | None) -> dict[str, Floats]:
    """Boxes by the colour of their outcome at an IoU of 0.5."""
    if targets is None:
        return {HIT: counted.boxes}
    hits, ignored, taken = match(Batch.of([(counted, targets)]))
    return {
        HIT: counted.boxes[hits & 1 == 1],
        MISSED: targets.boxes[(taken & 1 == 0) & ~targets.crowd],
        FALSE: counted.boxes[(hits | ignored) & 1 == 0],
    }
