"""Merging and scoring boxes that are already in memory."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter

from densedet.boxes import Candidates, Detections, Floats, Size, Targets, as_boxes
from densedet.compiled import compiled
from densedet.merge import AnyMerger, Merger

if TYPE_CHECKING:
    from densedet.evaluation.scorer import Metrics

_MERGER: TypeAdapter[AnyMerger] = TypeAdapter(Merger)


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
