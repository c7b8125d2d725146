"""A metric for a training loop, with the inputs and results of torchmetrics' `MeanAveragePrecision`."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from densedet.boxes import Detections, Floats, Ints, Targets, areas_of
from densedet.evaluation.matching import Batch
from densedet.evaluation.precision import Grid
from densedet.evaluation.scorer import BATCH_PHOTOS, Protocol, Scorer

Boxes = Mapping[str, Any]
"""One photo's tensors, arrays or lists, by name."""
UNDEFINED = -1.0
_SIZES = ("small", "medium", "large")


def _single_precision_steps(start: float, stop: float, count: int) -> Floats:
    """`torch.linspace`, which works from both ends in float32."""
    first, last, places = np.float32(start), np.float32(stop), np.arange(count)
    step = float((last - first) / np.float32(count - 1))
    values = np.where(places < count // 2, first + step * places, last - step * places[::-1])
    return values.astype(np.float32).astype(np.float64)


_GRID = Grid(_single_precision_steps(0.5, 0.95, 10), _single_precision_steps(0, 1, 101))
"""torchmetrics' thresholds. A recall of exactly 0.2 reaches COCO's, and falls short of its 0.200000003."""


class MeanAveragePrecision:
    """COCO's AP and AR, and the count errors, over the batches of an epoch. It does not import torch.

    Args:
        box_format: "xyxy", "xywh" or "cxcywh", in pixels.
        iou_type: Only "bbox".
        max_detection_thresholds: Three caps on the detections of each photo and class. Each gives a recall, and AP
            takes the largest. By default AP has no cap; torchmetrics' default is `[1, 10, 100]`.
        class_metrics: Also give AP and AR for each class.
        count_threshold: The least score of a detection that counts.

    Example:
        >>> metric = densedet.MeanAveragePrecision()
        >>> predicted = {"boxes": [[0, 0, 40, 80]], "scores": [0.9], "labels": [3]}
        >>> metric.update([predicted], [{"boxes": [[0, 0, 40, 80], [42, 0, 80, 80]], "labels": [3, 3]}])
        >>> result = metric.compute()
        >>> print(round(result["map"], 2), result["mae"])
        0.5 1.0
    """

    def __init__(
        self,
        box_format: Literal["xyxy", "xywh", "cxcywh"] = "xyxy",
        iou_type: Literal["bbox"] = "bbox",
        *,
        max_detection_thresholds: Sequence[int] | None = None,
        class_metrics: bool = False,
        count_threshold: float = 0.5,
    ) -> None:
        if box_format not in ("xyxy", "xywh", "cxcywh") or iou_type != "bbox":
            raise ValueError(f"box_format is xyxy, xywh or cxcywh, and iou_type bbox; not {box_format!r}, {iou_type!r}")
        self._caps = sorted((1, 10, 100) if max_detection_thresholds is None else max_detection_thresholds)
        if len(self._caps) != 3 or self._caps[0] < 1:
            raise ValueError(f"max_detection_thresholds needs three positive numbers, not {max_detection_thresholds}")
        cap = None if max_detection_thresholds is None else self._caps[-1]
        self._protocol = Protocol(max_detections=cap, count_threshold=count_threshold)
        self._box_format, self._class_metrics = box_format, class_metrics
        self._photos: list[tuple[Detections, Targets]] = []

    def update(self, preds: Sequence[Boxes], target: Sequence[Boxes]) -> None:
        """Add a batch. Its values are copied, from any device.

        Args:
            preds: For each photo, `boxes` (N x 4), `scores` and `labels`.
            target: For each photo, `boxes` and `labels`, and optionally `iscrowd` and `area`.

        Raises:
            ValueError: If a key is missing, lengths differ or a number is not finite. Nothing is added then.
        """
        if isinstance(preds, Mapping) or isinstance(target, Mapping) or len(preds) != len(target):
            raise ValueError("preds and target must be lists of one length, with a dict for each photo")
        photos = []
        for place, (predicted, labelled) in enumerate(zip(preds, target, strict=True)):
            try:
                photos.append((self._detections(predicted), self._targets(labelled)))
            except KeyError as error:
                raise ValueError(f"photo {place} of this batch has no {error}") from None
            except ValueError as error:
                raise ValueError(f"photo {place} of this batch: {error}") from None
        self._photos += photos

    def compute(self) -> dict[str, Any]:
        """The results since the last `reset`, under torchmetrics' names, as NumPy numbers. -1 means undefined.

        Returns:
            `map`, `map_50`, `map_75`, `map_small` and so on; `mar_N` for each cap; `classes`; with `class_metrics`,
            `map_per_class` and `mar_N_per_class` in their order; and `mae`, `rmse` and `bias`. Without a cap, the
            recall of all detections is `mar` and `mar_per_class`.
        """
        labels = [side.labels for photo in self._photos for side in photo]
        classes = np.unique(np.concatenate([np.zeros(0, np.int64), *labels]))
        scorer = Scorer(len(classes), self._protocol, grid=_GRID, recall_caps=self._caps)
        for first in range(0, len(self._photos), BATCH_PHOTOS):
            batch = Batch.of(self._photos[first : first + BATCH_PHOTOS])
            for side in (batch.detections, batch.targets):
                side.labels[:] = classes.searchsorted(side.labels)
            scorer.add_batch(batch, first)
        scores = scorer.result()

        metrics, mar = scores.metrics, f"mar_{cap}" if (cap := self._protocol.max_detections) else "mar"
        values = {"map": metrics.ap, "map_50": metrics.ap50, "map_75": metrics.ap75}
        values |= {f"map_{size}": getattr(metrics, f"ap_{size}") for size in _SIZES}
        values |= {f"mar_{cap}": recall for cap, recall in scores.capped_recall.items()}
        values |= {name: scores.mean_recall(size) for size, name in enumerate([mar, *(f"mar_{s}" for s in _SIZES)])}
        values |= {"mae": metrics.mae, "rmse": metrics.rmse, "bias": metrics.bias}
        result: dict[str, Any] = {name: np.float64(UNDEFINED if v is None else v) for name, v in values.items()}
        by_class = {"map": scores.precision[:, 0].mean(axis=(1, 2)), mar: scores.recall[:, 0].mean(axis=1)}
        for name, each in by_class.items():
            wanted = np.nan_to_num(each, nan=UNDEFINED) if self._class_metrics else np.float64(UNDEFINED)
            result[f"{name}_per_class"] = wanted
        return result | {"classes": classes}

    def reset(self) -> None:
        """Forget every photo, for the next epoch."""
        self._photos = []

    def merge_state(self, other: "MeanAveragePrecision") -> None:
        """Add the photos of another process's metric, such as `torch.distributed.all_gather_object` brings."""
        self._photos += other._photos

    def __call__(self, preds: Sequence[Boxes], target: Sequence[Boxes]) -> dict[str, Any]:
        """Add a batch, and return the results of that batch alone."""
        alone = copy(self)
        alone.reset()
        alone.update(preds, target)
        self.merge_state(alone)
        return alone.compute()

    def _detections(self, photo: Boxes) -> Detections:
        return Detections(self._corners(photo), _column(photo, "scores"), _classes(photo)).best_first()

    def _targets(self, photo: Boxes) -> Targets:
        boxes = self._corners(photo)
        crowd = _column(photo, "iscrowd") != 0 if "iscrowd" in photo else np.zeros(len(boxes), np.bool_)
        targets = Targets(boxes, _classes(photo), crowd, _column(photo, "area") if "area" in photo else areas_of(boxes))
        return replace(targets, areas=np.where(targets.areas > 0, targets.areas, areas_of(boxes)))

    def _corners(self, photo: Boxes) -> Floats:
        """By way of width and height in the input's own precision, which is how torchmetrics rounds."""
        boxes = _numbers(photo, "boxes")
        if boxes.size and boxes.shape[1:] != (4,):
            raise ValueError(f"boxes must be N x 4, not {boxes.shape}")
        start, size = np.hsplit(boxes.reshape(-1, 4), 2)
        if self._box_format == "cxcywh":
            start, size = start - size / 2, start + size / 2
        if self._box_format != "xywh":
            size = size - start
        return np.hstack([start, start.astype(np.float64) + size])


def _numbers(photo: Boxes, key: str) -> np.ndarray:
    values = photo[key]
    if hasattr(values, "detach"):  # a tensor
        values = values.detach().cpu()
        values = (values.float() if values.is_floating_point() and values.element_size() < 4 else values).numpy()
    if (numbers := np.asarray(values)).dtype.kind not in "biuf" or not np.isfinite(numbers).all():
        raise ValueError(f"{key} must be finite numbers")
    return numbers


def _column(photo: Boxes, key: str) -> Floats:
    return _numbers(photo, key).astype(np.float64).ravel()


def _classes(photo: Boxes) -> Ints:
    numbers = _numbers(photo, "labels").ravel()
    if ((whole := numbers.astype(np.int64)) != numbers).any():
        raise ValueError("labels must be whole numbers")
    return whole
