"""From facings to their embeddings: a vector, near those of the same product, and a layout of colours."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from densedet.boxes import Floats, Size, typical_side
from densedet.inference.runtimes.devices import Device, Runtime, torch_runtime
from densedet.inference.runtimes.onnx_network import INPUT, open_session
from densedet.media.pixels import Pixels, rgbx_of, shrunk
from densedet.recognition import layouts

if TYPE_CHECKING:
    from densedet.recognition.gpu_embedding import GpuEmbedding

BUNDLED = Path(__file__).with_name("products.onnx")
CROP = Size(64, 96)
"""Every facing is stretched to this size."""
WHITENED, PROJECTED = 384, 128
DIMENSIONS = WHITENED + PROJECTED
EMBEDDING = np.dtype(
    [("vector", np.int8, DIMENSIONS), ("layout", np.uint8, (layouts.SIZE.height, layouts.SIZE.width, 3))]
)
"""All that is stored of a crop. Rounding the vector to bytes moves a similarity by about 0.001."""
_ENOUGH_SIDE, _FIRST_PASS = 40, 704
"""A JPEG is halved as it decodes while its typical facing and its short side keep so many pixels. The detector has
then mostly decoded it at that size already."""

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
        return self.of_facings([rgbx_of(crop) for crop in crops])

    def in_photo(self, pixels: Pixels, boxes: Floats) -> Embeddings:
        """`boxes` are N x 4, in the pixels of the upright original."""
        return self.of_facings(facings_in(pixels, boxes))

    def of_facings(self, facings: Sequence[np.ndarray]) -> Embeddings:
        """`facings` are `uint8` RGBX, of any sizes."""
        embeddings = np.empty(len(facings), EMBEDDING)
        for start in range(0, len(facings), self._network.batch):
            own = slice(start, start + self._network.batch)
            vectors = self._network(crops := np.stack([shrunk(facing, CROP) for facing in facings[own]]))
            embeddings["vector"][own] = (127 * vectors / np.abs(vectors).max(axis=1, keepdims=True).clip(1e-12)).round()
            embeddings["layout"][own] = layouts.layouts_of(crops)
        return embeddings


def facings_in(pixels: Pixels, boxes: Floats) -> list[np.ndarray]:
    """The `uint8` RGBX pixels of N x 4 boxes in the upright original, with all the detail that an embedding can use."""
    if not len(boxes):
        return []
    factor = max(min(typical_side(boxes) / _ENOUGH_SIDE, min(pixels.size) / _FIRST_PASS), 1)
    return pixels.crops(boxes, Size(*(int(side / factor) for side in pixels.size)))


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
