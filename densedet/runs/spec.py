"""What decides a run's predictions, and the record of where it ran."""

from datetime import UTC, datetime

from densedet import __version__
from densedet.data.location import Location
from densedet.merge import Merger
from densedet.settings import Settings


class SetIdentity(Settings):
    sha256: str
    pixels_sha256: str | None
    """None in a run that `score` made, which has no photos."""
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
    merger: Merger | None
    precision: str | None


class Attempt(Settings):
    """The latest start of a run."""

    format_version: int = 1
    densedet: str
    started: datetime
    set: Location
    model: str
    """In a run that `score` made, these two are the labels and the predictions."""

    @classmethod
    def now(cls, photos: Location, model: str) -> "Attempt":
        return cls(densedet=__version__, started=datetime.now(UTC), set=photos.absolute(), model=model)
