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
from densedet.merge import AnyMerger, Merger
from densedet.storage.location import Location

if TYPE_CHECKING:
    from densedet.evaluation.scorer import Metrics
    from densedet.inference.base import BasePredictor
    from densedet.inference.devices import DeviceName, Precision, Runtime

__all__ = ["Detections", "Targets", "load_model", "merge_boxes", "score_arrays"]

_MERGER: TypeAdapter[AnyMerger] = TypeAdapter(Merger)


@dataclass(frozen=True)
class LoadedModel:
    """What `load_model` returns. Threads may share one."""

    classes: tuple[str, ...]
    """The names that a detection's label numbers."""
    count_threshold: float
    """The least score of a detection that counts."""
    runtime: "Runtime"
    """The engine, device and precision in use."""
    _predictor: "BasePredictor"
    _merger: AnyMerger

    def predict(
        self, photo: str | os.PathLike[str] | bytes | Image.Image | np.ndarray, min_score: float | None = None
    ) -> Detections:
        """Find the objects in a photo.

        Args:
            photo: A path or s3:// URI, a file's bytes, a Pillow image, or a `uint8` RGB array of height x width x 3.
            min_score: By default `count_threshold`, so that `len` of the result is the count. Pass 0 to measure AP.

        Returns:
            `boxes` (N x 4, `x1, y1, x2, y2` in pixels of the upright photo), `scores` and `labels`, best first.

        Raises:
            densedet.errors.InputError: If the photo cannot be decoded.

        Example:
            >>> detections = densedet.load_model().predict("shelf.jpg")
            >>> detections.boxes.shape == (len(detections), 4)
            True
        """
        detections = self._predictor.detect(_encoded(photo), self._merger)
        return detections.counted(self.count_threshold if min_score is None else min_score)


def load_model(
    name: str | os.PathLike[str] = "bundled",
    *,
    merger: str | None = None,
    device: "DeviceName" = "auto",
    precision: "Precision" = "auto",
    threads: int | None = None,
) -> LoadedModel:
    """Load a model to run in this process.

    Args:
        name: Whatever `--model` takes: "bundled", a path, an s3:// or hf:// URI, or a YOLO .onnx file.
        merger: "em", "em-paper", "nms", "soft-nms" or "none". By default, the model's own.
        device: "cpu", "cuda", or "auto" for a GPU if there is one.
        precision: "fp32", or "auto" for the fastest: int8 on a CPU and fp16 on a GPU.
        threads: How many work on each photo. By default, one for each core. If you call `predict` from several
            threads, 1 is quickest.

    Raises:
        densedet.errors.InputError: If the model cannot be read, or has no count threshold for the merger.

    Example:
        >>> model = densedet.load_model(device="cpu")
        >>> model.runtime.precision
        'int8'
    """
    from densedet.inference.devices import pick_device
    from densedet.inference.loading import open_model

    if device not in ("auto", "cpu", "cuda") or precision not in ("auto", "fp32"):
        raise ValueError(f"device is auto, cpu or cuda, and precision auto or fp32; not {device!r} and {precision!r}")
    model = open_model(os.fspath(name))
    chosen = _MERGER.validate_python(merger) if merger else model.default_merger
    threshold, runtime = model.count_threshold(chosen), model.runtime(pick_device(device), precision)
    return LoadedModel(model.classes, threshold, runtime, model.predictor(runtime, threads), chosen)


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
    """Merge a detector's raw boxes, from before any NMS, into one for each object.

    Args:
        boxes: N x 4, as `x1, y1, x2, y2` in pixels.
        scores: Each box's objectness, from 0 to 1.
        labels: Each box's class number, or one for all. Classes do not compete.
        soft_iou: Each box's predicted IoU with its object, if the detector gives one.
        size: The photo's width and height, which `em-paper` uses. By default, as far as the boxes reach.
        merger: "em", "em-paper", "nms", "soft-nms" or "none".
        settings: The merger's own, such as `iou=0.5` for "nms".

    Returns:
        The merged `boxes`, `scores` and `labels`, best first.

    Example:
        >>> raw = [[0, 0, 40, 80], [1, 2, 41, 79], [42, 0, 80, 80]]
        >>> densedet.merge_boxes(raw, [0.9, 0.8, 0.85], merger="nms").scores.tolist()
        [0.9, 0.85]
    """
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
) -> "Metrics":
    """Compute COCO's AP and the count errors.

    Args:
        detections: A `Detections.of(boxes, scores, labels)` for each photo.
        labels: A `Targets.of(boxes, labels, crowd)` for each photo, in the same order and with the same class numbers.
        max_detections: How many of each photo's best detections AP takes. By default, all.
        count_threshold: The least score of a detection that counts.

    Returns:
        `ap`, `ap50`, `ap75`, `mae`, `rmse` and more. A metric that these photos leave undefined is None.

    Example:
        >>> labels = [densedet.Targets.of([[0, 0, 40, 80], [42, 0, 80, 80]])]
        >>> metrics = densedet.score_arrays([densedet.Detections.of([[0, 0, 40, 80]], [0.9])], labels)
        >>> round(metrics.ap, 2), metrics.mae
        (0.5, 1.0)
    """
    from densedet.evaluation.scorer import Protocol, Scorer

    pairs = list(zip(detections, labels, strict=True))
    numbers = np.concatenate([[0], *(side.labels for pair in pairs for side in pair)])
    if numbers.min() < 0:
        raise ValueError("class numbers start at 0")
    scorer = Scorer(int(numbers.max()) + 1, Protocol(max_detections=max_detections, count_threshold=count_threshold))
    for detected, targets in pairs:
        _checked(detected.boxes), _checked(targets.boxes), _probabilities(detected.scores)
        scorer.add(detected.best_first(), targets)
    return scorer.result().metrics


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
