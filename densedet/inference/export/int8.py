"""A model's int8 export: the pictures that calibrate it, and the cache for model files that hold none."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from random import Random

import numpy as np
from PIL import Image, ImageDraw
from platformdirs import user_cache_path

from densedet.errors import IncompleteError, PhotoError
from densedet.inference.scaling import Scaling
from densedet.media.images import decode, read_header
from densedet.storage.location import Location
from densedet.storage.sealing import sealed, unsealed

MAX_PHOTOS = 16
_SIDE = 512
_VERSION = 2
"""Of the export's method. Raising it leaves earlier cached exports unused."""


class ExportError(IncompleteError):
    """An export failed, perhaps only for the moment, so nothing is kept of it."""


def calibration_pictures(photos: Iterable[bytes], scaling: Scaling) -> list[np.ndarray]:
    """The middles of the first few readable photos, at the network's scale. Without any, drawn pictures."""
    return list(itertools.islice(_middles(photos, scaling), MAX_PHOTOS)) or [_boxes_picture(n) for n in range(4)]


def cached_export(weights_sha256: str, export: Callable[[], bytes]) -> bytes:
    """Call `export` once on this machine for these weights, and again if its result was damaged or not written."""
    file = Location.of(user_cache_path("densedet") / f"{weights_sha256}.{_VERSION}.export")
    with contextlib.suppress(OSError):
        if (kept := unsealed(file.read_bytes())) is not None:
            return bytes(kept)
    graph = export()
    with contextlib.suppress(OSError):
        file.publish(sealed(graph))
    return graph


def _middles(photos: Iterable[bytes], scaling: Scaling) -> Iterator[np.ndarray]:
    for data in photos:
        with contextlib.suppress(PhotoError):
            picture = decode(data, scaling.first(read_header(data).upright))
            left, top = ((side - _SIDE) // 2 for side in picture.size)
            yield np.asarray(picture.crop((left, top, left + _SIDE, top + _SIDE)))


def _boxes_picture(seed: int) -> np.ndarray:
    """A heap of lettered boxes in all colours, which drives each layer about as hard as a dense photo does."""
    random, picture = Random(seed), Image.new("RGB", (_SIDE, _SIDE))
    draw = ImageDraw.Draw(picture)
    for _ in range(300):
        left, top = (random.uniform(-40, _SIDE) for _ in range(2))
        width, height = (random.uniform(16, 90) for _ in range(2))
        draw.rectangle(
            (left, top, left + width, top + height), tuple(random.randbytes(3)), "black", random.randrange(3)
        )
        for _ in range(4):
            place = left + random.uniform(0, 0.7 * width), top + random.uniform(0, 0.7 * height)
            draw.text(place, random.randbytes(2).hex(), tuple(random.randbytes(3)))
    return np.asarray(picture)
