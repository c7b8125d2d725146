"""The Python API: load a model and predict, merge boxes, score arrays. `densedet` itself offers these names."""

import io
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageOps
from pydantic import TypeAdapter

from densedet.boxes import Candidates, Detections, Floats, Size, Targets, as_boxes
from densedet.compiled import compiled
from densedet.evaluation.scorer import Metrics, Protocol, Scorer
from densedet.merge import AnyMerger, Merger
from densedet.storage.location import Location

if TYPE_CHECKING:
    from densedet.inference.base import BasePredictor
    from densedet.inference.devices import DeviceName

__all__ = ["Detections", "Targets", "load_model", "merge_boxes", "score_arrays"]

_MERGER: TypeAdapter[AnyMerger] = TypeAdapter(Merger)


@dataclass(frozen=True)
class LoadedModel:
    classes: tuple[str, ...]
    count_threshold: float
    _predictor: "BasePredictor"
    _merger: AnyMerger

    def predict(
        self, photo: str | os.PathLike[str] | bytes | Image.Image | np.ndarray, min_score: float | None = None
    ) -> Detections:
        """The objects in a file, its bytes, a picture or an RGB array, in pixels of the upright photo.

        By default those that count, so that `len` of the result is the count. Pass `min_score=0` to score AP.
        """
        found = self._predictor.detect(_encoded(photo), self._merger)
        return found.counted(self.count_threshold if min_score is None else min_score)


def load_model(
    name: str | os.PathLike[str] = "bundled", *, merger: str | None = None, device: "DeviceName" = "auto"
) -> LoadedModel:
    """`name` is whatever `--model` takes."""
    from densedet.inference.devices import pick_device
    from densedet.inference.loading import open_model

    model = open_model(os.fspath(name))
    chosen = _MERGER.validate_python(merger) if merger else model.default_merger
    predictor = model.predictor(model.runtime(pick_device(device)))
    return LoadedModel(model.classes, model.count_threshold(chosen), predictor, chosen)


def merge_boxes(
    boxes: ArrayLike,
    scores: ArrayLike,
    labels: ArrayLike = 0,
    *,
    soft_iou: ArrayLike | None = None,
    size: tuple[int, int] | None = None,
    merger: str = "em",
    **settings: Any,
) -> Detections:
    """Merge a detector's raw `x1, y1, x2, y2` boxes. `size` is the photo's width and height, which `em-paper` uses."""
    corners = _checked(as_boxes(boxes))
    frame = Size(*(size or np.ceil(corners[:, 2:].max(axis=0, initial=1)).astype(int).tolist()))
    objectness, quality = _probabilities(scores), None if soft_iou is None else _probabilities(soft_iou)
    candidates = Candidates(corners, objectness, quality, np.full(len(corners), labels, np.int64), frame=frame)
    return _MERGER.validate_python({"name": merger, **settings})(candidates)


def score_arrays(
    detections: Iterable[Detections],
    labels: Iterable[Targets],
    *,
    max_detections: int | None = None,
    count_threshold: float = 0.5,
) -> Metrics:
    """Score photo after photo. Build the two sides with `Detections.of` and `Targets.of`, numbering classes alike."""
    pairs = list(zip(detections, labels, strict=True))
    numbers = np.concatenate([[0], *(side.labels for pair in pairs for side in pair)])
    if numbers.min() < 0:
        raise ValueError("class numbers start at 0")
    scorer = Scorer(int(numbers.max()) + 1, Protocol(max_detections=max_detections, count_threshold=count_threshold))
    for found, targets in pairs:
        _checked(found.boxes), _checked(targets.boxes), _probabilities(found.scores)
        scorer.add(found.best_first(), targets)
    return scorer.finish().metrics


def _checked(boxes: Floats) -> Floats:
    if (bad := _first_bad(boxes)) >= 0:
        raise ValueError(f"box {bad} is {boxes[bad].tolist()}, not finite corners x1, y1, x2, y2")
    return boxes


@compiled
def _first_bad(boxes: Floats) -> int:
    for box in range(len(boxes)):
        if not (
            -np.inf < boxes[box, 0] <= boxes[box, 2] < np.inf and -np.inf < boxes[box, 1] <= boxes[box, 3] < np.inf
        ):
            return box
    return -1


def _probabilities(scores: ArrayLike) -> Floats:
    values = np.array(scores, np.float64)
    if not ((values >= 0) & (values <= 1)).all():
        raise ValueError("scores must lie between 0 and 1")
    return values


def _encoded(photo: str | os.PathLike[str] | bytes | Image.Image | np.ndarray) -> bytes:
    if isinstance(photo, bytes):
        return photo
    if isinstance(photo, str | os.PathLike):
        return Location.of(os.fspath(photo)).read_bytes()
    buffer = io.BytesIO()
    picture = Image.fromarray(photo) if isinstance(photo, np.ndarray) else ImageOps.exif_transpose(photo)
    picture.save(buffer, "TIFF", compression="raw")
    return buffer.getvalue()
