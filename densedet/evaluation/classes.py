"""Giving detections and labels the same class numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from densedet.boxes import Detections, Targets
from densedet.errors import InputError, some_of

Labelled = TypeVar("Labelled", Detections, Targets)


@dataclass(frozen=True)
class ClassMap:
    names: tuple[str, ...]
    """The classes that are scored."""
    of_detections: tuple[int, ...]
    of_labels: tuple[int, ...]

    @classmethod
    def between(cls, detected: Sequence[str], labelled: Sequence[str], *, agnostic: bool = False) -> "ClassMap":
        """Classes pair by name, in any letter case. With one class on each side, the names do not matter."""
        if agnostic:
            return cls(("object",), (0,) * len(detected), (0,) * len(labelled))
        if len(detected) == len(labelled) == 1:
            return cls(tuple(labelled), (0,), (0,))
        if len(detected) == 1:
            raise InputError(
                f"The detector has one class, but the labels have {len(labelled)} ({some_of(labelled)}). "
                "Pass --class-agnostic to score every box as one class."
            )
        places = {name.casefold(): place for place, name in enumerate(labelled)}
        if unknown := [name for name in detected if name.casefold() not in places]:
            raise InputError(
                f"The detector has classes that the labels lack: {some_of(unknown)}. The labels have "
                f"{some_of(labelled)}. Rename them, or pass --class-agnostic to score every box as one class."
            )
        return cls(tuple(labelled), tuple(places[name.casefold()] for name in detected), tuple(range(len(labelled))))

    def apply(self, detections: Detections, targets: Targets) -> tuple[Detections, Targets]:
        return _renumbered(detections, self.of_detections), _renumbered(targets, self.of_labels)


def _renumbered(boxes: Labelled, numbers: tuple[int, ...]) -> Labelled:
    if numbers == tuple(range(len(numbers))):
        return boxes
    return replace(boxes, labels=np.array(numbers, np.int64)[boxes.labels])
