"""A frame's pixels: decoded once for each size, cut into crops, and as arrays."""

import numpy as np
import pyarrow as pa
from PIL import Image

from densedet.boxes import Floats, Size, rescaled
from densedet.media.images import Decoded, decoded, read_header, reduction, without_rotation

_MOST_SKIPPED = 1.8
"""Interpolation shrinks by less than this without aliasing."""


class Pixels:
    """An encoded photo. Its methods raise `PhotoError` if it is no readable picture."""

    def __init__(self, data: bytes, *, unrotated: bool = False, for_crops: bool = False) -> None:
        """With `unrotated`, its EXIF rotation is ignored. `for_crops` spends memory to spare them a second decoding."""
        self.data, self.unrotated = without_rotation(data) if unrotated and data else data, unrotated
        self._size: Size | None = None
        self._pictures: dict[Size | None, Image.Image] = {}
        self._unresized: dict[int, Image.Image] = {}
        self._for_crops, self._decoded = for_crops, dict[int, Decoded]()

    @property
    def size(self) -> Size:
        """Of the upright original."""
        self._size = self._size or read_header(self.data).upright
        return self._size

    def at(self, size: Size | None = None) -> Image.Image:
        """The upright picture in RGB, by default at its own size. Callers share it, so none may draw on it."""
        if size not in self._pictures:
            self._pictures[size] = self._decode(size or self.size).at(size)
        return self._pictures[size]

    def crops(self, boxes: Floats, size: Size) -> list[np.ndarray]:
        """Height x width x 4 `uint8` RGBX for each of N x 4 boxes in the original, at `size` or larger."""
        if (factor := reduction(self.data, self.size, size)) not in self._unresized:
            self._unresized[factor] = self._decode(size).unresized()
        picture = self._unresized[factor]
        inside = (within(picture.size, rescaled(boxes, self.size, Size(*picture.size))) + 0.5).astype(int)
        pixels = rgbx_of(picture)
        return [pixels[top:bottom, left:right] for left, top, right, bottom in inside.tolist()]

    def _decode(self, size: Size) -> Decoded:
        if not self._for_crops:
            return decoded(self.data, size)
        if (factor := reduction(self.data, self.size, size)) not in self._decoded:
            self._decoded[factor] = decoded(self.data, size)
        return self._decoded[factor]


def within(size: tuple[int, int], boxes: Floats) -> Floats:
    """N x 4 boxes cut to a picture of this size, each at least a pixel wide and high."""
    starts = boxes[:, :2].clip(0, np.subtract(size, 1))
    return np.hstack([starts, boxes[:, 2:].clip(starts + 1, size)])


def rgbx_of(picture: Image.Image) -> np.ndarray:
    """An RGB picture as Pillow holds it: height x width x 4 `uint8`, read-only. The fourth channel means nothing.

    Pillow's own conversions copy it several times, and hold the GIL.
    """
    try:
        held = pa.array(picture).values.buffers()[1]  # `to_numpy` would import pandas
    except ValueError:  # a picture of over 4 megapixels lies in several blocks of memory
        held = picture.tobytes("raw", "RGBX")
    return np.frombuffer(held, np.uint8).reshape(picture.height, picture.width, 4)


def jpeg_of(pixels: np.ndarray, size: Size, quality: int) -> bytes:
    """Of RGBX pixels, `shrunk` to `size`. Pillow would hold the GIL."""
    import cv2

    bgr = cv2.cvtColor(shrunk(pixels, size), cv2.COLOR_RGBA2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def shrunk(pixels: np.ndarray, size: Size) -> np.ndarray:
    """The pixels at `size`. Halving and then interpolating takes a tenth of the time of averaging areas."""
    import cv2  # detecting alone is spared its import

    while min(pixels.shape[1] / size.width, pixels.shape[0] / size.height) >= _MOST_SKIPPED:
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return pixels if pixels.shape[1::-1] == size else cv2.resize(pixels, size)
