"""Drawing what hides a shelf over a training crop: people, baskets, notices, door frames, glare and odd things."""

import math
from collections.abc import Callable
from dataclasses import replace
from random import Random

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter

from densedet.boxes import Floats
from densedet.training.augment import Labelled
from densedet.training.scenes.paint import Colour, colour, dimmed, grey, mottle, shaded, surface, write
from densedet.training.scenes.room import Backdrops, poster

_IGNORED, _GONE = 0.3, 0.8
"""From the first share of its box hidden, a product is neither object nor background. From the second, background."""

Occluder = Callable[[Random, int, Backdrops], Image.Image]
"""Returns a square RGBA picture of the given side, which is clear where the shelf shows."""


def occluded(rng: Random, crop: Labelled, backdrops: Backdrops) -> Labelled:
    """The crop with one occluder over it, its `hidden` mask, and the labels of the products that still show."""
    shares_of_kinds = {_person: 6, _thing: 7, _basket: 3, _notice: 5, _door_frame: 3, _glare: 2, _reflection: 3}
    draw: Occluder = rng.choices(list(shares_of_kinds), list(shares_of_kinds.values()))[0]
    layer = draw(rng, crop.image.width, backdrops).filter(ImageFilter.BoxBlur(rng.choice([0, 0, 0.5, 1, 2])))
    if draw in (_person, _thing, _door_frame) and rng.random() < 0.5:  # the hardest to tell from a shelf's shadow
        layer = shaded(layer, np.full(layer.size[::-1], rng.uniform(0.12, 0.5)))
    hidden = layer.getchannel("A").point(lambda alpha: 255 * (alpha > 150))
    if draw is _basket:  # what shows between its bars is too little to count
        hidden = hidden.filter(ImageFilter.BoxBlur(6)).point(lambda cover: 255 * (cover > 70))
    shares = _hidden_shares(crop.targets.boxes, hidden)
    targets = replace(crop.targets, crowd=crop.targets.crowd | (shares > _IGNORED))[shares < _GONE]
    return replace(crop, image=Image.composite(layer.convert("RGB"), crop.image, layer), targets=targets, hidden=hidden)


def _hidden_shares(boxes: Floats, hidden: Image.Image) -> Floats:
    """For each box, the share of its pixels that are set in the mask."""
    sums = np.pad((np.asarray(hidden) > 0).cumsum(0).cumsum(1), ((1, 0), (1, 0)))
    left, top, right, bottom = boxes.round().astype(int).clip(0, hidden.width).T
    covered = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    return np.asarray(covered / np.maximum((right - left) * (bottom - top), 1))


