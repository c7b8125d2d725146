"""What every label format is read into."""

from dataclasses import dataclass
from typing import Literal

from densedet.boxes import Size, Targets
from densedet.errors import InputError

MAX_BOXES = 100_000

LabelFrame = Literal["upright", "stored"]
"""Whether boxes were drawn after or before a photo's EXIF rotation."""


@dataclass(frozen=True)
class PhotoLabels:
    name: str
    """The photo, as the file spells it."""
    origin: str
    """The file and line that first name it, for messages."""
    targets: Targets
    declared: Size | None

    def __post_init__(self) -> None:
        if len(self.targets) > MAX_BOXES:
            raise InputError(f"{self.origin}: {self.name} has over {MAX_BOXES:,} boxes, the limit. Split the photo.")


@dataclass(frozen=True)
class Labels:
    classes: tuple[str, ...]
    photos: list[PhotoLabels]
