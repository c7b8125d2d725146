"""What decides a run's predictions, and the record of where it ran."""

from datetime import datetime

from densedet.data.location import Location
from densedet.merge import Merger
from densedet.settings import Settings


class SetIdentity(Settings):
    sha256: str
    photos: int
    shards: int
    classes: tuple[str, ...]
    labelled: bool
    generated: bool


class ModelIdentity(Settings):
    sha256: str
    classes: tuple[str, ...]


class RunSpec(Settings):
    """A run resumes only under an equal spec. Paths, resources and the protocol are free to change."""

    format_version: int = 1
    set: SetIdentity
    model: ModelIdentity
    merger: Merger
    precision: str


class Attempt(Settings):
    """The latest start of a run."""

    format_version: int = 1
    densedet: str
    started: datetime
    set: Location
    model: Location | None
    """None for the bundled one."""