def _person(rng: Random, side: int, backdrops: Backdrops) -> Image.Image:
    """Some part of a standing figure, which is larger than the crop."""
    layer, head = Image.new("RGBA", (side, side)), rng.uniform(28, 110)
    origin = np.array(
        [rng.uniform(-0.1, 1.1) * side, rng.uniform(0.1, 0.8) * side - head * rng.choice([0, 0, 1, 2, 4])]
    )
    girth, lean, relief = rng.uniform(0.75, 1.25), rng.gauss(0, 0.08), rng.choice([0, 0.3, 0.6, 0.6])

    def limb(texture: Image.Image, *joints: tuple[float, float, float]) -> None:
        """Joints are x, y and radius, in heads from the crown."""
        mask = Image.new("L", layer.size)
        draw, places = ImageDraw.Draw(mask), np.linspace(0, len(joints) - 1, 14 * len(joints))
        for x, y, radius in zip(
            *(np.interp(places, range(len(joints)), part) for part in np.transpose(joints)), strict=True
        ):
            centre = origin + head * np.array([girth * x + lean * y, y])
            draw.circle(centre.tolist(), head * girth * radius * rng.uniform(0.94, 1.06), 255)
        roundness = np.asarray(mask.filter(ImageFilter.BoxBlur(0.2 * head))) / 255
        layer.paste(shaded(texture, 1 + relief * (roundness - 0.9)), mask=mask)

    tone = dimmed((240, 185, 155), rng.uniform(0.3, 1.05))
    skin = shaded(Image.new("RGB", layer.size, tone), 1 + 0.15 * mottle(rng, layer.size, 12))
    shirt, trousers = _cloth(rng, side, backdrops), _cloth(rng, side, ())
    for way in (-1, 1):
        limb(trousers, (0.35 * way, 3.7, 0.45), (rng.uniform(0.3, 0.7) * way, 5.5, 0.33), (0.5 * way, 7.4, 0.22))
    limb(skin, (0, 0.45, 0.38), (0, 0.75, 0.3), (0, 1.3, 0.2))
    limb(shirt, (-0.55, 1.55, 0.35), (0, 1.5, 0.4), (0.55, 1.55, 0.35), (0, 2.1, 0.8), (0, 3.3, 0.75))
    for way in (-1, 1):
        angle = rng.choice([0.15, 0.3, rng.uniform(0, 2.4)])
        elbow = (way * (0.7 + 1.3 * math.sin(angle)), 1.6 + 1.3 * math.cos(angle))
        angle += rng.uniform(-0.4, 1.2)
        wrist = (elbow[0] + 1.2 * way * math.sin(angle), elbow[1] + 1.2 * math.cos(angle))
        limb(skin, (*wrist, 0.13), (wrist[0] + 0.35 * way * math.sin(angle), wrist[1] + 0.35 * math.cos(angle), 0.17))
        limb(rng.choice([shirt, shirt, skin]), (*elbow, 0.21), (*wrist, 0.14))
        limb(shirt, (0.7 * way, 1.6, 0.3), (*elbow, 0.23))
    hair = Image.new("RGB", layer.size, rng.choice([grey(rng, 10, 50), grey(rng, 90, 200), dimmed(tone, 0.45)]))
    hair = shaded(hair, 1 + 0.5 * _streaks(rng, side, 100, 6))
    limb(hair, (0, 0.35, 0.36), (rng.uniform(-0.3, 0.3), rng.choice([0.25, 0.55, 0.6, 1.4]), 0.38))
    if rng.random() < 0.3:  # a bag
        x, y = rng.uniform(-1, 1), rng.uniform(1.9, 3.5)
        limb(_cloth(rng, side, backdrops), (x, y, 0.45), (x, y + 0.8, 0.55))
    return layer


def _thing(rng: Random, side: int, backdrops: Backdrops) -> Image.Image:
    """Of no known kind, so that the network goes by how it cuts across products and edges, and not by its looks."""
    mask, (x, y) = Image.new("L", (side, side)), (rng.uniform(0, side), rng.uniform(0, side))
    draw, reach = ImageDraw.Draw(mask), rng.uniform(45, 170)
    for _ in range(rng.randint(1, 4)):
        across, down = reach * rng.uniform(0.4, 1.2), reach * rng.uniform(0.5, 1.6)
        box, outline = (x - across, y - down, x + across, y + down), rng.randrange(3)
        if outline == 0:
            draw.ellipse(box, 255)
        elif outline == 1:
            draw.rounded_rectangle(box, rng.choice([0, 0.2, 0.6]) * min(across, down), 255)
        else:
            angles = np.linspace(0, 2 * math.pi, rng.randint(4, 9), endpoint=False) + rng.uniform(0, 1)
            radii = [rng.uniform(0.7, 1.3) for _ in angles]
            draw.polygon(
                [
                    (x + across * r * math.cos(a), y + down * r * math.sin(a))
                    for a, r in zip(angles, radii, strict=True)
                ],
                255,
            )
        x, y = x + rng.gauss(0, 0.7 * across), y + rng.gauss(0, 0.7 * down)
    skin = rng.choice(
        [_cloth(rng, side, backdrops), Image.new("RGB", mask.size, rng.choice([colour(rng), grey(rng, 5, 90)]))]
    )
    if backdrops and rng.random() < 0.35:
        skin = _enlarged(rng, rng.choice(backdrops), side)
    skin.putalpha(mask.rotate(rng.choice([0, rng.gauss(0, 20)])))
    return skin


