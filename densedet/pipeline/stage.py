"""What a stage is, in each of its three scopes: a frame, a pair of frames and a visit."""

import hashlib
import json
import threading
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import pyarrow as pa
from pydantic import ConfigDict

from densedet.errors import PhotoError
from densedet.media.pixels import Pixels
from densedet.settings import Settings
from densedet.stopwatch import Stopwatch

Row = dict[str, Any]
"""A frame's or a pair's values, by column. A list of numbers is a NumPy array."""
Tables = Mapping[str, pa.Table | Sequence[Any]]
"""A visit's results, by table: as Arrow, or as a dict or a `Record` for each row."""
Value = TypeVar("Value")


class Stage(Settings):
    """A step whose results are stored. Its fields are its settings, and a field that holds a stage is an input.

    A result may depend only on those and on the frames' bytes, not on their names.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when the code gives other results, so that stored ones are computed again."""
    thresholds: ClassVar[tuple[tuple[Any, ...], ...]] = ()
    """The named tuples that its code reads its thresholds from. A changed one needs no new version."""
    columns: ClassVar[dict[str, pa.DataType]]
    reported: ClassVar[tuple[str, ...]] = ()
    """What an audit writes as it is: a frame stage's columns, into `photos`, or a visit stage's tables."""

    @property
    def inputs(self) -> list["Stage"]:
        return [value for _, value in self if isinstance(value, Stage)]

    def fingerprint(self) -> str:
        """A hash of all that decides its results, apart from the frames."""
        inputs = {key: value.fingerprint() for key, value in self if isinstance(value, Stage)}
        settings = self.model_dump(mode="json", exclude=set(inputs)) | inputs
        described = json.dumps([self.name, self.version, list(self.columns), settings], sort_keys=True)
        return hashlib.sha256("".join([described, *map(repr, self.thresholds)]).encode()).hexdigest()[:16]


class FrameStage(Stage):
    """It runs on every frame. No two of a job have a column of the same name."""

    needs_pixels: ClassVar[bool] = True
    cuts_crops: ClassVar[bool] = False
    runs_network: ClassVar[bool] = False

    @abstractmethod
    def run(self, frame: "Frame") -> Row:
        """Several threads call this at once. A `PhotoError` is stored as the result, unless `UnavailableError`."""

    def concurrency(self, worker: "Worker") -> int:
        """How many frames must be under way to keep a worker's cores and device busy."""
        return worker.cores


class PairStage(Stage):
    """It runs on the pairs that a visit stage asks for, since nearly all pairs have nothing in common."""

    @abstractmethod
    def run(self, first: "Frame", second: "Frame") -> Row:
        """From the two frames' stored results. Several threads call this at once."""


class VisitStage(Stage):
    """It runs on every visit."""

    tables: ClassVar[dict[str, pa.Schema]]
    chained: ClassVar[bool] = False
    """Whether it reads results of `Visit.before`, and so must wait for them."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.columns = {name: pa.list_(pa.struct(schema)) for name, schema in cls.tables.items()}

    @abstractmethod
    def run(self, visit: "Visit") -> Tables:
        """Each of its `tables`. One named `recalled` lists frames that the next visit may read: `visit`, `content`."""


def in_order(stages: Iterable[Stage | None]) -> list[Stage]:
    """The stages and their inputs, each once and after its own inputs."""
    ordered = {each.name: each for stage in stages if stage for each in (*in_order(stage.inputs), stage)}
    return list(ordered.values())


class Keeper:
    """Holds what is costly to make, such as a loaded network or a decoded picture, and too large to store."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._kept: dict[Hashable, Any] = {}

    def once(self, key: Hashable, build: Callable[[], Value]) -> Value:
        """What `build` gave the first caller with this key."""
        with self._lock:
            if key not in self._kept:
                self._kept[key] = build()
            kept: Value = self._kept[key]
            return kept


class Worker(Keeper):
    """What lasts from one task to the next, in an actor or in the driver's own threads."""

    def __init__(self, stages: Sequence[Stage], cores: int) -> None:
        super().__init__()
        self.stages: dict[str, Any] = {stage.name: stage for stage in stages}
        self.cores = cores
        """The cores that one task may use."""
        self.stopwatch = Stopwatch()


class Frame(Keeper):
    """One photo, while stages run on it."""

    pixels: Pixels
    """Only for a frame stage that `needs_pixels`."""

    def __init__(self, worker: Worker, content: str, row_of: Callable[[str], Row]) -> None:
        super().__init__()
        self.worker, self.content, self._row_of = worker, content, row_of
        self.files: dict[str, bytes] = {}
        """A frame stage may leave files here, by their path in the run's folder. The driver writes them."""

    def row(self, stage: FrameStage) -> Row:
        """An input's result. Where the input failed, so does the stage that asks."""
        if error := (row := self._row_of(stage.name)).get("error"):
            raise PhotoError(error)
        return row


@dataclass(frozen=True)
class Visit:
    """Frames that were taken together, while stages run on them."""

    worker: Worker
    key: str
    contents: tuple[str, ...]
    facts: Any
    """What the job knows of it beyond its frames' bytes."""
    threads: int
    """How many a stage may use."""
    frame: Callable[[str], Frame]
    """By its content key: one of its own, one of the visit before, or one that was `recalled` there."""
    pair: Callable[[PairStage, str, str], Row]
    """An input's result for two frames, of which the second is its own. It is computed if the store lacks it."""
    results: Callable[[VisitStage], Mapping[str, pa.Table]]
    """An input's tables."""
    earlier: Callable[[str], "Visit"]
    """By its key: the visit before, or one that was `recalled` there or here."""
    before: "Visit | None" = None
    """The one that it follows in its chain. That one's own `before` is not at hand."""
    keeper: Keeper = field(default_factory=Keeper)

    @cached_property
    def frames(self) -> list[Frame]:
        return list(map(self.frame, self.contents))
