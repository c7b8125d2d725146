"""Random colours, lettering and surfaces."""

import colorsys
import functools
import string
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageFont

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


@functools.cache
def _word(number: int, digits: bool) -> Image.Image:
    rng = Random(number)
    text = "".join(
        rng.choices(string.digits if digits else string.ascii_lowercase, k=rng.randint(3, 4 if digits else 8))
    )
    text = rng.choice([text.upper(), text.title()])
    mask = Image.new("L", (300, 50))
    ImageDraw.Draw(mask).text((4, 4), text, 255, ImageFont.load_default(30), stroke_width=rng.randint(0, 1))
    return mask.crop(mask.getbbox())


def write(image: Image.Image, rng: Random, box: tuple[float, ...], ink: Colour, *, digits: bool = False) -> None:
    """Fill a box with a made-up word or price."""
    x1, y1, x2, y2 = map(round, box)
    if x2 > x1 and y2 > y1:
        image.paste(ink, (x1, y1), _word(rng.randrange(200), digits).resize((x2 - x1, y2 - y1)))


def surface(rng: Random, size: tuple[int, int], tone: Colour) -> Image.Image:
    """A wall, floor or back panel: plain, pegboard, slats, wire, tiles or bricks."""
    width, height = size
    image = Image.new("RGB", size, tone)
    draw, line = ImageDraw.Draw(image), dimmed(tone, rng.choice([0.5, 0.7, 0.85, 1.3]))
    pattern = rng.choice(["plain", "plain", "plain", "pegboard", "slats", "wire", "tiles", "bricks"])
    pitch = rng.randint(22, 90) if pattern in ("tiles", "bricks") else rng.randint(7, 24)
    for row, y in enumerate(range(0, height, pitch) if pattern != "plain" else ()):
        if pattern == "pegboard":
            draw.point([(x + dx, y + dy) for x in range(0, width, pitch) for dx in (0, 1) for dy in (0, 1)], line)
            continue
        draw.line((0, y, width, y), line, 2)
        if pattern != "slats":
            start, step = (row % 2 * pitch, 2 * pitch) if pattern == "bricks" else (0, pitch)
            for x in range(start, width, step):
                draw.line((x, y, x, y + pitch), line, 2)
    return shaded(image, 1 + rng.uniform(0.02, 0.2) * mottle(rng, size, rng.choice([3, 8, 40])))
