"""One scene: a run of bays in a room, photographed, with its labels."""

from dataclasses import dataclass
from random import Random

import numpy as np
from PIL import Image

from densedet.boxes import Floats, Ints, Size, Targets, areas_of
from densedet.training.scenes.camera import aim, develop
from densedet.training.scenes.canvas import Canvas
from densedet.training.scenes.fittings import Kind
from densedet.training.scenes.fixtures import Fixtures, Rectangle, Truth, corners
from densedet.training.scenes.products import Cutouts
from densedet.training.scenes.room import Backdrops, draw_partition, draw_room, draw_trolley
from densedet.training.shelf_labels import ShelfLabels

PORTRAIT = Size(768, 1024)
MIN_VISIBLE = 0.35
"""A product whose box shows less than this share of its front is neither labelled nor background."""
_AISLE = 5
"""Bays stand up to this many metres to either side."""


@dataclass(frozen=True)
class Scene:
    image: Image.Image
    targets: Targets
    """The front facings. Products behind them are drawn but, as in SKU-110K, not labelled."""
    shelves: ShelfLabels
    products: Ints
    """A number for each target, which is equal for facings of one product."""

    @property
    def boxes(self) -> Floats:
        return self.targets.boxes[~self.targets.crowd]


def draw_scene(
    seed: int,
    size: Size = PORTRAIT,
    *,
    stocked: float = 0.93,
    aslant: float = 0,
    piled: float = 0,
    hung: float = 0,
    fitted: float = 0,
    fitting: Kind = "pushers",
    jostled: float = 0,
    printed: float = 0,
    closeness: float = 1,
    cutouts: Cutouts = (),
    backdrops: Backdrops = (),
) -> Scene:
    """The same seed gives the same scene.

    `stocked` is the share of facings that hold a product. `piled` and `hung` are the shares of bays that are stacked
    cases and pegs, and `fitted` that of shelves with the `fitting`. `aslant` goes from 0, facing the shelves, to 1,
    looking down the aisle. `jostled` is the share of facings that shoppers have left askew, and `printed` that of
    products with small print. A `closeness` of 2 halves the camera's distance.
    """
    rng = Random(seed)
    height = rng.uniform(1.5, 2.2)
    canvas = aim(rng, size, height, aslant, closeness)
    fixtures = Fixtures(rng, canvas, stocked, fitting, fitted, cutouts, jostled=jostled, printed=printed)
    cabinet = fitting == "spirals" or rng.random() < 0.07
    left, end = (
        -rng.choice([_AISLE, _AISLE, rng.uniform(0.4, 0.9)]),
        rng.choice([_AISLE, _AISLE, rng.uniform(0.3, 0.8)]),
    )
    while left < end:
        right, between = left + rng.uniform(0.6, 1.3), rng.choice([0.004] * 9 + [0.02, 0.06, 0.25])
        between = rng.choice([0.04, 0.06, 0.1, 0.3]) if cabinet else between
        if canvas.shows(left, right + between, 0, height + 0.3):
            if rng.random() < piled:
                fixtures.pile(left, right, height)
            else:
                fixtures.shelves(left, right, height, pegs=rng.random() < hung)
            if between > 0.01 and (cabinet or rng.random() < 0.6):
                draw_partition(rng, canvas, right, between, height, fixtures.metal, backdrops)
        left = right + between
    draw_room(rng, canvas, height, backdrops)
    if rng.random() < 0.08:
        draw_trolley(rng, canvas)
    canvas.finish()
    image = develop(rng, canvas, size, rng.choice(backdrops) if cabinet and backdrops else None)
    return Scene(image, *_labels(canvas, fixtures.truth, size))


def _labels(canvas: Canvas, truth: Truth, size: Size) -> tuple[Targets, ShelfLabels, Ints]:
    factor = np.divide(size, canvas.size)

    def seen(rectangles: list[Rectangle]) -> Floats:
        quads = canvas.project(corners(rectangles)) * factor
        return np.asarray(quads[~np.isnan(quads).any(axis=(1, 2))])

    fronts = canvas.project(corners(truth.facings))
    visible = canvas.visible_boxes(len(truth.facings))
    shown = (visible[:, 2] > 0) & ~np.isnan(fronts).any(axis=(1, 2))
    visible, fronts = visible[shown], fronts[shown]
    hidden = areas_of(visible) < MIN_VISIBLE * np.ptp(fronts, axis=1).prod(axis=1)
    targets = Targets.of(_as_labelled(visible, fronts, canvas.size) * np.tile(factor, 2), crowd=hidden)
    shelves = ShelfLabels(seen(truth.edges)[:, :2], seen(truth.gaps), seen(truth.unsure))
    return targets, shelves, np.array(truth.prints, np.int64)[shown]


def _as_labelled(visible: Floats, fronts: Floats, frame: Size) -> Floats:
    """People box a product's face rather than all that shows of its sides, and go on to its foot behind the rail."""
    middles = (fronts + np.roll(fronts, -1, axis=1)) / 2
    face = np.column_stack([middles[:, 3, 0], middles[:, 2, 1], middles[:, 1, 0], middles[:, 0, 1]])
    boxes = visible + 0.85 * (face.clip(np.tile(visible[:, :2], 2), np.tile(visible[:, 2:], 2)) - visible)
    boxes[:, 3] = np.maximum(boxes[:, 3], np.minimum(face[:, 3], boxes[:, 3] + 0.15 * (face[:, 3] - face[:, 1])))
    return np.asarray(boxes.clip(0, (*frame, *frame)))
