"""What the output of someone else's ONNX detector means. The file's metadata outranks the output's shape."""

import ast
import re
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from densedet.boxes import Floats, Ints, Size

Scores = Literal["columns", "rows", "objectness", "best"]
"""How a box's scores are laid out.

- columns: (4 + classes) x boxes, as in YOLOv8 and YOLO11
- rows: boxes x (4 + classes), as in RT-DETR's older exports
- objectness: boxes x (4 + 1 + classes), as in YOLOv5 and YOLOv7
- best: boxes x 6, ending in a score and a class number, as in YOLOv10, YOLO26 and RT-DETR
"""
_LARGEST_OFFSET = 16
"""Shares of the picture, offsets in a cell and logarithms of sizes all stay below this. Pixels do not."""
_MANY = 50
"""So many different boxes show how their four numbers are meant."""


@dataclass(frozen=True)
class OutputLayout:
    scores: Scores
    classes: tuple[str, ...]
    detr: bool
    """The network takes the photo stretched over its input, and gives boxes as shares of it."""

    @classmethod
    def of(cls, metadata: dict[str, str], samples: Floats, size: Size) -> Self:
        """`samples` holds the output for a few pictures of this size. Raises `ValueError` if it is not understood."""
        if (task := metadata.get("task", "detect")) != "detect":
            raise ValueError(f"its task is {task}")
        names = ast.literal_eval(metadata.get("names", "[]"))
        names = [names[key] for key in sorted(names, key=int)] if isinstance(names, dict) else names
        detr = bool(re.search(r"rt-?detr", metadata.get("head", metadata.get("description", "")), re.IGNORECASE))

        scores = _score_layout(metadata, samples, len(names), detr=detr)
        if scores == "best" and not names:
            raise ValueError("it gives class numbers, and has no `names` in its metadata")
        _, rows, columns = samples.shape
        count = {"columns": rows - 4, "rows": columns - 4, "objectness": columns - 5, "best": len(names)}[scores]
        if count < 1 or len(names) not in (0, count):
            raise ValueError(f"its output of {rows} x {columns} is not a box and a score for each of its classes")

        layout = cls(scores, tuple(map(str, names or range(count))), detr)
        boxes, best, labels = (np.concatenate(parts) for parts in zip(*map(layout.decode, samples), strict=True))
        if not (best.min() >= 0 and best.max() <= 1) or labels.min() < 0 or labels.max() >= count:
            raise ValueError("its scores are not probabilities of its classes")
        boxes = np.unique(boxes[boxes.any(axis=1)], axis=0)
        _check_units(boxes, detr=detr)
        if "stride" not in metadata and not detr:  # Ultralytics' own exporters write it
            _check_corners(scores, boxes)
            _check_family(scores, samples, size, named=bool(names))
        return layout

    @property
    def has_duplicates(self) -> bool:
        return self.scores in ("columns", "objectness")

    def decode(self, output: Floats) -> tuple[Floats, Floats, Ints]:
        """One picture's N x 4 corners in the network's input, with each box's best score and its class."""
        table = output.T if self.scores == "columns" else output
        boxes = table[:, :4]
        if self.detr or self.scores != "best":
            boxes = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
        if self.scores == "best":
            return boxes, table[:, 4], table[:, 5].astype(np.int64)
        scores = table[:, 4:5] * table[:, 5:] if self.scores == "objectness" else table[:, 4:]
        return boxes, scores.max(axis=1), scores.argmax(axis=1)


def _check_units(boxes: Floats, *, detr: bool) -> None:
    """Raise `ValueError` unless these N x 4 decoded corners are shares of the picture for RT-DETR, and else pixels."""
    if detr and np.abs(boxes).max(initial=0) > 2:
        raise ValueError("its boxes are not shares of the picture, as RT-DETR's are")
    if not detr and len(boxes) and boxes.max() < _LARGEST_OFFSET:
        raise ValueError("its boxes are not in pixels, but shares of the picture or, as in YOLOX, offsets in a grid")


def _check_corners(scores: Scores, boxes: Floats) -> None:
    """Raise `ValueError` if corners were decoded as a centre and a size, or the other way round."""
    if len(boxes) < _MANY:
        return
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    if (sides < 0).any(axis=1).mean() > 0.5:
        raise ValueError("most of its boxes end before they start")
    if scores != "best" and (sides > centres).all(axis=1).mean() > 0.95:
        raise ValueError("its boxes are two corners, where YOLO has a centre and a size")


def _check_family(scores: Scores, samples: Floats, size: Size, *, named: bool) -> None:
    """Raise `ValueError` where the number of boxes shows another family of networks than the layout does."""
    levels = np.cumsum([-(size.width // -stride) * -(size.height // -stride) for stride in (8, 16, 32, 64)])
    cells, (_, rows, columns) = levels[2:], samples.shape
    # YOLOv5 and YOLOv7 have three boxes in each cell. YOLOv6 has one, with an objectness of 1.
    if scores == "objectness" and rows in cells and (samples[-1, :, 4] != 1).any():
        raise ValueError("it has one box in each cell, like YOLOX, whose files do not state how pixels are scaled")
    if scores == "columns" and columns in 3 * cells and not named:
        raise ValueError("it has three boxes in each cell, so its first score may be an objectness or a class's")


def _score_layout(metadata: dict[str, str], samples: Floats, classes: int, *, detr: bool) -> Scores:
    _, rows, columns = samples.shape
    if columns == 6:
        numbers, scores = samples[..., 5], samples[..., 4]
        numbered = (numbers % 1 == 0).all() and (not classes or numbers.max() < classes)
        declared = metadata.get("end2end") == "True" or "'nms': True" in metadata.get("args", "")
        if numbered and (declared or (np.diff(scores) <= 0).all()):
            return "best"
    if detr:
        return "rows"
    return "columns" if rows < columns or rows - 4 == classes else "objectness"
