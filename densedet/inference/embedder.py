"""From facings in a picture to embeddings: unit vectors that lie close together for facings of one product."""

import hashlib
import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from densedet.boxes import Floats, Size, rescaled, typical_side
from densedet.inference.layouts import SIZE, Layouts, layout_of
from densedet.inference.onnx_network import INPUT, open_session
from densedet.storage.images import decode

BUNDLED = Path(os.environ.get("DENSEDET_EMBEDDER") or Path(__file__).with_name("products.onnx"))
CROP = Size(64, 96)
"""Every facing is stretched to this size."""
DIMENSIONS = 128
RECORD_BYTES = DIMENSIONS + 3 * SIZE.width * SIZE.height
_BATCH = 16
_ENOUGH_SIDE = 72
"""A photo is halved, which a JPEG does as it decodes, while its typical facing keeps this many pixels."""

Vectors = NDArray[np.float32]
"""N x `DIMENSIONS`, each of length 1."""


class Embedder:
    """The network, in int8 on the CPU. Threads may share one, and a facing's vector depends on its crop alone."""

    def __init__(self, graph: bytes | None = None) -> None:
        self._session = open_session(graph or BUNDLED.read_bytes(), "cpu", threads=1)

    def __call__(self, crops: Sequence[Image.Image]) -> Vectors:
        """`crops` are RGB pictures of the size `CROP`."""
        vectors = np.empty((len(crops), DIMENSIONS), np.float32)
        for start in range(0, len(crops), _BATCH):
            pixels = b"".join(crop.tobytes("raw", "RGBX") for crop in crops[start : start + _BATCH])
            batch = np.frombuffer(pixels, np.uint8).reshape(-1, CROP.height, CROP.width, 4)
            [vectors[start : start + _BATCH]] = self._session.run(None, {INPUT: batch})
        return unit(vectors)

    def in_photo(self, data: bytes, photo: Size, boxes: Floats) -> Vectors:
        return self(crops_of(data, photo, boxes))

    def records(self, crops: Sequence[Image.Image]) -> bytes:
        """What is stored of each crop: its packed vector, then its layout."""
        vectors = np.frombuffer(packed(self(crops)), np.int8).reshape(-1, DIMENSIONS)
        return b"".join(vector.tobytes() + layout_of(crop) for vector, crop in zip(vectors, crops, strict=True))


def read_records(data: bytes) -> tuple[Vectors, Layouts]:
    rows = np.frombuffer(data, np.uint8).reshape(-1, RECORD_BYTES)
    return unpacked(rows[:, :DIMENSIONS].tobytes()), rows[:, DIMENSIONS:].reshape(-1, SIZE.height, SIZE.width, 3)


def crops_of(data: bytes, photo: Size, boxes: Floats) -> list[Image.Image]:
    """`boxes` are N x 4, in the pixels of the upright original, whose size is `photo`."""
    if not len(boxes):
        return []
    halvings = int(math.log2(max(typical_side(boxes) / _ENOUGH_SIDE, 1)))
    picture = decode(data, size := photo.scaled(0.5**halvings))
    return [
        picture.resize(CROP, Image.Resampling.BILINEAR, box) for box in within(picture, rescaled(boxes, photo, size))
    ]


def embedder_fingerprint() -> str:
    return hashlib.sha256(BUNDLED.read_bytes()).hexdigest()


def within(picture: Image.Image, boxes: Floats) -> list[tuple[float, float, float, float]]:
    """Boxes cut to a picture, each at least a pixel wide and high."""
    starts = boxes[:, :2].clip(0, np.subtract(picture.size, 1))
    return list(map(tuple, np.hstack([starts, boxes[:, 2:].clip(starts + 1, picture.size)]).tolist()))


def unit(vectors: np.ndarray) -> Vectors:
    vectors = np.asarray(vectors, np.float32)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12))


def packed(vectors: Vectors) -> bytes:
    """A signed byte for each number. That moves a similarity by about 0.001."""
    return bytes((127 * vectors / np.abs(vectors).max(axis=1, keepdims=True).clip(1e-12)).round().astype(np.int8))


def unpacked(data: bytes) -> Vectors:
    return unit(np.frombuffer(data, np.int8).reshape(-1, DIMENSIONS))
