"""The picture of one product: drawn, or cut from a labelled photo."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import numpy as np
from PIL import Image, ImageDraw

from densedet.training.scenes.paint import colour, dimmed, mottle, shaded, write

Cutouts = Sequence[Sequence[Image.Image]]
"""Pictures of real products, grouped by the photo that they come from."""


@dataclass(frozen=True)
class _Shape:
    aspects: tuple[float, float]
    """The range of width over height."""
    outline: tuple[tuple[float, float], ...]
    """The width at each depth from the top, both as shares."""
    cap: float = 0
    round: bool = False
    stacks: bool = False


_FULL = ((0, 1), (1, 1))
_SHAPES = {
    _Shape((0.35, 1.1), _FULL, stacks=True): 6,  # carton
    _Shape((1.1, 4), _FULL, stacks=True): 3,  # flat box
    _Shape((0.36, 0.8), ((0, 0.85), (0.07, 1), (0.95, 1), (1, 0.86)), 0.04, round=True, stacks=True): 2,  # can
    _Shape((0.22, 0.36), ((0, 0.35), (0.14, 0.36), (0.38, 1), (0.96, 1), (1, 0.85)), 0.07, round=True): 3,  # bottle
    _Shape((0.28, 0.55), ((0, 0.5), (0.13, 0.5), (0.2, 0.92), (0.5, 1), (1, 0.85)), 0.13, round=True): 3,  # shampoo
    _Shape((0.22, 0.42), ((0, 0.75), (0.08, 0.95), (0.3, 1), (1, 0.95)), 0.25, round=True): 2,  # spray
    _Shape(
        (0.5, 1.1), ((0, 0.8), (0.17, 0.8), (0.24, 1), (0.95, 1), (1, 0.9)), 0.17, round=True, stacks=True
    ): 2,  # jar
    _Shape((0.55, 1), ((0, 0.97), (0.1, 0.9), (0.5, 1), (0.92, 0.95), (1, 0.9)), round=True): 3,  # bag
    _Shape((0.28, 0.45), ((0, 1), (0.8, 0.65), (0.82, 0.6), (1, 0.6)), round=True): 1,  # tube
    _Shape((0.9, 1.8), ((0, 1), (0.18, 1), (0.2, 0.93), (1, 0.78)), 0.18, round=True, stacks=True): 1,  # tub
}
_CASE = _Shape((0.7, 2.6), _FULL, stacks=True)
_DRAWN_HEIGHT = 112


@dataclass(frozen=True)
class Product:
    picture: Image.Image
    """RGBA, filling the product's box."""
    stacks: bool

    @property
    def aspect(self) -> float:
        return self.picture.width / self.picture.height


def make_product(rng: Random, cutouts: Cutouts, *, case: bool = False) -> Product:
    """With cutouts, some products are real ones as they are, and some wear a real one's artwork."""
    real = rng.choice(rng.choice(cutouts)) if cutouts and rng.random() < 0.75 else None
    if real and not case and rng.random() < 0.5:
        real = real.transpose(Image.Transpose.ROTATE_90) if rng.random() < 0.1 else real
        return Product(real.convert("RGBA"), stacks=real.width > 0.7 * real.height)

    shape = _CASE if case else rng.choices(list(_SHAPES), weights=list(_SHAPES.values()))[0]
    aspect = rng.uniform(*shape.aspects)
    height = round(_DRAWN_HEIGHT / max(1, aspect) ** 0.5)
    size = (round(height * aspect), height)
    face = _artwork(rng, size)
    if real:
        middle = (0.1 * real.width, 0.1 * real.height, 0.9 * real.width, 0.9 * real.height)
        top, bottom = (rng.uniform(0.25, 0.45), rng.uniform(0.8, 0.95)) if shape.cap and rng.random() < 0.7 else (0, 1)
        face.paste(real.resize((size[0], round(height * (bottom - top))), box=middle), (0, round(height * top)))
    if shape.cap:
        face.paste(colour(rng), (0, 0, size[0], round(height * shape.cap)))
    return Product(_moulded(rng, face, shape), shape.stacks)


def _artwork(rng: Random, size: tuple[int, int]) -> Image.Image:
    width, height = size
    palette = [colour(rng) for _ in range(4)]
    face = Image.new("RGB", size, palette[0])
    draw = ImageDraw.Draw(face)
    for _ in range(rng.randint(1, 5)):
        x, y, ink = rng.uniform(0.2, 0.8) * width, rng.uniform(0.25, 0.9) * height, rng.choice(palette)
        dx, dy = rng.uniform(0.1, 0.45) * width, rng.uniform(0.03, 0.22) * height
        match rng.randrange(4):
            case 0:
                draw.rectangle((0, y - dy, width, y + dy), ink)
            case 1:
                draw.ellipse((x - dx, y - dy, x + dx, y + dy), ink)
            case 2:
                draw.rectangle((x - dx, y - dy, x + dx, y + dy), ink)
            case _:
                draw.polygon([(0, y), (width, y + rng.choice([-2, 2]) * dy), (width, height), (0, height)], ink)
    for line in range(rng.randint(2, 6)):
        margin, y = rng.uniform(0.08, 0.3) * width, rng.uniform(0.2, 0.85) * height
        tall = rng.uniform(0.08, 0.2) if line == 0 else rng.uniform(0.03, 0.07)
        write(
            face,
            rng,
            (margin, y, width - margin, y + tall * height),
            rng.choice([*palette[1:], dimmed(palette[0], 0.2)]),
        )
    return face


def _moulded(rng: Random, face: Image.Image, shape: _Shape) -> Image.Image:
    """Light the face as a solid, and cut it to the shape's outline."""
    depths, widths = np.array(shape.outline).T
    rows = np.linspace(0, 1, face.height)
    half = np.interp(rows, depths, widths)[:, None]
    across = np.linspace(-1, 1, face.width)[None] / half
    light = 1 + rng.uniform(0.03, 0.2) * mottle(rng, face.size, rng.choice([2, 4, 9]))
    if shape.round:
        gleam = np.exp(-(((across - rng.uniform(-0.5, 0.5)) / rng.uniform(0.06, 0.3)) ** 2))
        light = light * (1 - rng.uniform(0.2, 0.6) * np.minimum(across**2, 1) ** 1.5 + rng.uniform(0, 0.4) * gleam)
    else:  # a box shows a little of its top and of one side
        light = light * np.where(rows[:, None] < rng.uniform(0, 0.14), rng.uniform(0.6, 1.25), 1)
        light = light * np.where(rng.choice([-1, 1]) * across > rng.uniform(0.75, 1), rng.uniform(0.5, 0.9), 1)
    solid = shaded(face, light)
    solid.putalpha(Image.fromarray(np.where(np.abs(across) <= 1, 255, 0).astype(np.uint8)))
    return solid
