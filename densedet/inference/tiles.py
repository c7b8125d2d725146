"""Cutting a large picture into overlapping tiles, so that memory is bounded and each object belongs to one tile."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from densedet.boxes import Candidates, Size
from densedet.nets.architecture import SHELF_STRIDE

TILE = 1920
SMALLEST_TILE = 640
MARGIN = 192
"""Context on each side of a seam."""
ALIGNMENT = 64
"""Tiles start on the pyramid's own grid, so that two of them predict alike near their seam."""
SIDE_STEP = 32
"""The sides of the network's input are multiples of this."""


@dataclass(frozen=True)
class Span:
    """Along one axis: the pixels that a tile sees, and the part whose objects are its own."""

    start: int
    stop: int
    owned_from: int
    owned_to: int

    def owned_cells(self, origin: int = 0) -> slice:
        """The owned part of a shelf map that starts at the pixel `origin`."""
        return slice((self.owned_from - origin) // SHELF_STRIDE, math.ceil((self.owned_to - origin) / SHELF_STRIDE))


@dataclass(frozen=True)
class Tile:
    across: Span
    down: Span

    def padded_box(self, step: int = SIDE_STEP) -> tuple[int, int, int, int]:
        """Left, top, right and bottom of the network's input, whose sides are multiples of `step`."""
        left, top = self.across.start, self.down.start
        width, height = (math.ceil((span.stop - span.start) / step) * step for span in (self.across, self.down))
        return left, top, left + width, top + height

    def own(self, candidates: Candidates, frame: Size) -> Candidates:
        """The tile's candidates that are centred in its own part, moved into the whole picture."""
        boxes = candidates.boxes + (self.across.start, self.down.start) * 2
        x, y = (boxes[:, :2] + boxes[:, 2:]).T / 2
        owned = (x >= self.across.owned_from) & (x < self.across.owned_to)
        owned &= (y >= self.down.owned_from) & (y < self.down.owned_to)
        return replace(candidates, boxes=boxes.clip(0, (*frame, *frame)), frame=frame)[owned]


def tiles(frame: Size, tile: int = TILE, margin: int = MARGIN) -> Iterator[Tile]:
    return itertools.starmap(Tile, itertools.product(*(_spans(side, tile, margin) for side in frame)))


def stitch(maps: dict[Tile, NDArray[np.float32]], frame: Size) -> NDArray[np.float32]:
    """Join the tiles' shelf maps (rows x columns x values) into one for the whole picture."""
    columns, rows = (math.ceil(side / SHELF_STRIDE) for side in frame)
    whole = np.empty((rows, columns, next(iter(maps.values())).shape[2]), np.float32)
    for tile, part in maps.items():
        down, across = tile.down, tile.across
        whole[down.owned_cells(), across.owned_cells()] = part[
            down.owned_cells(down.start), across.owned_cells(across.start)
        ]
    return whole


def _spans(length: int, tile: int, margin: int) -> list[Span]:
    count = 1 if length <= tile else math.ceil(length / (tile - 2 * margin))
    step = math.ceil(length / count / ALIGNMENT) * ALIGNMENT
    return [
        Span(max(seam - margin, 0), min(seam + step + margin, length), seam, min(seam + step, length))
        for seam in range(0, length, step)
    ]
