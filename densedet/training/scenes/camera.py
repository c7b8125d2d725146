"""A hand-held camera: where it stands, and what its lens and sensor do to the picture."""

import math
from random import Random

import numpy as np
from PIL import Image, ImageFilter

from densedet.boxes import Size
from densedet.training.scenes.canvas import Canvas
from densedet.training.scenes.paint import mottle

OVERSAMPLING = 1.5
_COARSE = 3
"""Light is worked out at every third pixel."""


def aim(rng: Random, size: Size, height: float, aslant: float, closeness: float) -> Canvas:
    """An empty canvas that looks at fixtures `height` metres tall. At an `aslant` of 1 it looks down the aisle."""
    size = size.scaled(OVERSAMPLING)
    focal = max(size) * rng.uniform(0.72, 1.05)
    distance = height * rng.uniform(0.8, 1.25) * focal / max(size) / closeness
    yaw = rng.gauss(0, 0.07) + rng.choice([-1, 1]) * aslant * 0.85
    eye = np.array([distance * math.sin(yaw), height * rng.uniform(0.45, 0.8), distance * math.cos(yaw)])
    ahead = np.array([0, height * rng.uniform(0.45, 0.6), 0]) - eye
    ahead /= np.linalg.norm(ahead)
    right = np.cross(ahead, (rng.gauss(0, 0.025), 1, 0))
    right /= np.linalg.norm(right)
    rotation = np.stack([right, np.cross(ahead, right), ahead])
    lens = np.array([[focal, 0, size.width / 2], [0, focal, size.height / 2], [0, 0, 1]])
    lamp = np.array([rng.gauss(0, 0.25), rng.uniform(0.2, 1.1), 1])
    return Canvas(size, lens @ np.column_stack([rotation, -rotation @ eye]), eye, lamp)


def develop(rng: Random, canvas: Canvas, size: Size, reflection: Image.Image | None) -> Image.Image:
    """The finished photo. `reflection` is what a pane of glass in front of the shelves mirrors."""
    picture = Image.fromarray(np.minimum(canvas.colour * 0.8, 255).astype(np.uint8)).resize(size, Image.Resampling.BOX)
    pixels = np.asarray(picture, np.float32) * _light(rng, canvas, size)[..., None]
    if reflection:
        pixels += rng.uniform(0.05, 0.25) * np.asarray(reflection.resize(size, Image.Resampling.BILINEAR), np.float32)
    exposure = rng.uniform(185, 275) / max(float(np.percentile(pixels[::16, ::16], 96)), 60)
    picture = Image.fromarray(np.minimum(pixels * np.float32(exposure), 255).astype(np.uint8))
    if rng.random() < 0.5:
        return picture.filter(ImageFilter.BoxBlur(rng.uniform(0.05, 0.5)))
    return picture


def _light(rng: Random, canvas: Canvas, size: Size) -> np.ndarray:
    """Height x width factors. What lies deeper than its surroundings gets less light, as between two products."""
    depth = 1 / np.maximum(canvas.nearness[::_COARSE, ::_COARSE], 0.1)
    coarse, shadow = Image.fromarray(depth), np.zeros_like(depth)
    for reach in (4, 16):
        around = coarse.reduce(reach).resize(coarse.size, Image.Resampling.BILINEAR)
        shadow += np.clip((depth - np.asarray(around)) / (0.015 * reach), 0, 1) / 2
    light = (1 - rng.uniform(0.15, 0.75) * shadow) * (1 + rng.uniform(0.05, 0.25) * mottle(rng, coarse.size, 4))
    light *= np.linspace(1, rng.uniform(0.6, 1.05), len(light), dtype=np.float32)[:, None]
    return np.asarray(Image.fromarray(light).resize(size, Image.Resampling.BILINEAR))
