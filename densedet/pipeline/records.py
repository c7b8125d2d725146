"""The JSON documents in a run's folder, apart from its summary."""

from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import Field, model_validator

from densedet import __version__
from densedet.merge import Merger
from densedet.settings import Settings
from densedet.storage.location import Location


class ModelIdentity(Settings):
    sha256: str
    """In a run that `score` made, of the predictions."""
    classes: tuple[str, ...]


class RunSpec(Settings):
    """Whose results a run holds. A command with another spec is refused; all else may change."""

    format_version: int = 2
    kind: Literal["eval", "audit", "score"]
    model: ModelIdentity
    merger: Merger | None = None
    precision: str | None = None
    """As it was asked for. `Attempt.runtime` has what was used."""

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, stored: dict[str, Any]) -> dict[str, Any]:
        if stored.get("format_version") != 1 or "set" not in stored:
            return stored
        kind = "audit" if stored.get("audit_threshold") is not None else "eval" if stored.get("merger") else "score"
        return {key: value for key, value in stored.items() if key in cls.model_fields} | {"kind": kind}


class Inputs(Settings):
    """The photos of a run's latest command."""

    photos: int
    shards: int
    classes: tuple[str, ...]
    labelled: bool
    generated: bool = False
    pixels_sha256: str | None = Field(default=None, exclude_if=lambda value: value is None)
    """As a set's manifest has it. Only in a converted run, whose photos have no content keys."""


class StageRecord(Settings):
    version: int
    fingerprint: str


class Attempt(Settings):
    """A run's latest command."""

    format_version: int = 2
    densedet: str = __version__
    started: datetime = Field(default_factory=lambda: datetime.now(UTC))
    source: Location
    model: str
    """In a run that `score` made, these two are the labels and the predictions."""
    inputs: Inputs
    ignore_exif_rotation: bool = False
    runtime: dict[str, str | None] | None = None
    """The engine, device and precision that really ran the network."""
    stages: dict[str, StageRecord] = Field(default_factory=dict)


class Progress(Settings):
    """How far the latest command has come. Only `status` reads it: what is left to do is known from the store."""

    format_version: int = 2
    updated: datetime = Field(default_factory=lambda: datetime.now(UTC))
    shards_done: int
    photos_done: int
    computed: int
    """Of those, by this command."""
    failed: int
    failures: dict[str, str]
    """The first of them."""
