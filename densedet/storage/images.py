"""From a photo's bytes to upright RGB pixels."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError
from pillow_heif import register_heif_opener

from densedet.boxes import Floats, Size
from densedet.errors import PhotoError

MAX_PIXELS = 250_000_000
MAX_FILE_BYTES = 500 * 2**20
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".heic", ".heif", ".avif", ".tif", ".tiff", ".bmp"}
)

Extent = tuple[float, float]
"""The part of a picture's width and height that holds the photo."""
Resize = Callable[[Image.Image, Extent, Size], Image.Image]

register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # `_opened` applies MAX_PIXELS; Pillow's limit is below a 200 MP phone photo.

_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP")
_BLOCK_BYTES = 4 << 20
"""Pillow takes the GIL back after each block that it decodes."""
_END_OF_JPEG = b"\xff\xd9"
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Header:
    """How a photo is stored: its size before any EXIF rotation, and that rotation (1 for none)."""

    stored: Size
    orientation: int

    @property
    def upright(self) -> Size:
        return self.turned(self.stored)

    @property
    def turns(self) -> dict[str, bool]:
        """What makes the stored pixels upright, in order."""
        code = self.orientation
        return {"transposed": code >= 5, "mirrored": code in (2, 3, 6, 7), "flipped": code in (3, 4, 7, 8)}

    def turned(self, size: Size) -> Size:
        """A size in the other frame: stored for upright, or upright for stored."""
        return Size(size.height, size.width) if self.orientation >= 5 else size

    def boxes_upright(self, boxes: Floats) -> Floats:
        """Move boxes that were drawn on the stored pixels onto the upright photo."""
        x1, y1, x2, y2 = (boxes[:, [1, 0, 3, 2]] if self.turns["transposed"] else boxes).T
        width, height = self.upright
        if self.turns["mirrored"]:
            x1, x2 = width - x2, width - x1
        if self.turns["flipped"]:
            y1, y2 = height - y2, height - y1
        return np.stack([x1, y1, x2, y2], axis=1)


def read_header(data: bytes) -> Header:
    with _opened(data) as image:
        return _header(image)


def bilinear(image: Image.Image, extent: Extent, size: Size) -> Image.Image:
    return image.resize(size, Image.Resampling.BILINEAR, box=(0, 0, *extent))


def decode(data: bytes, size: Size | None = None, resize: Resize = bilinear) -> Image.Image:
    """The upright photo in RGB and without metadata, resized to `size` if one is given."""
    try:
        return _decode(data, size, resize)
    except PhotoError:
        if _lacks_only_its_end(data):
            return _decode(data + _END_OF_JPEG, size, resize)
        raise


def encode_jpeg(image: Image.Image, quality: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


@contextmanager
def _opened(data: bytes) -> Iterator[ImageFile.ImageFile]:
    if not data:
        raise PhotoError("the file is empty")
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise PhotoError(f"{image.width} x {image.height} px is over the limit of {MAX_PIXELS // 10**6} megapixels")
        yield image
    except UnidentifiedImageError:
        raise PhotoError("not a JPEG, PNG, WebP, HEIC, AVIF, TIFF or BMP picture") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise PhotoError(f"the picture is damaged or cut short ({error})") from None


def _header(image: Image.Image) -> Header:
    # Pillow turns a TIFF upright by itself, and reports the upright size.
    orientation = 1 if image.format == "TIFF" else image.getexif().get(ExifTags.Base.Orientation, 1)
    return Header(Size(*image.size), orientation if orientation in _TO_UPRIGHT else 1)


def _decode(data: bytes, size: Size | None = None, resize: Resize = bilinear) -> Image.Image:
    with _opened(data) as stored:
        header = _header(stored)
        target = header.turned(size or header.upright)
        # A JPEG decodes faster at 1/2, 1/4 or 1/8 size; the photo then ends part-way through the last pixel.
        _, box = stored.draft("RGB", target) or (None, (0, 0, *stored.size))
        stored.decodermaxblock = _BLOCK_BYTES
        image = resize(_as_rgb(stored), box[2:], target)
    if header.orientation != 1:
        image = image.transpose(_TO_UPRIGHT[header.orientation])
    image.info = {}
    return image


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # `convert` would clip 16-bit grey to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _lacks_only_its_end(data: bytes) -> bool:
    """Whether a JPEG has all its pixels: then bytes put before a new end marker change none of them."""
    if not data.startswith(b"\xff\xd8"):
        return False
    try:
        first, second = (_decode(data + filler * 64 + _END_OF_JPEG) for filler in (b"\x00", b"\xaa"))
    except PhotoError:
        return False
    return first == second
