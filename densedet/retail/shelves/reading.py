"""What the network and the pixels show of a photo's shelves, whatever the count threshold."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from densedet.boxes import Detections, Floats, Size, median
from densedet.media.pixels import rgbx_of, shrunk
from densedet.nets.architecture import EDGE, EMPTY, HIDDEN
from densedet.retail.shelves.edges import trace_edges
from densedet.retail.shelves.gaps import empty_stretches
from densedet.retail.shelves.hidden import hidden_space, without_holes
from densedet.retail.shelves.orientation import Reader, turns_of
from densedet.retail.shelves.quality import faults
from densedet.retail.shelves.rows import row_numbers
from densedet.retail.visits.copies import perceptual_hash

TURNED = "turned"
_CLEAR_SCORE = 0.3
"""From this score a detection shows where the products are, and how large."""
_USUAL_HEIGHT = 40.0
"""Of a small product in the network's input, in pixels. It stands in on a bare shelf."""


class ShelfReading(NamedTuple):
    """In pixels of the upright original photo."""

    edges: list[Floats]
    """Polylines from left to right, each N x 2."""
    empty: Floats
    """N x 6, a row for each stretch of empty space: its edge's place in `edges`, then as `empty_stretches` gives it."""
    hidden: Floats
    """N x 4: boxes that together cover what something hides."""
    flags: list[str]
    turns: int
    """Quarter turns anticlockwise from upright."""
    perceptual_hash: bytes


def read_shelves(
    picture: Image.Image,
    logits: np.ndarray,
    detections: Detections,
    photo: Size,
    read: Reader,
    first: Image.Image | None = None,
) -> ShelfReading:
    """`logits` are what `read` gave for `picture`, and `detections` lie in the pixels of the original `photo`.

    `first` is the picture of an earlier first pass. Copies are told by it, since its size depends on no detection.
    """
    factor = np.divide(photo, picture.size)
    grey = cv2.cvtColor(rgbx_of(picture), cv2.COLOR_RGBA2GRAY)
    hashed = cv2.cvtColor(rgbx_of(first), cv2.COLOR_RGBA2GRAY) if first else grey
    products = detections.counted(_CLEAR_SCORE).boxes / np.tile(factor, 2)
    edge_map, empty_map = (1 / (1 + np.exp(-logits[..., which].clip(-20, 20))) for which in (EDGE, EMPTY))
    hidden_map = 1 / (1 + np.exp(-logits[..., HIDDEN].clip(-20, 20))) if logits.shape[2] > HIDDEN else 0 * edge_map
    hidden_map = without_holes(hidden_map, empty_map, products)
    empty_map *= 1 - hidden_map
    edges = trace_edges(edge_map)
    for edge in edges:
        edge[-1, 0] = min(edge[-1, 0], picture.width)  # the map's last cell may overhang the picture
    heights, numbers = products[:, 3] - products[:, 1], row_numbers(products, edges)
    empty = []
    for number, edge in enumerate(edges):
        height = median(own) if len(own := heights[numbers == number]) else _USUAL_HEIGHT
        empty += [(number, *stretch) for stretch in empty_stretches(empty_map, edge_map, edge, height)]
    return ShelfReading(
        edges=[edge * factor for edge in edges],
        empty=np.reshape(empty, (-1, 6)) * (1, factor[0], factor[0], factor[1], 1, 1),
        hidden=hidden_space(hidden_map, np.maximum(edge_map, empty_map), products) * np.tile(factor, 2),
        turns=(turns := turns_of(picture, logits, products, read)),
        flags=faults(grey, products) + [TURNED] * bool(turns),
        perceptual_hash=perceptual_hash(Image.fromarray(shrunk(hashed, Size(*(first or picture).size).scaled(0.5)))),
    )
