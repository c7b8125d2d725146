"""Random colours, lettering and surfaces."""

import colorsys
import functools
import string
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from densedet.training.scenes.canvas import Material

Colour = tuple[int, int, int]


def colour(rng: Random) -> Colour:
    """A packaging colour: often white or near black, otherwise any hue."""
    saturation, value = rng.choices(
        [
            (rng.uniform(0, 0.12), rng.uniform(0.8, 1)),
            (rng.random(), rng.uniform(0.05, 0.3)),
            (rng.uniform(0.3, 1), rng.uniform(0.45, 1)),
        ],
        weights=[3, 1, 6],
    )[0]
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(rng.random(), saturation, value))
    return red, green, blue


def grey(rng: Random, low: int, high: int) -> Colour:
    level = rng.randint(low, high)
    red, green, blue = (min(255, max(0, level + rng.randint(-8, 8))) for _ in range(3))
    return red, green, blue


def dimmed(tone: Colour, factor: float) -> Colour:
    red, green, blue = (min(255, round(part * factor)) for part in tone)
    return red, green, blue


def shaded(image: Image.Image, light: np.ndarray | float) -> Image.Image:
    """Multiply the colours by a number, or by an array that broadcasts over height x width."""
    pixels = np.array(image)
    pixels[..., :3] = np.minimum(pixels[..., :3] * np.asarray(light, np.float32)[..., None], 255)
    return Image.fromarray(pixels)


def mottle(rng: Random, size: tuple[int, int], cells: int) -> np.ndarray:
    """Smooth noise between -1 and 1, with `cells` bumps along each side."""
    coarse = np.random.default_rng(rng.getrandbits(32)).uniform(-1, 1, (cells, cells)).astype(np.float32)
    return np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BILINEAR))


def material(
    image: Image.Image, gloss: float = 0, opacity: float = 1, repeats: tuple[float, float] = (1, 1)
) -> Material:
    return Material(np.array(image.convert("RGBA")), gloss, opacity, repeats)


def plain(tone: Colour, gloss: float = 0, opacity: float = 1) -> Material:
    return Material(np.full((2, 2, 4), (*tone, 255), np.uint8), gloss, opacity)


@functools.cache
def _word(number: int, digits: bool) -> Image.Image:
    rng = Random(number)
    letters = string.digits if digits else string.ascii_lowercase + "aeiou "
    text = rng.choice(letters.strip()) + "".join(rng.choices(letters, k=rng.randint(2, 3 if digits else 10)))
    mask = Image.new("L", (330, 50))
    font = ImageFont.load_default(30)
    ImageDraw.Draw(mask).text(
        (20, 4), rng.choice([text.upper(), text.title()]), 255, font, stroke_width=rng.randint(0, 2)
    )
    mask = mask.transform(mask.size, Image.Transform.AFFINE, (1, rng.choice([0, 0, 0.3]), 0, 0, 1, 0))
    return mask.crop(mask.getbbox()).reduce(2)


def write(image: Image.Image, rng: Random, box: tuple[float, ...], ink: Colour, *, digits: bool = False) -> None:
    """Fill a box with a made-up word or price."""
    x1, y1, x2, y2 = map(round, box)
    if x2 > x1 and y2 > y1:
        word = _word(rng.randrange(400), digits).resize((x2 - x1, y2 - y1), Image.Resampling.BILINEAR)
        image.paste(ink, (x1, y1), word)


def surface(
    rng: Random, size: tuple[int, int], tone: Colour, patterns: str = "plain slats tiles bricks"
) -> Image.Image:
    """A wall, floor or back panel, in one of some patterns: those above, pegboard, wire, speckles and planks."""
    width, height = size
    image = Image.new("RGB", size, tone)
    draw, line = ImageDraw.Draw(image), dimmed(tone, rng.choice([0.3, 0.5, 0.7, 0.85, 1.3]))
    pattern = rng.choice(patterns.split())
    pitch = rng.choice([32, 64, 128] if pattern in ("tiles", "bricks", "planks") else [8, 16, 16, 32])
    for row, y in enumerate(range(0, height, pitch) if pattern not in ("plain", "speckles") else ()):
        if pattern == "pegboard":
            for x in range(0, width, pitch):
                draw.rectangle((x + 3, y + 3, x + 4 + pitch // 8, y + 4 + pitch // 8), line)
            continue
        if pattern == "planks":
            draw.rectangle((0, y, width, y + pitch), dimmed(tone, rng.uniform(0.8, 1.15)))
        draw.line((0, y, width, y), line, 2)
        if pattern not in ("slats", "planks"):
            start, step = (row % 2 * pitch, 2 * pitch) if pattern == "bricks" else (0, pitch)
            for x in range(start, width, step):
                draw.line((x, y, x, y + pitch), line, 2)
    if pattern == "speckles":
        return shaded(image, 1 + rng.uniform(0.1, 0.45) * mottle(rng, size, rng.choice([50, 120])))
    return shaded(image, 1 + rng.uniform(0.01, 0.1) * mottle(rng, size, rng.choice([3, 8, 40])))


def price_tag(rng: Random, paper: Colour, accent: Colour) -> Material:
    tag = Image.new("RGB", (40, 24), paper)
    x, y = rng.choice([(0, 0), (24, 0), (0, 16), (20, 8)])
    tag.paste(accent, (x, y, rng.choice([x + 14, 40]), rng.choice([y + 7, 24])))
    write(tag, rng, (2, 2, rng.uniform(20, 38), 6), grey(rng, 30, 130))
    write(tag, rng, (rng.uniform(4, 20), rng.uniform(7, 11), 38, rng.uniform(17, 22)), grey(rng, 0, 70), digits=True)
    write(tag, rng, (2, 18, 16, 22), grey(rng, 30, 130))
    return material(tag)
