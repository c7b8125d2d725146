"""What the output of someone else's ONNX detector means. The file's metadata outranks the output's shape."""

import ast
import re
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from densedet.boxes import Floats, Ints

Scores = Literal["columns", "rows", "objectness", "best"]
"""How a box's scores are laid out.

- columns: (4 + classes) x boxes, as in YOLOv8 and YOLO11
- rows: boxes x (4 + classes), as in RT-DETR's older exports
- objectness: boxes x (4 + 1 + classes), as in YOLOv5 and YOLOv7
- best: boxes x 6, ending in a score and a class number, as in YOLOv10, YOLO26 and RT-DETR
"""


@dataclass(frozen=True)
class OutputLayout:
    scores: Scores
    classes: tuple[str, ...]
    detr: bool
    """The network takes the photo stretched over its input, and gives boxes as shares of it."""

    @classmethod
    def of(cls, metadata: dict[str, str], samples: Floats) -> Self:
        """`samples` holds the network's output for a few pictures. Raises `ValueError` if it is no detector's."""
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
        if best.min() < 0 or best.max() > 1 or labels.min() < 0 or labels.max() >= count:
            raise ValueError("its scores are not probabilities of its classes")
        if boxes.any() and (np.abs(boxes).max() <= 2) != detr:
            raise ValueError("its metadata does not tell whether boxes are in pixels or in shares of the picture")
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
