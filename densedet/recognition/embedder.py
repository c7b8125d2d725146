"""From facings to their embeddings: a vector, near those of the same product, and a layout of colours."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from densedet.boxes import Floats, Size, typical_side
from densedet.inference.runtimes.devices import Device, Runtime, torch_runtime
from densedet.inference.runtimes.onnx_network import INPUT, open_session
from densedet.media.pixels import Pixels
from densedet.recognition import layouts

if TYPE_CHECKING:
    from densedet.recognition.gpu_embedding import GpuEmbedding

BUNDLED = Path(__file__).with_name("products.onnx")
CROP = Size(64, 96)
"""Every facing is stretched to this size."""
DIMENSIONS = 384
EMBEDDING = np.dtype(
    [("vector", np.int8, DIMENSIONS), ("layout", np.uint8, (layouts.SIZE.height, layouts.SIZE.width, 3))]
)
"""All that is stored of a crop. Rounding the vector to bytes moves a similarity by about 0.001."""
_ENOUGH_SIDE = 56
"""A photo is halved, which a JPEG does as it decodes, while its typical facing keeps this many pixels."""

Embeddings = NDArray[np.void]
"""An array of `EMBEDDING`."""
Vectors = NDArray[np.float32]
"""N x `DIMENSIONS`, each of length 1."""


class _CpuEmbedding:
    batch = 16

    def __init__(self, graph: bytes) -> None:
        self._session = open_session(graph, "cpu", threads=1)

    def __call__(self, crops: np.ndarray) -> NDArray[np.float32]:
        """A vector for each `uint8` RGBX crop."""
        return np.asarray(self._session.run(None, {INPUT: crops})[0])


class Embedder:
    """The network. Threads may share one, and a facing's embedding depends on its crop alone."""

    def __init__(self, graph: bytes | None = None, runtime: Runtime | None = None) -> None:
        """`runtime` is what `embedder_runtime` gave."""
        graph = graph or BUNDLED.read_bytes()
        self._network: _CpuEmbedding | GpuEmbedding
        if runtime is None:
            self._network = _CpuEmbedding(graph)
        else:
            from densedet.recognition import gpu_embedding

            self._network = gpu_embedding.GpuEmbedding(graph, runtime)

    def __call__(self, crops: Sequence[Image.Image]) -> Embeddings:
        """`crops` are RGB pictures of the size `CROP`."""
        return self._embeddings([np.asarray(crop) for crop in crops])

    def in_photo(self, pixels: Pixels, boxes: Floats) -> Embeddings:
        """`boxes` are N x 4, in the pixels of the upright original."""
        if not len(boxes):
            return self([])
        halvings = int(math.log2(max(typical_side(boxes) / _ENOUGH_SIDE, 1)))
        return self._embeddings(list(map(_stretched, pixels.crops(boxes, pixels.size.scaled(0.5**halvings)))))

    def _embeddings(self, crops: Sequence[NDArray[np.uint8]]) -> Embeddings:
        embeddings = np.empty(len(crops), EMBEDDING)
        for start in range(0, len(crops), self._network.batch):
            own = slice(start, start + self._network.batch)
            batch = np.stack([cv2.cvtColor(crop, cv2.COLOR_RGB2RGBA) for crop in crops[own]])
            vectors = self._network(batch)
            embeddings["vector"][own] = (127 * vectors / np.abs(vectors).max(axis=1, keepdims=True).clip(1e-12)).round()
            embeddings["layout"][own] = [layouts.layout_of(crop) for crop in crops[own]]
        return embeddings


def _stretched(facing: np.ndarray) -> NDArray[np.uint8]:
    """To the size `CROP`. Interpolation takes a tenth of the time of averaging, but skips pixels beyond a half."""
    large = max(facing.shape[0] / CROP.height, facing.shape[1] / CROP.width) > 2
    return np.asarray(cv2.resize(facing, CROP, interpolation=cv2.INTER_AREA if large else cv2.INTER_LINEAR), np.uint8)


def embedder_runtime(device: Device) -> Runtime | None:
    """None is the int8 graph itself, on the CPU. A GPU runs its weights in fp32, which cannot overflow."""
    return torch_runtime(device, "fp32") if device == "cuda" else None


def embedder_fingerprint() -> str:
    return hashlib.sha256(BUNDLED.read_bytes()).hexdigest()


def vectors_of(embeddings: Embeddings) -> Vectors:
    return unit(embeddings["vector"])


def unit(vectors: np.ndarray) -> Vectors:
    scaled = np.array(vectors, np.float32)
    scaled /= np.sqrt(np.einsum("...d,...d->...", scaled, scaled))[..., None].clip(1e-12)
    return scaled
