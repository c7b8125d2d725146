"""What the shelf head and the pixels show of a photo: shelf edges, empty space and faults."""

from typing import ClassVar

import numpy as np
import pyarrow as pa

from densedet.audit.previews import encode_preview
from densedet.boxes import Size
from densedet.media.images import date_taken
from densedet.media.opencv_threads import one_opencv_thread
from densedet.pipeline.detect import Detect
from densedet.pipeline.results import detections_of
from densedet.pipeline.stage import Context, Row, Stage, Worker
from densedet.retail.shelves.reading import Observation, observe


class ShelfStage(Stage):
    """A stage that looks at the picture which the shelf head saw. Those that run together share one pass."""

    runs_network = True

    detect: Detect
    reader: Detect
    """The network with a shelf head: the detector itself, or the bundled one for a detector without."""

    @property
    def inputs(self) -> list[Stage]:
        return [self.detect]

    def concurrency(self, worker: Worker) -> int:
        return self.reader.concurrency(worker)


class Observe(ShelfStage):
    name = "observe"
    version = 3
    columns: ClassVar[dict[str, pa.DataType]] = {
        "edge_points": pa.list_(pa.float64()),
        "edge_lengths": pa.list_(pa.int64()),
        "empty_space": pa.list_(pa.float64()),
        "faults": pa.list_(pa.string()),
        "likeness": pa.string(),
        "taken": pa.date32(),
    }

    @one_opencv_thread
    def run(self, photo: Context) -> Row:
        detected = photo.row(self.detect)
        proposal = self.reader.proposal(photo)
        assert proposal.shelf is not None
        with photo.worker.stopwatch("survey"):
            seen = observe(
                proposal.picture,
                proposal.shelf,
                detections_of(detected),
                size_of(detected),
                self.reader.predictor(photo.worker).shelf_maps,
                *proposal.earlier[:1],
            )
        photo.preview = encode_preview(proposal.sharpest, proposal.photo)
        return {
            "edge_points": np.concatenate([np.empty((0, 2)), *seen.edges]).ravel().round(1),
            "edge_lengths": np.array([len(edge) for edge in seen.edges], np.int64),
            "empty_space": seen.empty.ravel().round(3),
            "faults": seen.flags,
            "likeness": seen.likeness,
            "taken": date_taken(photo.data),
        }


def size_of(detected: Row) -> Size:
    return Size(detected["width"], detected["height"])


def observation_of(row: Row) -> Observation:
    edges = np.split(row["edge_points"].reshape(-1, 2), np.cumsum(row["edge_lengths"]))[:-1]
    return Observation(edges, row["empty_space"].reshape(-1, 6), list(row["faults"]), row["likeness"])
