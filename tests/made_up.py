"""Runs that hold given detections, and a model that needs no network."""

import numpy as np

from densedet.boxes import Candidates, Size
from densedet.inference.base import BasePredictor, DetectionModel, Proposal
from densedet.inference.runtimes.devices import Runtime
from densedet.nets.architecture import EDGE, EMPTY, SHELF_MAPS, TURNS
from densedet.pipeline.given import run_of
from densedet.storage.photos import Photo


def stored_run(folder, pairs, classes=1):
    names = tuple(f"class {number}" for number in range(classes))
    photos = [Photo(f"{number}.jpg", Size(500, 500), targets) for number, (_, targets) in enumerate(pairs)]
    with run_of(folder, photos, [detections for detections, _ in pairs], names, names, folder, "none") as run:
        return run


class GridModel(DetectionModel, BasePredictor):
    """Proposes each cell of an 8 x 3 grid, with its brightness as its score, and counts its calls. Dark is empty."""

    classes = ("object",)
    count_thresholds = {"em": 0.2}  # noqa: RUF012
    has_shelf_head = True

    def __init__(self, precision="fp32"):
        super().__init__()
        self.precision, self.seen = precision, []

    def fingerprint(self):
        return "grid"

    def runtime(self, device, precision="auto"):
        return Runtime(engine="torch", device=device, precision=self.precision)

    def predictor(self, runtime=None, threads=None):
        return self

    def save(self, path, count_thresholds=None):
        raise NotImplementedError

    def propose(self, pixels, min_objectness):
        picture = pixels.at()
        self.seen.append(pixels.data)
        size, scores = Size(*picture.size), np.asarray(picture.convert("L").resize((8, 3)), float).ravel() / 255
        cells = np.array([[x, y + 0.2, x + 0.95, y + 0.9] for y in range(3) for x in range(8)])
        boxes = cells * np.tile([size.width / 8, size.height / 3], 2)
        shelf = np.full((-(-size.height // 8), -(-size.width // 8), SHELF_MAPS), -5, np.float32)
        shelf[(cells[::8, 3] * size.height / 24).astype(int), :, EDGE] = 5
        shelf[..., TURNS.start] = 5
        shelf[..., EMPTY] = (60 - np.asarray(picture.convert("L").resize(shelf.shape[1::-1]), float)) / 10
        return Proposal(picture, Candidates(boxes, scores, None, np.zeros(24, int), frame=size), size, shelf)
