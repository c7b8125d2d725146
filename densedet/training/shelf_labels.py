"""What is known of a picture's shelves, and the shelf head's targets that follow from it."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from PIL import Image, ImageDraw

from densedet.boxes import Flags, Floats, Targets
from densedet.nets.architecture import SHELF_STRIDE

_EDGE_SPREAD = 5.0
"""The standard deviation of an edge's ridge, in pixels."""
_UNSAID = 0.3
"""How much it counts that a cell is not hidden, where no label says what it shows: it may be a real shopper."""
_FINE = 4
"""Polygons are drawn at this many pixels for each cell."""


def _no_quads() -> Floats:
    return np.empty((0, 4, 2))


@dataclass(frozen=True)
class ShelfLabels:
    """In pixels. Quads are N x 4 x 2, from the lower left and anticlockwise."""

    edges: Floats
    """N x 2 x 2: the ends of each stretch of shelf edge, which is the line that the front products stand on."""
    gaps: Floats
    unsure: Floats = field(default_factory=_no_quads)
    """Neither empty nor filled, unless a gap or a product is there."""
    untraced: Floats = field(default_factory=_no_quads)
    """There may be further edges here."""
    products: Floats = field(default_factory=_no_quads)
    """Neither empty nor crossed by an edge."""
    frame: Floats = field(default_factory=_no_quads)
    """The picture's outline, beyond which a crop shows nothing."""

    def within(self, size: tuple[int, int]) -> Self:
        return replace(self, frame=quads_of(np.array([[0, 0, *size]], float)))

    def moved(self, matrix: Floats) -> Self:
        """Under a 2 x 3 affine map."""
        return replace(self, **{name: points @ matrix[:, :2].T + matrix[:, 2] for name, points in vars(self).items()})

    def maps(self, side: int, objects: Targets, turns: int, occluded: Image.Image | None = None) -> np.ndarray:
        """For a square crop, as `ShelfHead.loss` takes them. A turned crop teaches only which way is up.

        `occluded` is the mask of what was drawn in front of the shelves.
        """
        cells = side // SHELF_STRIDE
        edge, empty, products = _ridges(self.edges, cells), _cover(self.gaps, cells), _cover(self.products, cells)
        traced = np.maximum(1 - _cover(self.untraced, cells), np.maximum(products, edge > 0.02))
        judged = np.maximum(1 - _cover(self.unsure, cells), np.maximum(products, empty > 0.5))
        shown = _cover(self.frame, cells)
        telling = np.maximum(_cover(quads_of(objects.boxes[~objects.crowd]), cells), np.maximum(edge, empty)) * shown
        hidden = np.asarray(occluded.reduce(SHELF_STRIDE)) / 255 if occluded else np.zeros_like(edge)
        clear, settled = 1 - hidden, np.maximum(np.maximum(telling, hidden), _UNSAID)
        upright = [traced * clear, np.maximum(judged, hidden), settled]
        weights = [*(weight * (not turns) for weight in upright), telling * clear]
        maps = [edge * shown, empty * shown * clear, hidden, np.full_like(edge, turns)]
        return np.stack([*maps, *weights]).astype(np.float32)


def quads_of(boxes: Floats) -> Floats:
    return boxes[:, [[0, 3], [2, 3], [2, 1], [0, 1]]]


def from_boxes(products: Floats, gaps: Floats | None, shelving: Floats) -> ShelfLabels:
    """What a real photo's boxes imply. `shelving` is the box outside which there are no shelves.

    `gaps` is None where nobody labelled them.
    """
    sizes = np.tile(products[:, 2:] - products[:, :2], 2)
    inner, region = products + sizes * (0.1, 0.15, -0.1, -0.15), quads_of(shelving[None])
    lined = products if gaps is None else np.vstack([products, gaps])
    return ShelfLabels(
        edges=_base_lines(lined),
        gaps=_no_quads() if gaps is None else quads_of(gaps),
        unsure=region if gaps is None else _no_quads(),
        untraced=region,
        products=quads_of(inner),
    )


def standing(boxes: Floats) -> Flags:
    """Which boxes have no other directly under them, and so stand on a shelf."""
    left, top, right, bottom = boxes.T[:, :, None]
    shared = np.minimum(right, right.T) - np.maximum(left, left.T) > 0.3 * np.minimum(right - left, (right - left).T)
    height = np.minimum(bottom - top, (bottom - top).T)
    return np.asarray(~(shared & (bottom + 0.12 * height > top.T) & (bottom + 0.3 * height < bottom.T)).any(axis=1))


def _base_lines(boxes: Floats) -> Floats:
    """From the foot of each standing box to that of its right neighbour, where three or more stand in a line."""
    boxes = boxes[standing(boxes)]
    feet, (width, height) = np.column_stack([boxes[:, ::2].mean(axis=1), boxes[:, 3]]), (boxes[:, 2:] - boxes[:, :2]).T
    if not len(boxes):
        return np.empty((0, 2, 2))
    across, down = (feet[None] - feet[:, None]).transpose(2, 0, 1)
    reach = (width + width[:, None]) / 2
    beside = (across > 0.5 * reach) & (across < 2.6 * reach) & (np.abs(down) < 0.1 * height[:, None] + 0.12 * across)
    start = np.flatnonzero(beside.any(axis=1))
    end = np.where(beside, across, np.inf).argmin(axis=1)[start]
    chained = np.isin(end, start) | np.isin(start, end)
    return np.asarray(np.stack([feet[start], feet[end]], axis=1)[chained])


def _ridges(segments: Floats, cells: int) -> Floats:
    reach = 4 * _EDGE_SPREAD
    segments = segments[
        ((segments.max(axis=1) > -reach) & (segments.min(axis=1) < cells * SHELF_STRIDE + reach)).all(axis=1)
    ]
    centres = (np.indices((cells, cells))[::-1].reshape(2, -1).T + 0.5) * SHELF_STRIDE
    offsets, along = centres - segments[:, :1], segments[:, 1:] - segments[:, :1]
    share = ((offsets * along).sum(-1) / ((along**2).sum(-1) + 1e-9)).clip(0, 1)
    squared = ((offsets - share[..., None] * along) ** 2).sum(-1).min(axis=0, initial=np.inf)
    return np.asarray(np.exp(-squared / (2 * _EDGE_SPREAD**2)).reshape(cells, cells))


def _cover(quads: Floats, cells: int) -> Floats:
    """The share of each cell that lies in some quad."""
    mask = Image.new("L", (cells * _FINE,) * 2)
    draw, inside = (
        ImageDraw.Draw(mask),
        ((quads.max(axis=1) > 0) & (quads.min(axis=1) < cells * SHELF_STRIDE)).all(axis=1),
    )
    for quad in (quads[inside] * _FINE / SHELF_STRIDE - 0.25).reshape(-1, 8).clip(-1e4, 1e4).tolist():
        draw.polygon(quad, 255)
    return np.asarray(np.asarray(mask.reduce(_FINE)) / 255)
