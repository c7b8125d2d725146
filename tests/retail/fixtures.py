"""A drawn shelf unit whose rows and gaps are known."""

import colorsys
from random import Random

import numpy as np
from PIL import Image, ImageDraw

from densedet.training.scenes.paint import dimmed, write

LEFT, TOP, FACING, PITCH = 60, 40, 46, 140


def unit(plan, seed=0):
    """A string for each shelf: `#` is a product, `=` a stack of two, `.` is empty and `|` a door frame."""
    rng = Random(seed)
    image = Image.new("RGB", (2 * LEFT + FACING * len(plan[0]), 2 * TOP + PITCH * len(plan)), (150, 145, 135))
    draw = ImageDraw.Draw(image)
    for level, places in enumerate(plan):
        floor = TOP + PITCH * (level + 1) - 22
        draw.rectangle((LEFT, floor - PITCH + 22, image.width - LEFT, floor), (45, 45, 50))
        for depth in range(30):  # the board, which fades into shadow
            draw.line((LEFT, floor - depth, image.width - LEFT, floor - depth), (150 - 3 * depth,) * 3)
        draw.rectangle((LEFT, floor, image.width - LEFT, floor + 21), (225, 225, 220))
        for place, kind in enumerate(places):
            x = LEFT + FACING * place
            if place % 4 == 0:
                picture = _carton(rng)
                write(image, rng, (x + 8, floor + 7, x + 34, floor + 17), (40, 40, 40), digits=True)
            for top, height in {"#": [(floor - 92, 92)], "=": [(floor - 48, 48), (floor - 99, 48)]}.get(kind, []):
                facing = picture.resize((FACING - 2, height))
                image.paste(facing, (x + 1, top))
    for x in (LEFT + FACING * place for place, kind in enumerate(plan[0]) if kind == "|"):
        draw.rectangle((x, 0, x + FACING, image.height), (30, 30, 30))
    light = np.linspace(1.05, 0.8, image.width)[:, None]
    grain = np.random.default_rng(seed).normal(0, 5, (image.height, image.width, 1))
    return Image.fromarray((np.asarray(image) * light + grain).clip(0, 255).astype(np.uint8))


def _carton(rng):
    """Of one bright colour, so that nobody could take it for two."""
    tone = tuple(round(255 * part) for part in colorsys.hsv_to_rgb(rng.random(), 0.6, 0.9))
    carton = Image.new("RGB", (FACING, 92), tone)
    draw = ImageDraw.Draw(carton)
    draw.rectangle((0, 0, FACING - 1, 91), outline=dimmed(tone, 0.6))
    draw.ellipse((9, 42, FACING - 9, 76), "white")
    write(carton, rng, (6, 14, FACING - 6, 28), (30, 30, 30))
    return carton
