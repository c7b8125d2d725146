"""One random training crop of a picture."""

import math
from dataclasses import dataclass, replace
from random import Random
from typing import Annotated

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter
from pydantic import Field

from densedet.boxes import Floats, Targets, areas_of
from densedet.settings import Settings, Share
from densedet.training.shelf_labels import ShelfLabels

Factor = Annotated[float, Field(ge=1)]

MIN_VISIBLE = 0.4
"""An object that the crop cuts to less than this share is ignored."""
MIN_SIDE = 3
_AIMED_SHARE = 0.6
"""These crops are placed on an object, so that few steps are spent on floors."""


class Augmentation(Settings):
    zoom: Factor = 1.35
    """The scale varies by up to this factor either way."""
    far_zoom_share: Share = 0.1
    """These crops zoom by up to three times, so that a first pass at the wrong scale still finds objects."""
    stretch: Factor = 1.15
    tilt: Annotated[float, Field(ge=0, le=10)] = 2
    """In degrees."""
    colour: Share = 0.3
    recolour_share: Share = 0.2
    """These crops have their colour channels shuffled."""
    blur_share: Share = 0.1
    """These crops are blurred, and about as many are sharpened."""
    sideways_share: Share = 0
    """These crops are turned by one, two or three right angles."""
    occluded_share: Share = 0.12
    """For a shelf head, something is drawn in front of these crops."""


@dataclass(frozen=True)
class Labelled:
    """A picture or a crop, with its labels in its own pixels."""

    image: Image.Image
    targets: Targets
    shelves: ShelfLabels
    turns: int = 0
    """The right angles by which it is turned anticlockwise."""
    hidden: Image.Image | None = None
    """The mask of an occluder that was drawn over it."""


def random_crop(rng: Random, picture: Labelled, scale: float, side: int, settings: Augmentation) -> Labelled:
    """A square of `side` pixels. `scale` is the factor at which the network would see the picture."""
    zoom = 3 if rng.random() < settings.far_zoom_share else settings.zoom
    stretch = settings.stretch ** rng.uniform(-0.5, 0.5)
    scales = scale * zoom ** rng.uniform(-1, 1) * np.array([stretch, 1 / stretch])
    crop = _cut(rng, picture, scales, side, rng.choice([0, rng.uniform(-settings.tilt, settings.tilt)]))
    if rng.random() < 0.5:
        crop = _oriented(crop, Image.Transpose.FLIP_LEFT_RIGHT, [[-1, 0, side], [0, 1, 0]], mirrored=True)

    boxes = crop.targets.boxes
    clipped = boxes.clip(0, side)
    visible = areas_of(clipped)
    unclear = (visible < MIN_VISIBLE * areas_of(boxes)) | ((clipped[:, 2:] - clipped[:, :2]).min(axis=1) < MIN_SIDE)
    return replace(crop, targets=replace(crop.targets, boxes=clipped, crowd=crop.targets.crowd | unclear)[visible > 0])


def disturbed(rng: Random, crop: Labelled, settings: Augmentation) -> Labelled:
    """Under another light, and now and then turned."""
    for _ in range(rng.randint(1, 3) if rng.random() < settings.sideways_share else 0):
        matrix = [[0, 1, 0], [-1, 0, crop.image.width]]
        crop = replace(
            _oriented(crop, Image.Transpose.ROTATE_90, matrix, transposed=True, flipped=True), turns=crop.turns + 1
        )
    return replace(crop, image=_relit(rng, crop.image, settings))


def _oriented(crop: Labelled, method: Image.Transpose, rows: list[list[int]], **turns: bool) -> Labelled:
    """`rows` is what `method` does to a point, as a 2 x 3 matrix, and `turns` is the same for `Targets.oriented`."""
    matrix = np.array(rows, float)
    boxes = np.sort(crop.targets.boxes.reshape(-1, 2, 2) @ matrix[:, :2].T + matrix[:, 2], axis=1).reshape(-1, 4)
    targets = replace(crop.targets.oriented(**turns), boxes=boxes)
    hidden = crop.hidden and crop.hidden.transpose(method)
    return Labelled(crop.image.transpose(method), targets, crop.shelves.moved(matrix), hidden=hidden)


def _cut(rng: Random, picture: Labelled, scales: Floats, side: int, degrees: float) -> Labelled:
    sine, cosine = math.sin(math.radians(degrees)), math.cos(math.radians(degrees))
    border = math.ceil(side * abs(sine) / 2)  # what the rotation swings into view
    outer = side + 2 * border
    extent = np.maximum(np.round(outer / scales), 1).astype(int)
    # Some crops overhang the picture, or its edges would hardly ever be seen.
    left, top = (
        round(rng.uniform(-0.1 * span, length - 0.9 * span))
        for span, length in zip(extent, picture.image.size, strict=True)
    )
    if picture.targets.count and rng.random() < _AIMED_SHARE:
        aim = rng.choice(picture.targets.boxes[~picture.targets.crowd].tolist())[:2] - extent * (
            rng.random(),
            rng.random(),
        )
        left, top = (
            np.minimum(np.maximum(aim, -0.1 * extent), picture.image.size - 0.9 * extent).round().astype(int).tolist()
        )
    region = picture.image.crop((left, top, left + int(extent[0]), top + int(extent[1])))
    region = region.resize((outer, outer), Image.Resampling.BILINEAR).rotate(degrees, Image.Resampling.BILINEAR)

    linear = np.array([[cosine, sine], [-sine, cosine]]) * outer / extent
    shift = side / 2 - linear @ (extent / 2 + (left, top))
    boxes = picture.targets.boxes
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 @ linear.T + shift
    halves = (boxes[:, 2:] - boxes[:, :2]) * outer / extent / 2
    # A tilt leaves a box as large as it was: people box a leaning product by its middle, and cut its corners.
    return Labelled(
        region.crop((border, border, border + side, border + side)),
        replace(picture.targets, boxes=np.hstack([centres - halves, centres + halves])),
        picture.shelves.within(picture.image.size).moved(np.column_stack([linear, shift])),
    )


def _relit(rng: Random, crop: Image.Image, settings: Augmentation) -> Image.Image:
    if rng.random() < settings.recolour_share:
        crop = Image.merge("RGB", rng.sample(crop.split(), 3))
    if rng.random() < settings.blur_share:
        crop = crop.filter(ImageFilter.BoxBlur((rng.uniform(0.1, 1.2), rng.uniform(0.1, 1.2))))
    elif rng.random() < settings.blur_share:  # as phones sharpen
        crop = ImageEnhance.Sharpness(crop).enhance(rng.uniform(1.5, 4))

    def factor(strength: float) -> float:
        return math.exp(rng.uniform(-1, 1) * strength * settings.colour)

    crop = ImageEnhance.Color(crop).enhance(factor(1.5))
    gain, haze = factor(1), max(factor(0.3) - 1, 0)
    levels = np.linspace(0, 1, 256) ** factor(1)
    curves = [(haze + (1 - haze) * levels) * gain * factor(0.2) for _ in "RGB"]
    return crop.point(np.round(255 * np.clip(curves, 0, 1)).astype(int).ravel().tolist())
