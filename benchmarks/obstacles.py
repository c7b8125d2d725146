"""Things pasted over a photo. They share no code or texture with the occluders that the network is trained on."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

Rng = np.random.Generator


def obstructed(photo: Image.Image, kind: int, rng: Rng) -> tuple[Image.Image, Image.Image]:
    """The photo behind one of `KINDS`, and the mask of what that hides."""
    layer = Image.new("RGBA", photo.size)
    x, y = rng.uniform(0.2, 0.8, 2) * photo.size
    KINDS[kind % len(KINDS)](layer, x, y, min(photo.size), rng)
    pixels = np.array(layer.filter(ImageFilter.GaussianBlur(rng.uniform(0, 2))), float)
    pixels[..., :3] += rng.normal(0, rng.uniform(0, 5), (*pixels.shape[:2], 1))
    layer = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    return Image.alpha_composite(photo.convert("RGBA"), layer).convert("RGB"), layer.getchannel("A")


def _colour(rng: Rng, low: int = 0, high: int = 255) -> tuple[int, ...]:
    return tuple(rng.integers(low, high, 3).tolist())


def _shopper(layer: Image.Image, x: float, y: float, side: float, rng: Rng) -> None:
    draw, head, top = ImageDraw.Draw(layer), side * rng.uniform(0.05, 0.09), y * 0.7
    coat, waist = _colour(rng, 10, rng.choice([50, 90, 255])), top + 8 * head
    draw.ellipse((x - head, top, x + head, top + 2.4 * head), _colour(rng, 20, 70))
    draw.rounded_rectangle((x - 2 * head, top + 2.2 * head, x + 2 * head, waist), head, coat)
    draw.line((x + head, top + 3 * head, x + rng.uniform(3, 6) * head, top + rng.uniform(1, 5) * head), coat, int(head))
    for left in (x - 1.7 * head, x + 0.1 * head):
        draw.rectangle((left, waist, left + 1.6 * head, waist + 8 * head), (35, 45, 75))


def _basket(layer: Image.Image, x: float, y: float, side: float, rng: Rng) -> None:
    draw, (width, height), plastic = ImageDraw.Draw(layer), side * rng.uniform(0.1, 0.2, 2), _colour(rng, 0, 200)
    draw.polygon(
        [(x - width, y), (x + width, y), (x + 0.8 * width, y + height), (x - 0.8 * width, y + height)], plastic
    )
    draw.arc((x - 0.7 * width, y - height, x + 0.7 * width, y + height), 180, 0, "black", int(side / 90))
    for at in np.linspace(-0.7, 0.65, 10):
        draw.rectangle((x + at * width, y + 0.2 * height, x + (at + 0.05) * width, y + 0.8 * height), (20, 20, 20))


def _notice(layer: Image.Image, x: float, y: float, side: float, rng: Rng) -> None:
    draw, (width, height) = ImageDraw.Draw(layer), side * rng.uniform(0.06, 0.17, 2)
    paper = [(250, 250, 245), (250, 225, 40), (200, 25, 35), (25, 25, 28)][rng.integers(4)]
    draw.rectangle((x - width, y - height, x + width, y + height), paper)
    ink, font = "white" if sum(paper) < 300 else "black", ImageFont.load_default(width * rng.uniform(0.15, 0.45))
    draw.multiline_text((x, y), "SALE\n2 for 1", ink, font, "mm", align="center")


def _glare(layer: Image.Image, x: float, y: float, side: float, rng: Rng) -> None:
    rows, columns = np.ogrid[: layer.height, : layer.width]
    across, down = side * rng.uniform(0.06, 0.2, 2)
    distance = ((columns - x + rng.uniform(-1, 1) * (rows - y)) / across) ** 2 + ((rows - y) / down) ** 2
    layer.paste((255, 253, 245), (0, 0, *layer.size))
    layer.putalpha(Image.fromarray((rng.uniform(220, 420) * np.exp(-distance)).clip(0, 255).astype(np.uint8)))


def _post(layer: Image.Image, x: float, _: float, side: float, rng: Rng) -> None:
    """A door's frame, or a pillar."""
    grey = int(rng.choice([25, 70, 170]))
    ImageDraw.Draw(layer).rectangle((x, 0, x + side * rng.uniform(0.03, 0.1), layer.height), (grey, grey, grey + 4))


KINDS: tuple[Callable[[Image.Image, float, float, float, Rng], None], ...] = (_shopper, _basket, _notice, _glare, _post)