def _enlarged(rng: Random, picture: Image.Image, side: int) -> Image.Image:
    """Some square of it."""
    length = min(picture.size) * rng.uniform(0.5, 1)
    left, top = (rng.uniform(0, whole - length) for whole in picture.size)
    return picture.resize((side, side), Image.Resampling.BICUBIC, (left, top, left + length, top + length))


def _cloth(rng: Random, side: int, backdrops: Backdrops) -> Image.Image:
    """Plain, striped, checked or printed, with folds."""
    size, tone = (
        (side, side),
        rng.choice([colour(rng), grey(rng, 10, 70), grey(rng, 70, 245), dimmed(colour(rng), 0.5)]),
    )
    cloth = surface(rng, size, tone, "plain plain plain plain speckles speckles slats tiles planks")
    if backdrops and rng.random() < 0.2:
        cloth = rng.choice(backdrops).resize(size, Image.Resampling.BILINEAR)
    elif rng.random() < 0.2:
        x, y = rng.uniform(0, side), rng.uniform(0, side)
        write(cloth, rng, (x - 60, y, x + 60, y + rng.uniform(10, 35)), colour(rng))
    folds = np.abs(_streaks(rng, side, rng.randint(6, 24), rng.randint(3, 8))) ** 0.6
    return shaded(
        cloth, 1 + rng.choice([0.05, 0.5, 1]) * (rng.uniform(0.1, 0.7) * (folds - 0.5) + 0.25 * mottle(rng, size, 3))
    )


