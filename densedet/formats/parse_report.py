"""What a command made of its input files. It is shown above the results, and is part of the JSON."""

from typing import Literal

from pydantic import Field

from densedet.errors import some_of
from densedet.progress import say
from densedet.settings import Settings

Role = Literal["photos", "labels", "predictions", "metadata", "planogram", "must-stock"]


class FileRead(Settings):
    role: Role
    path: str
    format: str
    used: dict[str, str] = Field(default_factory=dict)
    """The columns or keys that were read: the file's name for each, by what it was taken for."""
    unused: tuple[str, ...] = ()

    def line(self) -> str:
        used = ", ".join(name if name == meaning else f"{name} as {meaning}" for meaning, name in self.used.items())
        parts = [self.format, used and f"used {used}", self.unused and f"not used: {some_of(self.unused, 8)}"]
        return f"{self.role.capitalize()}: {self.path} ({'; '.join(part for part in parts if part)})."


class ParseReport(Settings):
    files: tuple[FileRead, ...] = ()
    classes: dict[str, str | None] = Field(default_factory=dict)
    """The labelled class that each predicted class was paired with, if any."""
    photos: dict[str, int] = Field(default_factory=dict)
    """How many photos were `labelled`, `with_predictions`, `left_out` and so on."""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    """What may make the result other than the user expects."""

    def __or__(self, other: "ParseReport") -> "ParseReport":
        return ParseReport(
            files=self.files + other.files,
            classes=self.classes | other.classes,
            photos=self.photos | other.photos,
            notes=self.notes + other.notes,
            warnings=self.warnings + other.warnings,
        )

    def lines(self) -> list[str]:
        """All but the warnings, for people."""
        pairs = [
            name if name == label else f"{name} (no labels)" if label is None else f"{name} -> {label}"
            for name, label in self.classes.items()
        ]
        counts = [f"{count:,} {kind.replace('_', ' ')}" for kind, count in self.photos.items() if count]
        lines = [file.line() for file in self.files]
        lines += [f"Classes: {some_of(pairs, 8)}."] if pairs else []
        lines += [f"Photos: {', '.join(counts)}."] if counts else []
        return [*lines, *self.notes]

    def warn(self) -> None:
        for warning in self.warnings:
            say(f"Warning: {warning}")
