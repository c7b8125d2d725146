"""What every label format is read into."""

from dataclasses import dataclass
from typing import Literal

from densedet.boxes import Size, Targets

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


@dataclass(frozen=True)
class Labels:
    classes: tuple[str, ...]
    photos: list[PhotoLabels]
