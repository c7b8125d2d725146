"""A catalogue's picture of a product: a crop of a shelf, or a pack shot on white or transparent ground."""

import io
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from densedet.media.images import decode, read_header

_LONG_SIDE = 640
_WHITE = 235
"""The least level of a white ground. JPEG, and a studio's lamps, leave it short of 255."""
_INK = 14
"""A pixel this much darker than the ground, in any channel, belongs to the product."""


class Cutout(NamedTuple):
    picture: Image.Image
    """Upright, in RGB and without metadata. Of a pack shot, only the product's box."""
    outline: Image.Image | None
    """For a pack shot, a mask that is 255 on the product."""


def cut_out(data: bytes) -> Cutout:
    """Raises `PhotoError` for bytes that are no picture."""
    size = read_header(data).upright
    picture = decode(data, size.scaled(min(_LONG_SIDE / max(size), 1)))
    outline = _opaque_part(data, picture) or _off_white_part(np.asarray(picture))
    if outline is None or (box := outline.getbbox()) is None:
        return Cutout(picture, None)
    return Cutout(picture.crop(box), outline.crop(box))


def _opaque_part(data: bytes, picture: Image.Image) -> Image.Image | None:
    """Half-transparent pixels are a shadow. An opaque rectangle may still be a product on white."""
    if data.startswith(b"\xff\xd8"):
        return None
    with suppress(OSError, Image.DecompressionBombError), Image.open(io.BytesIO(data)) as stored:
        if stored.has_transparency_data:
            alpha = ImageOps.exif_transpose(stored).convert("RGBA").getchannel("A").resize(picture.size)
            opaque = alpha.point(lambda level: 255 * (level > 160))
            return opaque if opaque.getextrema() == (0, 255) else None
    return None


def _off_white_part(pixels: np.ndarray) -> Image.Image | None:
    """The convex hull of what is not white, so that a pack's own white parts stay."""
    corners = pixels[[0, 0, -1, -1], [0, -1, 0, -1]].min(axis=1)
    if corners.min() < _WHITE:
        return None
    import cv2

    ink = (pixels.min(axis=2) < np.median(corners) - _INK).astype(np.uint8)
    points = cv2.findNonZero(cv2.medianBlur(ink, 3))
    if points is None:
        return None
    return Image.fromarray(cv2.fillConvexPoly(np.zeros_like(ink), cv2.convexHull(points), (255,)))
