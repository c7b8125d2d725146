"""What a planogram says of one bay, whichever format it came in."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from densedet.boxes import Floats, Ints


@dataclass(frozen=True, eq=False)
class Bay:
    """The lists and arrays have an item for each planned facing, shelf by shelf and from left to right."""

    store: str | None
    """None for a bay of every store."""
    aisle: str | None
    name: str | None
    products: list[str]
    shelves: list[str]
    positions: list[str]
    levels: Ints
    """Each one's shelf, counted from 0. A shelf that the plan leaves out is counted too."""
    boxes: Floats
    """N x 4, with x from 0 to 1 across the bay, and y growing downward."""
    to_scale: bool
    """If not, y only tells what is stacked on what, and level 0 may be the top shelf or the bottom one."""

    @property
    def label(self) -> str | None:
        return " / ".join(filter(None, (self.aisle, self.name))) or None


class ScaledFacing(NamedTuple):
    box: tuple[float, float, float, float]
    """Its corners in the plan's own unit, with y growing downward."""
    product: str
    position: str
    shelf: str
    shelf_y: float


def scaled_bay(aisle: str | None, name: str | None, facings: list[ScaledFacing]) -> Bay:
    """A bay of every store, from a plan that gives sizes."""
    facings = sorted(facings, key=lambda each: (each.shelf_y, each.box[0], -each.box[1]))
    boxes = np.array([facing.box for facing in facings])
    return Bay(
        None,
        aisle,
        name,
        products=[facing.product for facing in facings],
        shelves=[facing.shelf for facing in facings],
        positions=[facing.position for facing in facings],
        levels=np.unique([facing.shelf_y for facing in facings], return_inverse=True)[1],
        boxes=(boxes - np.tile(boxes[:, :2].min(axis=0), 2)) / np.ptp(boxes[:, ::2]),
        to_scale=True,
    )
