"""Products from drawn scenes. The real photos hold too few to teach that two white cartons are seldom one product."""

from collections.abc import Iterator
from itertools import count
from random import Random

import numpy as np
from PIL import Image

from densedet.storage.sets import PhotoSet
from densedet.training.embedding.facings import SMALLEST_SIDE, Group, labelled_pixels, patch_of
from densedet.training.generated import clear_boxes, varied_scene
from densedet.training.scenes import Scene

FEWEST_PRODUCTS, _MOST_PRODUCTS, _FACINGS = 8, 30, 3
_WEARING_SHARE = 0.57
"""These scenes wear pieces of the real photos."""
_FIRST_FAMILY = 1 << 20
"""Past any class's number."""


def drawn_shops(photos: PhotoSet, seed: int) -> Iterator[list[Group]]:
    """Without end, each scene's products, which are one family."""
    rng = Random(seed)
    lent = ((Image.fromarray(pixels), clear_boxes(boxes, rng)) for pixels, boxes, _ in labelled_pixels(photos))
    cutouts = [list(map(photo.crop, boxes)) for photo, boxes in lent if boxes]
    for family in count(_FIRST_FAMILY):
        scene = varied_scene(rng, cutouts if rng.random() < _WEARING_SHARE else ())
        if len(products := _whole_facings(scene)) >= FEWEST_PRODUCTS:
            pixels, boxes = np.asarray(scene.image), scene.targets.boxes
            yield [
                Group([patch_of(pixels, boxes[at]) for at in rng.sample(own, min(len(own), _FACINGS))], family)
                for own in rng.sample(products, min(len(products), _MOST_PRODUCTS))
            ]


def _whole_facings(scene: Scene) -> list[list[int]]:
    """For each product, the places of its facings that are large enough, and neither cut nor hidden."""
    starts, ends = np.hsplit(scene.targets.boxes, 2)
    is_whole = ((starts > 1) & (ends < np.subtract(scene.image.size, 1)) & (ends - starts >= SMALLEST_SIDE)).all(axis=1)
    is_whole &= ~scene.targets.crowd
    return [
        np.flatnonzero(is_whole & (scene.products == each)).tolist() for each in np.unique(scene.products[is_whole])
    ]
