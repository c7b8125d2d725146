"""Cutting a large picture into overlapping tiles, so that memory is bounded and each object belongs to one tile."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from densedet.boxes import Candidates, Size

TILE = 1920
SMALLEST_TILE = 640
MARGIN = 192
"""Context on each side of a seam."""
ALIGNMENT = 64
"""Tiles start on the pyramid's own grid, so that two of them predict alike near their seam."""


@dataclass(frozen=True)
class Span:
    """Along one axis: the pixels that a tile sees, and the part whose objects are its own."""

    start: int
    stop: int
    owned_from: float
    owned_to: float


@dataclass(frozen=True)
class Tile:
    across: Span
    down: Span

    def own(self, candidates: Candidates, frame: Size) -> Candidates:
        """The tile's candidates that are centred in its own part, moved into the whole picture."""
        boxes = candidates.boxes + (self.across.start, self.down.start) * 2
        x, y = (boxes[:, :2] + boxes[:, 2:]).T / 2
        owned = (x >= self.across.owned_from) & (x < self.across.owned_to)
        owned &= (y >= self.down.owned_from) & (y < self.down.owned_to)
        return replace(candidates, boxes=boxes.clip(0, (*frame, *frame)), frame=frame)[owned]


def tiles(frame: Size, tile: int = TILE) -> Iterator[Tile]:
    return itertools.starmap(Tile, itertools.product(_spans(frame.width, tile), _spans(frame.height, tile)))


def _spans(length: int, tile: int) -> list[Span]:
    count = 1 if length <= tile else math.ceil(length / (tile - 2 * MARGIN))
    step = math.ceil(length / count / ALIGNMENT) * ALIGNMENT
    return [
        Span(max(seam - MARGIN, 0), min(seam + step + MARGIN, length), seam, min(seam + step, length))
        for seam in range(0, length, step)
    ]
