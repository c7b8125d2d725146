"""What the shelf head and the pixels show of a photo: shelf edges, empty space and faults."""

from typing import ClassVar

import numpy as np
import pyarrow as pa

from densedet.boxes import Size
from densedet.inference.loading import BUNDLED_NAME, open_model
from densedet.media.images import time_taken
from densedet.media.one_thread import one_opencv_thread
from densedet.pipeline import previews
from densedet.pipeline.detect import Detect
from densedet.pipeline.results import detections_of
from densedet.pipeline.stage import Frame, FrameStage, Row, Stage, Worker
from densedet.retail.shelves.gaps import STRETCHES
from densedet.retail.shelves.hidden import HIDDEN_SPACE
from densedet.retail.shelves.orientation import ORIENTATION
from densedet.retail.shelves.quality import QUALITY
from densedet.retail.shelves.reading import ShelfReading, read_shelves


class Observe(FrameStage):
    name = "observe"
    version = 5
    thresholds = (STRETCHES, HIDDEN_SPACE, ORIENTATION, QUALITY)
    columns: ClassVar[dict[str, pa.DataType]] = {
        "edge_points": pa.list_(pa.float64()),
        "edge_lengths": pa.list_(pa.int64()),
        "empty_space": pa.list_(pa.float64()),
        "hidden_space": pa.list_(pa.float64()),
        "faults": pa.list_(pa.string()),
        "turns": pa.int32(),
        "perceptual_hash": pa.binary(),
        "taken": pa.timestamp("ms"),
        "sharpest": pa.list_(pa.int32()),  # the largest size that the network saw: a close photo's last is tiny
    }
    runs_network = True

    detect: Detect
    reader: Detect
    """The network with a shelf head. Only its pass is used, so it is no input."""

    @property
    def inputs(self) -> list[Stage]:
        return [self.detect]

    def concurrency(self, worker: Worker) -> int:
        return self.reader.concurrency(worker)

    @one_opencv_thread
    def run(self, frame: Frame) -> Row:
        detections, proposal, pixels = detections_of(frame.row(self.detect)), self.reader.proposal(frame), frame.pixels
        assert proposal.shelf is not None
        read, first = self.reader.predictor(frame.worker).shelf_maps, map(pixels.at, proposal.earlier[:1])
        seen = read_shelves(proposal.picture, proposal.shelf, detections, proposal.photo, read, *first)
        return {
            "edge_points": np.concatenate([np.empty((0, 2)), *seen.edges]).ravel().round(1),
            "edge_lengths": np.array([len(edge) for edge in seen.edges], np.int64),
            "empty_space": seen.empty.ravel().round(3),
            "hidden_space": seen.hidden.ravel().round(1),
            "faults": seen.flags,
            "turns": seen.turns,
            "perceptual_hash": seen.perceptual_hash,
            "taken": time_taken(pixels.data),
            "sharpest": previews.leave_preview(frame, proposal),
        }


def shelf_reader(detect: Detect) -> Detect:
    """The detector itself, or the bundled one for a detector without a shelf head."""
    if detect.model.has_shelf_head:
        return detect
    model = open_model(BUNDLED_NAME)
    runtime = model.runtime(detect.runtime.device)
    return Detect(model=model, weights=model.fingerprint(), runtime=runtime, merger=model.default_merger)


def size_of(detected: Row) -> Size:
    return Size(detected["width"], detected["height"])


def reading_of(row: Row) -> ShelfReading:
    edges = np.split(row["edge_points"].reshape(-1, 2), np.cumsum(row["edge_lengths"]))[:-1]
    empty, hidden = row["empty_space"].reshape(-1, 6), row["hidden_space"].reshape(-1, 4)
    return ShelfReading(edges, empty, hidden, list(row["faults"]), row["turns"], row["perceptual_hash"])
