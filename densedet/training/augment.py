"""One random training crop of a picture."""

import math
from dataclasses import replace
from random import Random
from typing import Annotated

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter
from pydantic import Field

from densedet.boxes import Floats, Targets, areas_of
from densedet.settings import Settings, Share

Factor = Annotated[float, Field(ge=1)]

MIN_VISIBLE = 0.4
"""An object that the crop cuts to less than this share is ignored."""
MIN_SIDE = 3


class Augmentation(Settings):
    zoom: Factor = 1.35
    """The scale varies by up to this factor either way."""
    far_zoom_share: Share = 0.1
    """These crops zoom by up to three times, so that a first look at the wrong scale still finds objects."""
    stretch: Factor = 1.15
    tilt: Annotated[float, Field(ge=0, le=10)] = 2
    """In degrees."""
    colour: Share = 0.3
    recolour_share: Share = 0.2
    """These crops have their colour channels shuffled."""
    blur_share: Share = 0.1
    sideways_share: Share = 0


def random_crop(
    rng: Random, picture: Image.Image, targets: Targets, scale: float, side: int, settings: Augmentation
) -> tuple[Image.Image, Targets]:
    """A square of `side` pixels. `scale` is the factor at which the network would see the picture."""
    zoom = 3 if rng.random() < settings.far_zoom_share else settings.zoom
    stretch = settings.stretch ** rng.uniform(-0.5, 0.5)
    scales = scale * zoom ** rng.uniform(-1, 1) * np.array([stretch, 1 / stretch])
    crop, boxes = _cut(rng, picture, targets.boxes, scales, side, rng.uniform(-settings.tilt, settings.tilt))
    if rng.random() < settings.sideways_share:
        crop, boxes = crop.transpose(Image.Transpose.TRANSPOSE), boxes[:, [1, 0, 3, 2]]
        targets = targets.oriented(transposed=True)
    if rng.random() < 0.5:
        crop, boxes = (
            crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
            boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (side, 0, side, 0),
        )
        targets = targets.oriented(mirrored=True)

    clipped = boxes.clip(0, side)
    visible = areas_of(clipped)
    unclear = (visible < MIN_VISIBLE * areas_of(boxes)) | ((clipped[:, 2:] - clipped[:, :2]).min(axis=1) < MIN_SIDE)
    return _relit(rng, crop, settings), replace(targets, boxes=clipped, crowd=targets.crowd | unclear)[visible > 0]


def _cut(
    rng: Random, picture: Image.Image, boxes: Floats, scales: Floats, side: int, degrees: float
) -> tuple[Image.Image, Floats]:
    sine, cosine = math.sin(math.radians(degrees)), math.cos(math.radians(degrees))
    border = math.ceil(side * abs(sine) / 2)  # what the rotation swings into view
    outer = side + 2 * border
    extent = np.maximum(np.round(outer / scales), 1).astype(int)
    # Some crops overhang the picture, or its edges would hardly ever be seen.
    left, top = (
        round(rng.uniform(-0.1 * span, length - 0.9 * span)) for span, length in zip(extent, picture.size, strict=True)
    )
    region = picture.crop((left, top, left + extent[0], top + extent[1])).resize(
        (outer, outer), Image.Resampling.BILINEAR
    )
    crop = region.rotate(degrees, Image.Resampling.BICUBIC).crop((border, border, border + side, border + side))

    centres = ((boxes[:, :2] + boxes[:, 2:]) / 2 - (left, top)) * outer / extent - outer / 2
    centres = centres @ np.array([[cosine, -sine], [sine, cosine]]) + side / 2
    halves = (boxes[:, 2:] - boxes[:, :2]) * outer / extent / 2
    # A tilted product's box grows by about half of what a tilted rectangle's would.
    halves = halves + abs(sine) / 2 * halves[:, ::-1]
    return crop, np.hstack([centres - halves, centres + halves])


def _relit(rng: Random, crop: Image.Image, settings: Augmentation) -> Image.Image:
    if rng.random() < settings.recolour_share:
        crop = Image.merge("RGB", rng.sample(crop.split(), 3))
    if rng.random() < settings.blur_share:
        crop = crop.filter(ImageFilter.GaussianBlur(rng.uniform(0.4, 1.3)))

    def factor(strength: float) -> float:
        return math.exp(rng.uniform(-1, 1) * strength * settings.colour)

    crop = ImageEnhance.Color(crop).enhance(factor(1.5))
    gain, haze = factor(1), max(factor(0.3) - 1, 0)
    levels = np.linspace(0, 1, 256) ** factor(1)
    curves = [(haze + (1 - haze) * levels) * gain * factor(0.2) for _ in "RGB"]
    return crop.point(np.round(255 * np.clip(curves, 0, 1)).astype(int).ravel().tolist())
