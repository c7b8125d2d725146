"""What another shot of drawn shelves would show."""

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance


def shot(photo, rng, left=0.0, right=1.0):
    """The strip between two shares of its width, from a little elsewhere and in other light."""
    strip = photo.crop((round(left * photo.width), 0, round(right * photo.width), photo.height))
    corners = np.array([[0, 0], [0, 1], [1, 1], [1, 0]])
    around = (corners + (2 * corners - 1) * rng.uniform(0, 0.05, (4, 2))) * strip.size
    size = [round(side * 0.98) for side in strip.size]
    seen = strip.transform(size, Image.Transform.QUAD, around.ravel(), Image.Resampling.BILINEAR, fillcolor="#5a5a5a")
    return ImageEnhance.Brightness(seen).enhance(rng.uniform(0.8, 1.15))


def without(photo, *boxes):
    """With shadow in place of some products."""
    draw = ImageDraw.Draw(photo := photo.copy())
    for box in boxes:
        draw.rectangle(box, (42, 42, 44))
    return photo


def rearranged(photo, edges, rng):
    """Other shelves with the same goods: each is shifted sideways by its own distance."""
    pixels = np.array(photo)
    for top, bottom in zip([0, *edges], [*edges, photo.height], strict=True):
        pixels[top:bottom] = np.roll(pixels[top:bottom], rng.integers(photo.width), axis=1)
    return Image.fromarray(pixels)