def _streaks(rng: Random, side: int, across: int, along: int) -> np.ndarray:
    """Side x side noise between -1 and 1, with so many bumps across a slanting grain and along it."""
    bumps = np.random.default_rng(rng.getrandbits(32)).uniform(-1, 1, (along, across)).astype(np.float32)
    large = Image.fromarray(bumps).resize((3 * side // 2,) * 2, Image.Resampling.BICUBIC).rotate(rng.gauss(0, 30))
    return np.asarray(large.crop((side // 4, side // 4, side // 4 + side, side // 4 + side))).clip(-1, 1)


def _basket(rng: Random, side: int, _: Backdrops) -> Image.Image:
    """Of plastic with slots, or of wire."""
    width, height, pitch = rng.randint(120, 380), rng.randint(80, 220), rng.randint(8, 22)
    tone, bar = rng.choice([colour(rng), colour(rng), grey(rng, 20, 230)]), rng.uniform(0.25, 0.8) * pitch
    basket = Image.new("RGBA", (width, height + 60))
    draw, taper, rim = ImageDraw.Draw(basket), rng.uniform(0.75, 1), rng.randint(5, 22)
    draw.arc((0.2 * width, 0, 0.8 * width, 130), 180, 360, rng.choice([tone, grey(rng, 10, 60)]), rng.choice([0, 7]))
    holes = (*dimmed(tone, rng.uniform(0.1, 0.6)), rng.choice([0, 120, 255, 255]))
    foot = (1 - taper) / 2 * width
    draw.polygon([(0, 60), (width, 60), (width - foot, 60 + height), (foot, 60 + height)], holes)
    for x in range(0, width + 1, pitch):
        draw.line((x, 60, foot + taper * x, 60 + height), tone, round(bar))
    for y in range(0, height + 1, pitch * rng.randint(1, 4)):
        draw.line((foot * y / height, 60 + y, width - foot * y / height, 60 + y), tone, round(bar))
    draw.rounded_rectangle((0, 55, width, 55 + rim), 5, dimmed(tone, rng.uniform(0.8, 1.2)))
    return _placed(rng, basket, side, 10)


def _notice(rng: Random, side: int, backdrops: Backdrops) -> Image.Image:
    """A poster, or a sheet of paper with some lines on it."""
    width, height = rng.randint(60, 300), rng.randint(60, 300)
    if rng.random() < 0.5:
        sheet = Image.fromarray(poster(rng, width / height, backdrops).texture).resize((width, height))
        return _placed(rng, sheet, side, 6)
    paper: Colour = rng.choice([grey(rng, 215, 255), grey(rng, 215, 255), (250, 225, 60), colour(rng)])
    sheet, y = Image.new("RGBA", (width, height), paper), rng.uniform(0.05, 0.3) * height
    sheet.paste(rng.choice([paper, colour(rng)]), (0, 0, width, round(y)))
    while (bottom := y + rng.choice([0.04, 0.06, 0.1, 0.3]) * height) < rng.uniform(0.7, 1) * height:
        margin, ink = rng.uniform(0.05, 0.3) * width, rng.choice([grey(rng, 0, 60), (210, 30, 30), colour(rng)])
        write(sheet, rng, (margin, y, width - margin, bottom), ink, digits=bottom - y > 0.2 * height)
        y = bottom + 0.04 * height
    return _placed(rng, sheet, side, 6)


def _door_frame(rng: Random, side: int, _: Backdrops) -> Image.Image:
    """An upright bar, with the lengthwise lines of its seals and handle."""
    width, tone = (
        rng.randint(18, 110),
        rng.choice([grey(rng, 5, 60), grey(rng, 60, 245), grey(rng, 150, 245), colour(rng)]),
    )
    frame = Image.new("RGBA", (width, 3 * side), tone)
    for _line in range(rng.randint(-2, 5)):
        x = rng.randrange(width)
        frame.paste(
            dimmed(tone, rng.uniform(0.2, 1.8)),
            (x, rng.choice([0, 0, rng.randrange(2 * side)]), x + rng.randint(1, 10), 3 * side),
        )
    return _placed(rng, frame, side, 3)


def _glare(rng: Random, side: int, _: Backdrops) -> Image.Image:
    """A lamp or a window in a pane of glass: white at its core, and a veil around it."""
    core, (x, y) = Image.new("L", (side, side)), (rng.uniform(0, side), rng.uniform(0, side))
    across, down = rng.uniform(20, 130), rng.uniform(20, 130)
    shape = rng.choice([ImageDraw.Draw(core).ellipse, ImageDraw.Draw(core).rectangle])
    shape((x - across, y - down, x + across, y + down), 255)
    core = core.rotate(rng.gauss(0, 20), center=(x, y)).filter(ImageFilter.GaussianBlur(rng.uniform(1, 25)))
    veil = shaded(core.convert("RGB"), rng.uniform(0.75, 1.2) + 0.12 * mottle(rng, core.size, 5)).getchannel(0)
    layer = Image.new("RGB", core.size, grey(rng, 225, 255))
    layer.putalpha(ImageChops.lighter(veil, core.filter(ImageFilter.BoxBlur(30)).point(lambda level: level // 2)))
    return layer


def _reflection(rng: Random, side: int, backdrops: Backdrops) -> Image.Image:
    """A bright street or aisle in a pane of glass: a slanting band or a patch, through which little shows."""
    scene = _enlarged(rng, rng.choice(backdrops), side) if backdrops else Image.new("RGB", (side, side))
    layer = Image.blend(scene, Image.new("RGB", scene.size, grey(rng, 200, 255)), rng.uniform(0.3, 1))
    x, y = np.indices((side, side)) - np.reshape([rng.uniform(0, side), rng.uniform(0, side)], (2, 1, 1))
    angle, width = rng.uniform(0, math.pi), rng.uniform(25, 120)
    across, along = x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)
    distance = np.hypot(across / width, along / (width * rng.choice([1, 2, 10])))
    cover = rng.uniform(0.75, 1.5) * np.exp(-(distance ** rng.choice([2, 2, 6])))
    layer.putalpha(Image.fromarray((255 * cover.clip(0, 1)).astype(np.uint8)))
    return layer


def _placed(rng: Random, thing: Image.Image, side: int, degrees: float) -> Image.Image:
    """An RGBA picture somewhere in a clear square, unevenly lit, and tilted by about so many degrees."""
    thing = shaded(thing, rng.uniform(0.6, 1.05) + 0.15 * mottle(rng, thing.size, 3))
    thing = thing.rotate(rng.gauss(0, degrees), Image.Resampling.BILINEAR, expand=True)
    layer = Image.new("RGBA", (side, side))
    layer.paste(thing, (rng.randrange(side) - thing.width // 2, rng.randrange(side) - thing.height // 2))
    return layer
