"""The three kinds of box list. A box is `x1, y1, x2, y2` in continuous pixels, with no "+1"."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    import pyarrow as pa

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


class Size(NamedTuple):
    width: int
    height: int

    def scaled(self, factor: float) -> "Size":
        """In whole pixels, and at least one each way."""
        return Size(max(round(self.width * factor), 1), max(round(self.height * factor), 1))


CORNERS = ("x1", "y1", "x2", "y2")
"""The columns of a box in a table."""


def boxes_in(table: "pa.Table") -> Floats:
    """N x 4, from its columns x1 to y2."""
    return np.column_stack([table[corner].to_numpy() for corner in CORNERS])


def as_boxes(boxes: ArrayLike) -> Floats:
    corners = np.ascontiguousarray(boxes, np.float64)
    if corners.size and corners.ndim > 1 and corners.shape[-1] != 4:
        raise ValueError(f"boxes must be N x 4, not {corners.shape}")
    return corners.reshape(-1, 4)


def enclosing(boxes: Floats) -> Floats:
    """The one box around N x 4."""
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def areas_of(boxes: Floats) -> Floats:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def mostly_shared(boxes: Floats, other: Floats) -> Flags:
    """Which boxes share with another one over half of the smaller of the two."""
    shared = (np.minimum(boxes[:, 2:], other[2:]) - np.maximum(boxes[:, :2], other[:2])).clip(0).prod(axis=1)
    return np.asarray(shared > 0.5 * np.minimum(areas_of(boxes), areas_of(other[None])))


def beyond(boxes: Floats, size: Size | Floats) -> Flags:
    """Which boxes lie wholly outside a photo of that size, or of each box's own. Overhanging its edge is normal."""
    width, height = np.transpose(size)
    return np.asarray((boxes[:, 0] > width) | (boxes[:, 1] > height) | (boxes[:, 2] < 0) | (boxes[:, 3] < 0))


def median(values: np.ndarray) -> float:
    """Of at least one value. For the few hundred of a photo, NumPy's own takes five times as long."""
    ordered = np.sort(values)
    return float(ordered.item((len(values) - 1) // 2) + ordered.item(len(values) // 2)) / 2


def typical_side(boxes: Floats) -> float:
    """The side of a square as large as the median box."""
    return float(np.sqrt(np.sort(areas_of(boxes))[len(boxes) // 2]))


def rescaled(boxes: Floats, source: Size, target: Size) -> Floats:
    return boxes * np.array([target.width / source.width, target.height / source.height] * 2, np.float64)


@dataclass(frozen=True, eq=False)
class _Rows:
    """Parallel arrays with a row for each box."""

    boxes: Floats

    def __post_init__(self) -> None:
        if self.boxes.shape[1:] != (4,) or len(set(map(len, self._columns().values()))) > 1:
            shapes = {name: column.shape for name, column in self._columns().items()}
            raise ValueError(f"{type(self).__name__} needs N x 4 boxes and N of everything else, not {shapes}")

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: Flags | Ints | slice) -> Self:
        columns = self._columns().items()
        if not isinstance(rows, np.ndarray):
            return replace(self, **{name: column[rows] for name, column in columns})
        places = np.arange(len(self))[rows]  # taking rows is several times as quick as indexing them
        return replace(self, **{name: column.take(places, axis=0) for name, column in columns})

    def tobytes(self) -> bytes:
        return b"".join(column.tobytes() for column in self._columns().values())

    def _columns(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._columns()}
        return replace(parts[0], **columns)


@dataclass(frozen=True, eq=False)
class Targets(_Rows):
    """The labelled boxes of the upright original photo."""

    labels: Ints
    crowd: Flags
    """Regions of many objects: neither counted nor held against a detection."""
    areas: Floats
    """What decides small, medium or large. COCO files may give an area other than the box's; NaN is unknown."""
    extremes: Floats | None = None
    """Where a polygon touches its box's left, top, right and bottom, as shares along those sides."""

    @classmethod
    def of(cls, boxes: ArrayLike, labels: ArrayLike = 0, crowd: ArrayLike = False) -> Self:
        corners = as_boxes(boxes)
        count = len(corners)
        return cls(corners, np.full(count, labels, np.int64), np.full(count, crowd, np.bool_), areas_of(corners))

    @property
    def count(self) -> int:
        return int(np.count_nonzero(~self.crowd))

    def known_extremes(self) -> Floats:
        return np.full((len(self), 4), 0.5) if self.extremes is None else self.extremes

    def oriented(self, *, transposed: bool = False, mirrored: bool = False, flipped: bool = False) -> Self:
        """With the extremes as they lie once x and y are swapped, then left and right, then top and bottom."""
        if (shares := self.extremes) is None:
            return self
        shares = shares[:, [1, 0, 3, 2]] if transposed else shares
        shares = np.abs(shares[:, [2, 1, 0, 3]] - (0, 1, 0, 1)) if mirrored else shares
        return replace(self, extremes=np.abs(shares[:, [0, 3, 2, 1]] - (1, 0, 1, 0)) if flipped else shares)

    def tobytes(self) -> bytes:
        """Of what scores depend on, which the extremes are no part of."""
        return _Rows.tobytes(replace(self, extremes=None))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        if any(part.extremes is not None for part in parts):
            parts = [replace(part, extremes=part.known_extremes()) for part in parts]
        return super().joined(parts)


@dataclass(frozen=True, eq=False)
class Candidates(_Rows):
    """A head's raw boxes in the network's input, duplicates kept."""

    objectness: Floats
    soft_iou: Floats | None
    labels: Ints
    confidence: Floats | None = None
    """Where a classifier gave the labels, how sure it is of each, from 0 to 1. An object then has one class."""
    frame: Size = field(kw_only=True)
    """The size of the picture that the boxes lie in."""


@dataclass(frozen=True, eq=False)
class Detections(_Rows):
    """One box for each object, best first."""

    scores: Floats
    labels: Ints

    @classmethod
    def of(cls, boxes: ArrayLike = (), scores: ArrayLike = (), labels: ArrayLike = 0) -> Self:
        """Sorted by score; equal scores keep their order."""
        corners, values = as_boxes(boxes), np.array(scores, np.float64)
        return cls(corners.copy(), values, np.full(len(corners), labels, np.int64)).best_first()

    def best_first(self) -> Self:
        return self if (self.scores[:-1] >= self.scores[1:]).all() else self[np.argsort(-self.scores, kind="stable")]

    def counted(self, threshold: float) -> Self:
        return self[self.scores >= threshold]
