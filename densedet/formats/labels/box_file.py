"""What a file of labels or predictions says, whatever its format. Nothing in it is paired or converted yet."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from densedet.boxes import Floats, Ints, Size, Targets, areas_of
from densedet.errors import InputError, some_of
from densedet.formats.labels.categories import DEFAULT_CLASS, Classes
from densedet.formats.names import Entry
from densedet.formats.parse_report import FileRead, ParseReport
from densedet.options.files import Format, LabelFrame
from densedet.storage.location import Location

MAX_BOXES = 100_000


@dataclass(frozen=True)
class Source:
    """A file or folder of boxes, and what the user said about it."""

    place: Location
    role: Literal["labels", "predictions"]
    format: Format | None = None
    columns: str | None = None
    split: str | None = None
    encoding: str | None = None

    @property
    def scored(self) -> bool:
        return self.role == "predictions"

    def option(self, name: Literal["format", "columns"]) -> str:
        return f"--{self.role.removesuffix('s')}-{name}"

    def read_as(self, format: str, used: dict[str, str] | None = None, unused: Sequence[str] = ()) -> ParseReport:
        read = FileRead(role=self.role, path=str(self.place), format=format, used=used or {}, unused=tuple(unused))
        return ParseReport(files=(read,))


@dataclass(frozen=True)
class BoxFile:
    photos: list[Entry]
    classes: Classes
    owners: Ints
    """Each box's place in `photos`."""
    targets: Targets
    """Every box, in the file's order."""
    scores: Floats | None
    origin_of: Callable[[int], str]
    """The file and line of a box, for messages."""
    understood: ParseReport
    relative: bool = False
    """Corners are shares of the photo's width and height, not pixels."""
    frame: LabelFrame | None = None
    """The format's convention, where it has one."""
    orders: dict[str, Callable[[], Floats]] = field(default_factory=dict)
    """Where nothing names the columns: the boxes that each plausible order gives. The one that was taken is first."""
    coco: Location | None = None
    """The file, if it is COCO and was read just as pycocotools reads it."""

    def noting(self, understood: ParseReport) -> "BoxFile":
        return replace(self, understood=self.understood | understood)

    def rows_by_photo(self) -> list[Ints]:
        ends = np.bincount(self.owners, minlength=len(self.photos)).cumsum()
        return np.split(np.argsort(self.owners, kind="stable"), ends)[:-1]

    def corners(self, rows: Ints, size: Size | None) -> Floats:
        """Some boxes, in pixels of a photo of that size. Shares stay shares where it is unknown."""
        boxes = self.targets.boxes.take(rows, axis=0)
        # Rounding undoes the error of writing a whole pixel as a share of six digits.
        return (boxes * (*size, *size)).round(2) if self.relative and size else boxes

    def in_pixels(self, rows: Ints, size: Size | None) -> Targets:
        """As `corners`, with all else that is known of the boxes."""
        own, boxes = self.targets, self.corners(rows, size)
        areas = areas_of(boxes) if self.relative else own.areas[rows]
        return Targets(
            boxes, own.labels[rows], own.crowd[rows], areas, None if own.extremes is None else own.extremes[rows]
        )


def check(file: BoxFile, source: Source) -> None:
    """Refuse what no format allows."""
    boxes, scores = file.targets.boxes, np.ones(len(file.owners)) if file.scores is None else file.scores
    x1, y1, x2, y2 = boxes.T
    with np.errstate(invalid="ignore", over="ignore"):
        faults = {
            "the box {box} has a value that is no number. Correct or remove it": ~np.isfinite(x1 + y1 + x2 + y2),
            "the box {box} has a negative width or height. If corners and sizes are mixed up, pass {option}": (
                (x2 < x1) | (y2 < y1)
            ),
            "the box has no score, though others have one. Add it": np.isnan(scores),
            "the score {score:g} is not between 0 and 1. Give a probability": (scores < 0) | (scores > 1),
        }
    for fault, rows in faults.items():
        if rows.any():
            row = int(rows.argmax())
            box = "from {:g},{:g} to {:g},{:g}".format(*boxes[row])
            text = fault.format(box=box, score=scores[row], option=source.option("columns"))
            raise InputError(f"{file.origin_of(row)}: {text}.")
    if len(boxes) and not file.relative and boxes.max() <= 1.01:
        raise InputError(
            f"{source.place}: every corner is between 0 and 1. Give pixels, not shares of the photo's size."
        )
    if (counts := np.bincount(file.owners, minlength=1)).max() > MAX_BOXES:
        entry = file.photos[counts.argmax()]
        raise InputError(f"{entry.origin}: {entry.name} has over {MAX_BOXES:,} boxes, the limit. Split the photo.")


class Collector:
    """Gathers the photos and shapes of a labelling tool's export, one at a time."""

    def __init__(self, source: Source, format: str) -> None:
        self._source, self._format = source, format
        self.photos: list[Entry] = []
        self.left_out: Counter[str] = Counter()
        """How many things were not read, by a plural such as `point shapes`."""
        self._boxes: list[tuple[int, Sequence[float], str, bool, float, str]] = []

    def add(
        self, box: Sequence[float], label: object, origin: str, *, score: object = None, crowd: bool = False
    ) -> None:
        """A box of the last photo."""
        name = str("" if label is None else label).strip() or DEFAULT_CLASS
        value = number(score, "the score") if self._source.scored and score is not None else math.nan
        self._boxes.append((len(self.photos) - 1, box, name, crowd, value, origin))

    def build(self, declared: Sequence[str] = (), frame: LabelFrame | None = None) -> BoxFile:
        owners, boxes, names, crowd, scores, origins = list(zip(*self._boxes, strict=True)) or [()] * 6
        classes, labels = Classes.of_boxes(names, declared)
        left_out = some_of([f"{count:,} {kind}" for kind, count in self.left_out.items()], 10)
        warnings = (f"{self._source.place}: left out {left_out}.",) if left_out else ()
        return BoxFile(
            photos=self.photos,
            classes=classes,
            owners=np.array(owners, np.int64),
            targets=Targets.of(boxes, labels, crowd),
            scores=None if np.isnan(scores).all() else np.array(scores, float),
            origin_of=origins.__getitem__,
            understood=self._source.read_as(self._format) | ParseReport(warnings=warnings),
            frame=frame,
        )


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


def size_of(width: object, height: object) -> Size | None:
    """None where a file gives no size, or 0."""
    size = Size(round(number(width or 0, "width")), round(number(height or 0, "height")))
    return size if min(size) > 0 else None
