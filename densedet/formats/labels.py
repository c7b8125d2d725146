"""What every format of labels or predictions is read into, and the checks that all of them share."""

import math
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from densedet.boxes import Floats, Size, Targets
from densedet.errors import InputError
from densedet.storage.location import Location

MAX_BOXES = 100_000
DEFAULT_CLASS = "object"

LabelFrame = Literal["upright", "stored"]
"""Whether boxes were drawn after or before a photo's EXIF rotation."""


@dataclass(frozen=True)
class PhotoLabels:
    name: str
    """The photo, as the file spells it."""
    origin: str
    """The file and line that first name it, for messages."""
    targets: Targets
    scores: Floats
    """1 where the file gives none."""
    declared: Size | None
    relative: bool = False
    """The boxes are shares of the upright photo's size, as in YOLO, and not pixels."""
    file: Location | None = None
    """The photo itself, where the format's layout shows it."""

    def in_pixels(self, size: Size) -> "PhotoLabels":
        if not self.relative:
            return self
        # Rounding undoes the error of writing a whole pixel as a share of six digits.
        targets = Targets.of((self.targets.boxes * (*size, *size)).round(2), self.targets.labels)
        return replace(self, targets=targets, declared=size, relative=False)


@dataclass(frozen=True)
class Labels:
    classes: tuple[str, ...]
    photos: list[PhotoLabels]
    numbered: bool = False
    """The file fixes the order of its classes, so another file may refer to them by position."""
    photo_ids: dict[str, str] = field(default_factory=dict)
    """COCO's ids of photos, with their names."""
    class_ids: dict[str, str] = field(default_factory=dict)


@contextmanager
def blaming(origin: str) -> Iterator[None]:
    """Turn a `ValueError` about some input into a message that says where it is."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{origin}: {error}.") from None


def number(value: object, name: str) -> float:
    try:
        result = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        result = math.nan
    if not math.isfinite(result):
        raise ValueError(f"{name} is '{value}', where a number belongs. Correct or remove the box")
    return result


class PhotoBuilder:
    """Gathers one photo's boxes. A bad one raises `ValueError`."""

    def __init__(self, name: str, origin: str, declared: Size | None = None) -> None:
        self.name, self.origin, self.declared = name, origin, declared
        self._rows = array("d")

    def add(
        self, box: Sequence[float], label: int, score: float = 1, *, crowd: bool = False, area: float | None = None
    ) -> None:
        x1, y1, x2, y2 = box
        if x2 < x1 or y2 < y1:
            raise ValueError(
                f"the box from {x1:g},{y1:g} to {x2:g},{y2:g} has a negative width or height. "
                "Check that corners and sizes are not mixed up"
            )
        if not 0 <= score <= 1:
            raise ValueError(f"the score {score:g} is not between 0 and 1. Give a probability")
        self._make_room(1)
        self._rows.extend((x1, y1, x2, y2, label, crowd, (x2 - x1) * (y2 - y1) if area is None else area, score))

    def add_all(self, rows: Floats) -> None:
        """Boxes that are known to be sound, as rows of four corners, label, crowd, area and score."""
        self._make_room(len(rows))
        self._rows.frombytes(rows.tobytes())

    def _make_room(self, boxes: int) -> None:
        if len(self._rows) // 8 + boxes > MAX_BOXES:
            raise ValueError(f"{self.name} has over {MAX_BOXES:,} boxes, the limit. Split the photo")

    def build(self, places: Sequence[int] | None = None) -> PhotoLabels:
        """`places` renumbers the classes."""
        rows = np.array(self._rows).reshape(-1, 8)
        labels = rows[:, 4].astype(np.int64)
        labels = labels if places is None else np.asarray(places, np.int64)[labels]
        targets = Targets(rows[:, :4].copy(), labels, rows[:, 5] > 0, rows[:, 6].copy())
        return PhotoLabels(self.name, self.origin, targets, rows[:, 7].copy(), self.declared)


class ClassNames:
    """Numbers classes as they are met, then sorts them by name. Letter case makes no new class."""

    def __init__(self) -> None:
        self._met: dict[str, tuple[int, str]] = {}

    def number(self, name: str) -> int:
        return self._met.setdefault(name.casefold(), (len(self._met), name))[0]

    def labels(self, photos: Sequence[PhotoBuilder]) -> Labels:
        ordered = [self._met[key] for key in sorted(self._met)]
        places = np.argsort([met for met, _ in ordered]).tolist()
        return Labels(tuple(name for _, name in ordered) or (DEFAULT_CLASS,), [photo.build(places) for photo in photos])
