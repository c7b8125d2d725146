"""All that surrounds the shelves and is no product: floor, ceiling, walls, lamps, posters, doors and trolleys."""

from collections.abc import Sequence
from random import Random

from PIL import Image, ImageDraw

from densedet.training.scenes.canvas import SEE_THROUGH, Canvas, Material
from densedet.training.scenes.meshes import BLOCK, PANEL
from densedet.training.scenes.paint import Colour, colour, dimmed, grey, material, plain, surface, write

Backdrops = Sequence[Image.Image]
"""Parts of real photos that hold no product."""

_SPAN = 30
"""The room's width and depth, in metres."""


def draw_room(rng: Random, canvas: Canvas, height: float, backdrops: Backdrops) -> None:
    """Around fixtures that are `height` metres tall."""
    tone = rng.choice([grey(rng, 70, 230), (190, 175, 150), (150, 105, 65), dimmed(colour(rng), 0.7)])
    floor = surface(rng, (256, 256), tone, "plain tiles tiles speckles speckles planks bricks")
    tiles = _SPAN / rng.uniform(0.6, 1.6)
    canvas.draw(BLOCK, (_SPAN, 0.1, _SPAN), (0, -0.1, _SPAN / 2), material(floor, 0, 1, (tiles, tiles)))

    top, behind = height + rng.uniform(0.5, 2), rng.choice([0.6, 0.6, 3, 8])
    for _ in range(rng.choice([0, 1, 2, 4, 8])):
        size = (rng.uniform(0.25, 1.3), rng.uniform(0.15, 0.5), 1)
        place = (rng.uniform(-2, 2), height + rng.uniform(0.03, 0.3), -rng.uniform(0, 0.55))
        canvas.draw(PANEL, size, place, poster(rng, size[0] / size[1], backdrops))
    lamps = [(x, top - 0.2, z, rng.choice([0, 1.57])) for x in range(-6, 7, 2) for z in range(-9, 3, 2)]
    canvas.draw(BLOCK, (rng.uniform(0.3, 1.6), 0.05, rng.uniform(0.06, 0.3)), lamps, plain((255, 255, 255), 1))
    beams = [(0, top - rng.uniform(0.1, 0.5), -rng.uniform(0, 8), rng.choice([0, 0.8, 1.57])) for _ in range(12)]
    canvas.draw(BLOCK, (_SPAN, 0.05, 0.05), beams[: rng.choice([1, 12])], plain(grey(rng, 30, 240)))
    ceiling = material(surface(rng, (128, 128), grey(rng, 60, 255), "plain tiles slats"), repeats=(_SPAN / 2,) * 2)
    canvas.draw(BLOCK, (_SPAN, 0.1, _SPAN), (0, top, _SPAN / 2), ceiling)

    wall = surface(
        rng, (256, 256), rng.choice([grey(rng, 60, 245), dimmed(colour(rng), 0.9)]), "plain plain slats bricks"
    )
    wall = rng.choice(backdrops) if backdrops and rng.random() < 0.4 else wall
    canvas.draw(PANEL, (_SPAN, top, 1), (0, 0, -behind), material(wall, repeats=(_SPAN / 2, top / 2)))


def draw_partition(
    rng: Random, canvas: Canvas, left: float, width: float, height: float, metal: Colour, backdrops: Backdrops
) -> None:
    """An upright, a door's frame or a pillar between two bays, with any stickers on it."""
    tone = rng.choice([metal, metal, grey(rng, 5, 60), colour(rng)])
    skin = material(rng.choice(backdrops)) if backdrops and width > 0.15 and rng.random() < 0.5 else plain(tone, 0.1)
    canvas.draw(BLOCK, (width, height, 0.6), (left + width / 2, 0, 0.01), skin)
    for _ in range(rng.randint(0, 5) if width > 0.15 else 0):
        size = (width * rng.uniform(0.3, 0.9), rng.uniform(0.08, 0.5), 1)
        place = (left + width / 2, rng.uniform(0.3, height - 0.5), 0.012 + 0.01 * rng.random())
        canvas.draw(PANEL, size, place, poster(rng, size[0] / size[1], backdrops))


def draw_trolley(rng: Random, canvas: Canvas) -> None:
    mesh = Image.new("RGBA", (32, 32))
    ImageDraw.Draw(mesh).rectangle((0, 0, 40, 40), outline=rng.choice([grey(rng, 120, 240), colour(rng)]), width=5)
    place = (rng.choice([-1, 1]) * rng.uniform(0.5, 1), rng.uniform(0, 0.35), 0.65, rng.gauss(0, 0.3))
    basket = material(mesh, 0.2, 1, (rng.uniform(12, 30), rng.uniform(3, 10)))
    canvas.draw(BLOCK, (0.7, 0.4, 0.45), place, basket, owners=SEE_THROUGH)


def poster(rng: Random, aspect: float, backdrops: Backdrops) -> Material:
    """Large lettering and logos, on a colour or a picture."""
    width, height = round(128 * aspect**0.5), round(128 / aspect**0.5)
    sheet = Image.new("RGB", (width, height), colour(rng))
    if backdrops and rng.random() < 0.4:
        sheet = rng.choice(backdrops).resize(sheet.size, Image.Resampling.BILINEAR)
    for _ in range(rng.randint(0, 3)):
        x, y, radius = rng.random() * width, rng.random() * height, rng.uniform(0.1, 0.5) * min(width, height)
        ImageDraw.Draw(sheet).circle((x, y), radius, colour(rng))
    lines, ink = rng.choice([1, 1, 2, 3, 6]), colour(rng)
    for line in range(lines):
        margin, top = rng.uniform(0.05, 0.3) * width, (0.15 + 0.75 * line / lines) * height
        write(sheet, rng, (margin, top, width - margin, top + 0.55 * height / lines), ink, digits=rng.random() < 0.2)
    return material(sheet)
