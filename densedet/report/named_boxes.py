"""Boxes drawn on a photo, each in the colour of its name."""

import zlib
from collections.abc import Sequence

from PIL import Image, ImageColor, ImageDraw, ImageFont

from densedet.boxes import Floats, Size, rescaled
from densedet.report.overlay import HIT, draw_boxes


def draw_named(picture: Image.Image, boxes: Floats, frame: Size, names: Sequence[str] | None) -> Image.Image:
    """`boxes` are in pixels of `frame`. A name is cut to its box's width, so that dense ones stay readable."""
    width = max(round(max(picture.size) / 700), 1)
    if names is None:
        draw_boxes(picture, boxes, frame, HIT, width)
        return picture
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(max(max(picture.size) / 110, 9))
    for box, name in zip(rescaled(boxes, frame, Size(*picture.size)).tolist(), names, strict=True):
        colour = ImageColor.getrgb(f"hsl({zlib.crc32(name.encode()) % 360}, 100%, 68%)")
        draw.rectangle(box, outline=colour, width=width)
        text = " ".join(name.split())
        text = text[: int(len(text) * (box[2] - box[0]) / max(draw.textlength(text, font), 1))]
        draw.rectangle(draw.textbbox(box[:2], text, font), colour)
        draw.text(box[:2], text, "black", font)
    return picture
