"""From a photo's bytes to upright RGB pixels."""

import io
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from importlib import import_module
from importlib.util import find_spec
from typing import IO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, JpegImagePlugin

from densedet.boxes import Floats, Size
from densedet.errors import PhotoError, UnavailableError
from densedet.media.process_wide import ProcessWide, Restore

MAX_PIXELS = 250_000_000

_PLUGINS = ("Png", "WebP", "Avif", "Tiff", "Bmp")
_BLOCK_BYTES = 4 << 20
"""Pillow takes the GIL back after each block that it decodes."""
_BYTES_A_PIXEL, _LARGE_PHOTO = 12, 50_000_000
"""The most that a decoder needs beside the picture, and the pixels that are assumed where a file cannot be opened."""
_NO_MEMORY = re.compile(r"out of memory|allocating \d+ bytes failed", re.IGNORECASE)
_START_OF_JPEG, _END_OF_JPEG = b"\xff\xd8", b"\xff\xd9"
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

    @property
    def inverse(self) -> "Header":
        """The header whose rotation leads from the upright photo back to the stored pixels."""
        return Header(self.upright, {6: 8, 8: 6}.get(self.orientation, self.orientation))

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


def read_header(photo: bytes | IO[bytes]) -> Header:
    """The size and rotation of an encoded photo, or of a seekable file. No pixel is decoded."""
    with _opened(photo) as image:
        return _header(image)


def time_taken(data: bytes) -> datetime | None:
    """By the camera's clock, from EXIF: not that of a later edit, nor that of a clock that was never set."""
    try:
        exif = _exif(data).get_ifd(ExifTags.IFD.Exif)
        stamp = exif.get(ExifTags.Base.DateTimeOriginal) or exif[ExifTags.Base.DateTimeDigitized]
        year, month, day, *clock = map(int, re.findall(r"\d+", stamp)[:6])
        seconds = sum(count * unit for count, unit in zip(clock, (3600, 60, 1), strict=False))
        taken = datetime(year, month, day) + timedelta(seconds=seconds % 86400)  # some cameras write midnight as 24
    except (OSError, SyntaxError, ValueError, TypeError, LookupError, OverflowError, struct.error):
        return None
    return taken if taken.year > 2002 else None


def without_rotation(data: bytes) -> bytes:
    """A file with the same stored pixels and no EXIF rotation. One that has none, or is unreadable, is unchanged."""
    with _unless_damaged():
        header = read_header(data)
        if header.orientation == 1:
            return data
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 1
        if taken := time_taken(data):
            exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"{taken:%Y:%m:%d %H:%M:%S}"}
        if data.startswith(_START_OF_JPEG):  # the first EXIF segment outranks the others, and XMP
            segment = exif.tobytes()
            return _START_OF_JPEG + b"\xff\xe1" + struct.pack(">H", len(segment) + 2) + segment + data[2:]
        buffer = io.BytesIO()
        stored = decode(data).transpose(_TO_UPRIGHT[header.inverse.orientation])
        stored.save(buffer, "PNG", compress_level=1, exif=exif if taken else None)
        return buffer.getvalue()
    return data


def decode(data: bytes, size: Size | None = None) -> Image.Image:
    """The upright photo in RGB and without metadata, resized to `size` if one is given.

    Raises `PhotoError` for a fault of the file, and `UnavailableError` where memory ran out.
    """
    return decoded(data, size).at(size)


class Decoded(NamedTuple):
    """A photo as its decoder leaves it: not yet turned, and a JPEG at a half, a quarter or an eighth of its size."""

    image: Image.Image
    box: tuple[float, float, float, float]
    """The photo's part of the image. It may end part-way through the last pixel."""
    header: Header

    def at(self, size: Size | None = None) -> Image.Image:
        """The upright photo, by default at its own size."""
        with _needing_memory():
            return self._upright(_resized(self.image, self.box, self.header.turned(size or self.header.upright)))

    def unresized(self) -> Image.Image:
        """The upright photo, at the size that it was decoded at."""
        with _needing_memory():
            return self._upright(self.image)

    def _upright(self, image: Image.Image) -> Image.Image:
        return image if self.header.orientation == 1 else image.transpose(_TO_UPRIGHT[self.header.orientation])


def decoded(data: bytes, size: Size | None = None) -> Decoded:
    """The photo in RGB, no smaller than the upright `size`. It raises as `decode` does."""
    try:
        return _decode(data, size)
    except PhotoError as error:
        if not isinstance(error, UnavailableError) and _lacks_only_its_end(data):
            return _decode(data + _END_OF_JPEG, size)
        raise


