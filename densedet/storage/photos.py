"""A photo's name, size and labels, and the columns that they are stored in."""

from dataclasses import dataclass, field
from typing import Any

from densedet.boxes import Size, Targets, as_boxes

TARGET_COLUMNS = ("true_boxes", "true_labels", "true_crowd", "true_areas")
EXTREMES_COLUMN = "true_extremes"


@dataclass(frozen=True)
class Photo:
    """What is known of a photo apart from its pixels."""

    id: str
    """Its path below the packed folder, with forward slashes."""
    size: Size
    """Upright. 0 x 0 where the file could not be opened and no label gave it."""
    targets: Targets | None = None
    """None when unlabelled; empty for a labelled empty shelf."""
    error: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)

    def digest(self) -> bytes:
        """Bytes that differ for any two photos with another name, metadata or labels."""
        return f"{self.id}\0{self.metadata}\0".encode() + (self.targets.tobytes() if self.targets else b"")

    def to_row(self) -> dict[str, Any]:
        row = {"id": self.id, **self.size._asdict(), "error": self.error, "metadata": self.metadata}
        if (targets := self.targets) is None:
            return row
        columns = (targets.boxes.ravel(), targets.labels, targets.crowd, targets.areas)
        return row | dict(zip(TARGET_COLUMNS, columns, strict=True))

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> "Photo":
        boxes, *rest = (row[name] for name in TARGET_COLUMNS)
        extremes = None if (shares := row.get(EXTREMES_COLUMN)) is None else as_boxes(shares)
        targets = None if boxes is None else Targets(as_boxes(boxes), *rest, extremes=extremes)  # type: ignore[misc]
        return cls(row["id"], Size(row["width"], row["height"]), targets, row["error"], dict(row["metadata"]))
