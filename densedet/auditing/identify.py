"""Which product each facing is. Embeddings are stored apart from names, so another catalogue needs no pixels."""

from typing import ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field

from densedet.inference.runtimes.devices import Runtime
from densedet.media.one_thread import one_opencv_thread
from densedet.pipeline.detect import Detect
from densedet.pipeline.results import detections_of
from densedet.pipeline.stage import Frame, FrameStage, Row
from densedet.recognition.embedder import EMBEDDING, Embedder, embedder_fingerprint, embedder_runtime
from densedet.recognition.gallery import NAMING, Gallery
from densedet.recognition.queries import QUERIES

NAME_COLUMNS = {
    "product": pa.list_(pa.string()),
    "product_score": pa.list_(pa.float64()),
    "product_rivals": pa.list_(pa.list_(pa.string())),
}
"""An item for each counted detection. A product is null where it is unknown. Its rivals are as in `Names`."""


class Embed(FrameStage):
    name = "embed"
    version = 2
    cuts_crops = True
    columns: ClassVar[dict[str, pa.DataType]] = {"embeddings": pa.binary()}

    detect: Detect
    weights: str
    runtime: Runtime | None = Field(default=None, exclude_if=lambda runtime: runtime is None)
    """As `embedder_runtime` gives it. On a CPU the weights say it all, and it is no part of the fingerprint."""
    least_score: float
    """Of the detections that are embedded."""

    @one_opencv_thread
    def run(self, frame: Frame) -> Row:
        boxes = detections_of(frame.row(self.detect)).counted(self.least_score).boxes
        embedder = frame.worker.once(self.weights, lambda: Embedder(runtime=self.runtime))
        return {"embeddings": embedder.in_photo(frame.pixels, boxes).tobytes()}


class Identify(FrameStage):
    name = "identify"
    thresholds = (NAMING, QUERIES)
    columns: ClassVar[dict[str, pa.DataType]] = NAME_COLUMNS
    needs_pixels = False

    detect: Detect
    embed: Embed
    count_threshold: float
    gallery: Gallery = Field(exclude=True)
    references: str
    """The gallery's fingerprint."""

    def run(self, frame: Frame) -> Row:
        boxes = detections_of(frame.row(self.detect)).counted(self.count_threshold).boxes
        names = self.gallery.name(np.frombuffer(frame.row(self.embed)["embeddings"], EMBEDDING)[: len(boxes)], boxes)
        return dict(zip(NAME_COLUMNS, (names.products, names.scores.round(4), names.rivals), strict=True))


def embed_stage(detect: Detect, count_threshold: float) -> Embed:
    """It takes all that the model's own threshold counts, so that a higher one needs no pixels."""
    least_score = min(count_threshold, detect.model.count_thresholds.get(detect.merger.key, 1))
    runtime = embedder_runtime(detect.runtime.device)
    return Embed(detect=detect, weights=embedder_fingerprint(), runtime=runtime, least_score=least_score)


def identify_stage(embed: Embed, count_threshold: float, gallery: Gallery) -> Identify:
    return Identify(
        detect=embed.detect,
        embed=embed,
        count_threshold=count_threshold,
        gallery=gallery,
        references=gallery.fingerprint(),
    )