def reduction(data: bytes, photo: Size, size: Size) -> int:
    """By which factor `decoded` reduces a photo that is wanted at `size`."""
    most = min(photo.width // size.width, photo.height // size.height) * data.startswith(_START_OF_JPEG)
    return next((factor for factor in (8, 4, 2) if factor <= most), 1)


def encode_jpeg(image: Image.Image, quality: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


@contextmanager
def _opened(photo: bytes | IO[bytes]) -> Iterator[ImageFile.ImageFile]:
    pixels = _LARGE_PHOTO
    try:
        image = _open(io.BytesIO(photo) if isinstance(photo, bytes) else photo)
        if (pixels := image.width * image.height) > MAX_PIXELS:
            raise PhotoError(f"{image.width} x {image.height} px is over the limit of {MAX_PIXELS // 10**6} megapixels")
        yield image
    except MemoryError:
        raise _out_of_memory() from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError) as error:
        # libjpeg, libwebp and others report a failed allocation just as they do a broken file.
        if _NO_MEMORY.search(str(error)) or not _has_room(pixels * _BYTES_A_PIXEL):
            raise _out_of_memory() from None
        raise PhotoError(f"the picture is damaged or cut short ({error})") from None


@contextmanager
def _needing_memory() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise _out_of_memory() from None


def _has_room(size: int) -> bool:
    """Whether so many bytes can be allocated. They are not touched, so asking takes no time."""
    with suppress(MemoryError):
        return np.empty(size, np.uint8).size == size
    return False


def _out_of_memory() -> UnavailableError:
    return UnavailableError("there was not enough memory to decode it")


@contextmanager
def _unless_damaged() -> Iterator[None]:
    """Leave the block at a fault of the file. One of the moment must not pass for that."""
    try:
        yield
    except UnavailableError:
        raise
    except PhotoError:
        pass


def _exif(data: bytes) -> Image.Exif:
    """A file that is too damaged to be opened may still have its EXIF block, which comes early."""
    with _unless_damaged(), _opened(data) as image:
        return Image.Image.getexif(image)
    exif = Image.Exif()
    exif.load(data.partition(b"Exif\0\0")[2][:_BLOCK_BYTES])
    return exif


def _lift_size_guard() -> Restore:
    before, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    return lambda: setattr(Image, "MAX_IMAGE_PIXELS", before)


_unguarded = ProcessWide(_lift_size_guard)
"""Pillow's guard refuses a 200 MP phone photo. `MAX_PIXELS` is checked in its place."""


class _JpegFile(JpegImagePlugin.JpegImageFile):
    def getexif(self) -> Image.Exif:
        """Empty. Opening would look up the resolution here, and Pillow 13.1 gives up on the file if that is cut."""
        return Image.Exif()


def _open(file: IO[bytes]) -> ImageFile.ImageFile:
    """As `Image.open`, for the formats of photos alone."""
    if not (prefix := file.read(16)):
        raise PhotoError("the file is empty")
    for reader in _readers(prefix):
        file.seek(0)
        with suppress(SyntaxError):  # how a plug-in says that the file is not of its kind
            return reader(file)
    raise PhotoError("not a JPEG, PNG, WebP, HEIC, AVIF, TIFF or BMP picture")


def _readers(prefix: bytes) -> Iterator[Callable[[IO[bytes]], ImageFile.ImageFile]]:
    """The plug-ins that may read a file that starts so. Each is imported only when those before it have declined."""
    if prefix.startswith(_START_OF_JPEG):
        yield _unguarded(_JpegFile)
    for name in _PLUGINS:
        plugin = import_module(f"PIL.{name}ImagePlugin")
        _, accepts = Image.OPEN[name.upper()]
        if accepts and accepts(prefix) is True:
            reader = getattr(plugin, f"{name}ImageFile")
            yield reader if name == "WebP" else _unguarded(reader)  # WebP's allocates its canvas as it opens
    yield import_module("pillow_heif").HeifImageFile


def _header(image: ImageFile.ImageFile) -> Header:
    header = Header(Size(*image.size), _orientation(image))
    # Pillow turns a TIFF upright by itself, and reports the upright size.
    return Header(header.upright, header.orientation) if image.format == "TIFF" else header


def _orientation(image: ImageFile.ImageFile) -> int:
    """The EXIF orientation, or 1 where it is absent, invalid or in a damaged block, as viewers take it."""
    try:
        if image.format == "PNG" and "exif" not in image.info and image.fp and (exif := _png_exif(image.fp)):
            image.info["exif"] = exif
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)  # a PNG's own method decodes it
        return int(orientation) if orientation in _TO_UPRIGHT else 1
    except (OSError, ValueError, SyntaxError, TypeError, LookupError, OverflowError, struct.error):
        return 1


def _png_exif(file: IO[bytes]) -> bytes | None:
    """A PNG's EXIF chunk, which may follow the pixels."""
    file.seek(8)
    while len(start := file.read(8)) == 8:
        length, kind = struct.unpack(">I4s", start)
        if kind == b"eXIf":
            return file.read(length)
        file.seek(length + 4, io.SEEK_CUR)
    return None


def _decode(data: bytes, size: Size | None = None) -> Decoded:
    with _opened(data) as stored:
        header = _header(stored)
        if stored.format == "TIFF":
            stored.im = Image.new(stored.mode, header.stored).im  # Pillow would ask its size guard for this memory
            header = Header(header.upright, 1)
        _, box = stored.draft("RGB", header.turned(size or header.upright)) or (None, (0, 0, *stored.size))
        stored.decodermaxblock = _BLOCK_BYTES
        stored.load()
        image = _as_rgb(stored)
    if image.format == "WEBP":  # its file object keeps its own state in `info`
        image = image.copy()
    image.info = {}
    return Decoded(image, box, header)


def _resized(image: Image.Image, box: tuple[float, float, float, float], size: Size) -> Image.Image:
    """Pillow's bilinear resizing of the part `box`, but for rounding, in vector code that is three times as quick."""
    if image.size == size or not find_spec("cykooz_resizer"):  # it has no build for Linux on ARM
        return image.resize(size, Image.Resampling.BILINEAR, box)
    from cykooz_resizer import CropBox, FilterType, ResizeAlg, ResizeOptions, Resizer

    resized, bilinear = Image.new("RGB", size), ResizeAlg.convolution(FilterType.bilinear)
    Resizer().resize_pil(image, resized, ResizeOptions(bilinear, crop_box=CropBox(*box)))
    return resized


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # `convert` would clip 16-bit grey to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _lacks_only_its_end(data: bytes) -> bool:
    """Whether a JPEG has all its pixels: then bytes put before a new end marker change none of them."""
    if not data.startswith(_START_OF_JPEG):
        return False
    with _unless_damaged():
        first, second = (_decode(data + filler * 64 + _END_OF_JPEG).at() for filler in (b"\x00", b"\xaa"))
        return first == second
    return False
