"""Boxes drawn on a photo. The pictures are new pixels, so they carry no EXIF."""

from PIL import Image, ImageDraw

from densedet.boxes import Floats, Size, rescaled
from densedet.media.images import decode

# Told apart with any colour vision.
HIT, MISSED, FALSE = "#19d3ff", "#ffd400", "#ff2e88"


def reduced(data: bytes, size: Size, long_side: int) -> Image.Image:
    return decode(data, size.scaled(min(long_side / max(size), 1)))


def draw_boxes(picture: Image.Image, boxes: Floats, frame: Size, colour: str, width: int = 2) -> None:
    draw = ImageDraw.Draw(picture)
    for box in rescaled(boxes, frame, Size(*picture.size)).tolist():
        draw.rectangle(box, outline=colour, width=width)
