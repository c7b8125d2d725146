"""What decides a run's predictions, and the record of where it ran."""

from datetime import UTC, datetime

from densedet import __version__
from densedet.merge import Merger
from densedet.settings import Settings
from densedet.storage.listing import Listing
from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet


class SetIdentity(Settings):
    sha256: str
    pixels_sha256: str | None
    """None in a run that `score` made, which has no photos."""
    photos: int
    shards: int
    classes: tuple[str, ...]
    labelled: bool
    generated: bool

    @classmethod
    def of(cls, photos: PhotoSet | Listing) -> "SetIdentity":
        if isinstance(photos, Listing):
            sha256, count = photos.fingerprint(), len(photos.sizes)
            return cls(
                sha256=sha256,
                pixels_sha256=sha256,
                photos=count,
                shards=photos.shards,
                classes=(),
                labelled=False,
                generated=False,
            )
        manifest = photos.manifest
        described = manifest.model_dump(include={"pixels_sha256", "classes", "labelled", "generated"})
        return cls(sha256=manifest.fingerprint(), photos=manifest.photos, shards=len(manifest.shards), **described)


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
    audit_threshold: float | None = None
    """An audit's count threshold, on which its rows and gaps depend."""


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
