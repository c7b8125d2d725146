"""A product's shape and artwork: drawn, or cut from a labelled photo."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Self

import numpy as np
from PIL import Image, ImageDraw

from densedet.training.scenes.canvas import Material
from densedet.training.scenes.meshes import CARTON, PANEL, Mesh, lathe
from densedet.training.scenes.paint import Colour, colour, dimmed, grey, material, mottle, shaded, write

Cutouts = Sequence[Sequence[Image.Image]]
"""Pictures of real products, grouped by the photo that they come from."""


@dataclass(frozen=True)
class Shape:
    aspects: tuple[float, float]
    """The range of width over height."""
    outline: tuple[tuple[float, float], ...] = ()
    """The width at each depth from the top, both as shares. A carton has none."""
    cap: float = 0
    thickness: float = 1
    """Over its width."""
    stacks: bool = False
    pinched: bool = False


_SHAMPOO = ((0, 0.5), (0.12, 0.55), (0.15, 0.8), (0.3, 0.97), (0.6, 1), (1, 0.82))
_PUMP = (
    (0, 0.45),
    (0.04, 0.45),
    (0.05, 0.12),
    (0.13, 0.12),
    (0.14, 0.32),
    (0.21, 0.34),
    (0.3, 0.9),
    (0.5, 1),
    (1, 0.92),
)
_BAG = ((0, 0.98), (0.08, 0.93), (0.25, 0.95), (0.55, 1), (0.9, 0.96), (1, 0.92))
CASE = Shape((0.7, 2.6), thickness=0.7, stacks=True)
CARD = Shape((0.3, 0.85), thickness=0.15)
BAG = Shape((0.5, 1), _BAG, thickness=0.4, pinched=True)
SHAPES = {
    Shape((0.3, 0.7), thickness=0.6): 5,  # tall carton
    Shape((0.6, 1.2), thickness=0.5, stacks=True): 5,  # carton
    Shape((1.2, 4.2), thickness=0.35, stacks=True): 3,  # flat box
    Shape((0.36, 0.8), ((0, 0.82), (0.07, 1), (0.95, 1), (1, 0.86)), 0.03, stacks=True): 2,  # can
    Shape((0.22, 0.34), ((0, 0.33), (0.08, 0.33), (0.16, 0.42), (0.36, 1), (0.6, 0.94), (0.96, 1), (1, 0.85)), 0.07): 3,
    Shape((0.22, 0.3), ((0, 0.3), (0.27, 0.36), (0.42, 1), (1, 1)), 0.15): 1,  # wine or beer
    Shape((0.26, 0.5), _SHAMPOO, 0.13, 0.6): 4,
    Shape((0.26, 0.48), ((0, 0.7), (0.04, 0.85), (0.2, 0.95), (0.55, 1), (1, 0.78)), 0.17, 0.55): 3,  # deodorant
    Shape((0.28, 0.45), _PUMP, 0.21, 0.7): 1.5,
    Shape((0.2, 0.38), ((0, 0.7), (0.05, 0.9), (0.24, 0.95), (0.27, 1), (1, 1)), 0.24): 2.5,  # spray
    Shape((0.45, 1), ((0, 0.75), (0.17, 0.75), (0.19, 0.68), (0.28, 1), (0.95, 1), (1, 0.9)), 0.17, stacks=True): 2.5,
    Shape(
        (0.45, 0.7), ((0, 0.35), (0.16, 0.38), (0.2, 0.55), (0.45, 0.95), (0.9, 1), (1, 0.92)), 0.16, 0.5
    ): 1.5,  # jug
    BAG: 3,
    CASE: 1.5,
    Shape((1, 2.2), ((0, 0.85), (0.15, 0.98), (0.5, 1), (0.85, 0.98), (1, 0.88)), thickness=0.6, stacks=True): 1.5,
    Shape((0.28, 0.45), ((0, 1), (0.4, 0.87), (0.8, 0.68), (0.82, 0.62), (1, 0.62)), 0, 0.7, pinched=True): 1.5,  # tube
    Shape((0.9, 1.8), ((0, 1), (0.2, 1), (0.22, 0.93), (1, 0.8)), 0.2, stacks=True): 1,  # tub
}
_DRAWN_SIDE, _PRINTED_SIDE = 64, 112
_REAL_SHARE = 0.45


@dataclass(frozen=True)
class Product:
    mesh: Mesh
    material: Material
    aspect: float
    shape: Shape

    def variant(self, rng: Random) -> Self:
        """Another flavour of it: the same design, in whole or in part in other colours."""
        texture = self.material.texture.copy()
        start, stop = rng.choice([(0, 1), (0, 1), (0.55, 0.9), (0, 0.3)])
        band = texture[round(start * len(texture)) : round(stop * len(texture)), :, :3]
        band[:] = band[..., rng.sample(range(3), 3)]
        return replace(self, material=self.material._replace(texture=texture))


def make_product(
    rng: Random, shape: Shape, cutouts: Cutouts, base: Colour | None = None, *, printed: bool = False
) -> Product:
    """With cutouts, some products are real ones as they are, and some wear a real one's artwork.

    A `printed` one is sharp from close by, and has small print.
    """
    real = rng.choice(rng.choice(cutouts)) if cutouts else None
    if real and rng.random() < _REAL_SHARE and shape is not CASE:
        return _as_it_is(rng, real)
    if real and not shape.outline and rng.random() < 0.3:
        lying = (real.width > real.height) != (shape.aspects[0] > 1) and shape.aspects[0] > 1
        real = real.transpose(Image.Transpose.ROTATE_90) if lying else real
        inner = real.crop((0.06 * real.width, 0.06 * real.height, 0.94 * real.width, 0.94 * real.height))
        return Product(CARTON, material(inner), float(np.clip(real.width / real.height, *shape.aspects)), shape)

    aspect = rng.uniform(*shape.aspects)
    side = _PRINTED_SIDE if printed else _DRAWN_SIDE
    size = (round(side * aspect**0.5), round(side / aspect**0.5))
    body = base or colour(rng)
    face = artwork(rng, size, body, real)
    if printed:
        _small_print(rng, face, body, rng.choice(rng.choice(cutouts)) if cutouts else None)
    if shape.cap:
        top, bottom = rng.uniform(shape.cap, 0.45), rng.uniform(0.8, 1)
        body = rng.choice([body, body, colour(rng), dimmed(colour(rng), 0.3)])
        if rng.random() < 0.75:  # a label, on a plain body
            label = face.resize((size[0], round(size[1] * (bottom - top))), Image.Resampling.BILINEAR)
            face = Image.new("RGB", size, body)
            face.paste(label, (0, round(size[1] * top)))
            if rng.random() < 0.4:  # clear plastic or glass, which bends what lies behind it
                ripples = 1 + 0.45 * mottle(rng, size, rng.choice([6, 14]))
                ripples[round(size[1] * top) : round(size[1] * bottom)] = 1
                face = shaded(face, ripples)
        face.paste(rng.choice([body, colour(rng), colour(rng)]), (0, 0, size[0], round(size[1] * shape.cap) + 1))
    creases = rng.uniform(0.1, 0.3) if shape.outline and not shape.cap else rng.uniform(0.02, 0.12)
    face = shaded(face, 1 + creases * mottle(rng, size, rng.choice([2, 5, 12])))
    if not shape.outline:
        return Product(CARTON, material(face, rng.uniform(0, 0.12)), aspect, shape)
    outline = np.array(shape.outline)
    outline[:, 1] *= [rng.uniform(0.92, 1.05) for _ in outline]
    outline[:, 1] /= outline[:, 1].max()
    mesh = lathe(outline, pinched=shape.pinched, squareness=1 if shape.thickness == 1 else rng.uniform(0.4, 0.9))
    return Product(mesh, material(face, rng.uniform(0.03, 0.4)), aspect, shape)


def _as_it_is(rng: Random, real: Image.Image) -> Product:
    """A flat cut-out, without the corners of its box, which hold its own shelf."""
    real = real.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if rng.random() < 0.5 else real
    picture, outline = real.convert("RGBA"), Image.new("L", real.size)
    ImageDraw.Draw(outline).rounded_rectangle((0, 0, *real.size), rng.uniform(0, 0.25) * min(real.size), 255)
    picture.putalpha(outline)
    aspect = real.width / real.height * rng.uniform(0.75, 1.15)
    return Product(PANEL, material(picture), aspect, Shape((aspect, aspect), thickness=0.8, stacks=aspect > 0.7))


def artwork(rng: Random, size: tuple[int, int], base: Colour, real: Image.Image | None) -> Image.Image:
    """Panels, stripes, a picture and lettering, as on a pack or a poster. `real` lends its middle, as the picture."""
    width, height = size
    middle = (0.14 * real.width, 0.2 * real.height, 0.86 * real.width, 0.9 * real.height) if real else None
    if real and rng.random() < 0.35:
        return real.resize(size, Image.Resampling.BILINEAR, middle)
    palette = [base, colour(rng), colour(rng), rng.choice([colour(rng), grey(rng, 225, 255)])]
    face = Image.new("RGB", size, base)
    if rng.random() < 0.3:
        fade = Image.linear_gradient("L").resize(size, Image.Resampling.NEAREST)
        face.paste(palette[1], mask=fade.transpose(Image.Transpose.FLIP_TOP_BOTTOM) if rng.random() < 0.5 else fade)
    draw = ImageDraw.Draw(face)
    for _ in range(rng.randint(0, 5)):
        x, y, ink = rng.uniform(0.2, 0.8) * width, rng.uniform(0.1, 0.95) * height, rng.choice(palette)
        dx, dy = rng.uniform(0.1, 0.45) * width, rng.uniform(0.02, 0.2) * height
        match rng.randrange(6):
            case 0:
                draw.rectangle((0, y - dy, width, y + dy), ink)
            case 1:
                draw.ellipse((x - dx, y - dy, x + dx, y + dy), ink)
            case 2:
                draw.rounded_rectangle((x - dx, y - dy, x + dx, y + dy), rng.choice([0, 4]), ink)
            case 3:
                draw.rectangle(rng.choice([(0, 0, dx, height), (width - dx, 0, width, height)]), ink)
            case 4:
                draw.ellipse((x - width, y, x + width, y + 2 * height), ink)
            case _:
                draw.polygon([(0, y), (width, y + rng.choice([-2, 2]) * dy), (width, height), (0, height)], ink)
    if real and rng.random() < 0.6:
        part = (round(width * rng.uniform(0.4, 1)), round(height * rng.uniform(0.25, 0.6)))
        mask = Image.radial_gradient("L").resize(part, Image.Resampling.NEAREST).point(_SOFT_DISC)
        corner = (rng.randint(0, width - part[0]), rng.randint(0, height - part[1]))
        face.paste(real.resize(part, Image.Resampling.BILINEAR, middle), corner, mask if rng.random() < 0.7 else None)
    y = rng.uniform(0.05, 0.4) * height
    for line in range(rng.randint(2, 6)):
        margin = rng.uniform(0.08, 0.3) * width
        tall = (rng.uniform(0.08, 0.22) if line == 0 else rng.uniform(0.025, 0.07)) * max(height, 0.6 * width)
        write(face, rng, (margin, y, width - margin, y + tall), rng.choice([*palette[1:], dimmed(base, 0.2)]))
        y += tall + rng.choice([0.02, 0.03, 0.15]) * height
    return face


def _small_print(rng: Random, face: Image.Image, base: Colour, real: Image.Image | None) -> None:
    """Add badges, lines of text and a framed panel, such as a health warning, which looks like a pack of its own."""
    (width, height), draw = face.size, ImageDraw.Draw(face)
    if rng.random() < 0.3:
        share, inset = rng.uniform(0.3, 0.65), rng.choice([0, 0.04, 0.1]) * min(face.size)
        parts = [(0, 0, 1, share), (0, 1 - share, 1, 1)] if height > width else [(0, 0, share, 1), (1 - share, 0, 1, 1)]
        left, top, right, bottom = map(
            round, np.add(np.multiply(rng.choice(parts), face.size * 2), (inset, inset, -inset, -inset))
        )
        face.paste(artwork(rng, (right - left, bottom - top), colour(rng), real), (left, top))
        draw.rectangle(
            (left, top, right, bottom), outline=rng.choice([grey(rng, 0, 255), base]), width=rng.randint(0, 3)
        )
    for _ in range(rng.randint(1, 6)):
        x, y, reach = (
            rng.uniform(0.2, 0.8) * width,
            rng.uniform(0.1, 0.9) * height,
            rng.uniform(0.06, 0.2) * min(face.size),
        )
        if rng.random() < 0.4:
            draw.circle((x, y), reach, colour(rng), colour(rng))
        ink, line = rng.choice([colour(rng), grey(rng, 0, 255)]), rng.uniform(3, 7)
        for row in range(rng.randint(1, 3)):
            write(face, rng, (x - 2 * reach, y + row * line, x + 2 * reach, y + (row + 0.8) * line), ink)


_SOFT_DISC = [min(max(4 * (180 - level), 0), 255) for level in range(256)]
