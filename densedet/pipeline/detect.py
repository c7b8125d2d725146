"""The network and the merger."""

from typing import ClassVar

import pyarrow as pa
from pydantic import Field

from densedet.inference.base import BasePredictor, DetectionModel, Proposal, in_photo
from densedet.inference.runtimes.devices import Runtime
from densedet.inference.runtimes.memory import keep_freed_memory
from densedet.merge import Merger
from densedet.pipeline.previews import leave_preview
from densedet.pipeline.results import DETECTION_COLUMNS, detection_row
from densedet.pipeline.stage import Frame, FrameStage, Row, Worker


class Detect(FrameStage):
    name = "detect"
    columns: ClassVar[dict[str, pa.DataType]] = DETECTION_COLUMNS
    runs_network = True

    model: DetectionModel = Field(exclude=True)
    weights: str
    """The model's fingerprint."""
    runtime: Runtime
    merger: Merger
    leaves_previews: bool = Field(default=False, exclude=True)

    def run(self, frame: Frame) -> Row:
        proposal = self.proposal(frame)
        with frame.worker.stopwatch("merge"):
            detections = self.merger(proposal.candidates)
        if self.leaves_previews:
            leave_preview(frame, proposal)
        return detection_row(in_photo(detections, proposal.candidates.frame, proposal.photo)) | proposal.photo._asdict()

    def proposal(self, frame: Frame) -> Proposal:
        """The network's picture and raw output. Stages that run together share one pass; one alone makes its own."""
        predictor = self.predictor(frame.worker)
        return frame.once(self.weights, lambda: predictor.propose(frame.pixels, self.merger.min_objectness))

    def concurrency(self, worker: Worker) -> int:
        return self.predictor(worker).concurrency(worker.cores)

    def predictor(self, worker: Worker) -> BasePredictor:
        def load() -> BasePredictor:
            if self.runtime.engine == "torch":
                keep_freed_memory()
            predictor = self.model.predictor(self.runtime, threads=1)
            predictor.stopwatch = worker.stopwatch
            return predictor

        return worker.once(self.weights, load)
