"""The layout of a scene: bays of shelves, runs of facings, gaps, rails and price tags."""

from dataclasses import dataclass
from random import Random

import numpy as np
from PIL import Image, ImageDraw

from densedet.boxes import Floats, Size, as_boxes, rescaled
from densedet.training.scenes.camera import photograph
from densedet.training.scenes.fittings import Fitting
from densedet.training.scenes.paint import colour, dimmed, grey, shaded, surface, write
from densedet.training.scenes.products import Cutouts, Product, make_product

PORTRAIT = Size(768, 1024)
_Fronts = list[tuple[Image.Image, int, int]]


@dataclass(frozen=True)
class Scene:
    image: Image.Image
    boxes: Floats
    """The front facings. Products behind them are drawn but, as in SKU-110K, not labelled."""


def draw_scene(
    seed: int,
    size: Size = PORTRAIT,
    *,
    stocked: float = 0.93,
    aslant: float = 0,
    piled: float = 0,
    fitted: float = 0,
    cutouts: Cutouts = (),
) -> Scene:
    """The same seed gives the same scene.

    `stocked` is the share of facings that hold a product, `piled` that of bays which are stacks of cases with no
    shelves, and `fitted` that of rows with dividers and pushers. `aslant` goes from 0, facing the shelves, to 1,
    looking down the aisle.
    """
    rng, wide = Random(seed), Size(round(size.width * (1 + 1.3 * aslant)), size.height)
    store = _Store(rng, wide, stocked, fitted, cutouts)
    store.build(piled)
    drawing = store.canvas.resize(size, Image.Resampling.BILINEAR)
    return Scene(*photograph(rng, drawing, rescaled(as_boxes(store.boxes), wide, size), aslant))


class _Store:
    def __init__(self, rng: Random, size: Size, stocked: float, fitted: float, cutouts: Cutouts) -> None:
        self.rng, self.size, self.stocked, self.fitted, self.cutouts = rng, size, stocked, fitted, cutouts
        self.canvas = surface(rng, size, rng.choice([grey(rng, 60, 235), dimmed(colour(rng), 0.8)]))
        self.draw = ImageDraw.Draw(self.canvas, "RGBA")
        self.boxes: list[tuple[int, int, int, int]] = []
        self.pitch = rng.uniform(80, 165)
        self.eye = (rng.uniform(0.2, 0.8) * size.width, rng.uniform(0.2, 0.5) * size.height)
        self.rail = rng.choice([grey(rng, 170, 250), grey(rng, 170, 250), grey(rng, 20, 120), colour(rng)])
        self.tag = rng.choice([grey(rng, 225, 255), grey(rng, 225, 255), (245, 220, 60), colour(rng)])

    def build(self, piled: float) -> None:
        rng, (width, height) = self.rng, self.size
        top = round(rng.choice([0, rng.uniform(0.05, 0.22)]) * height)
        bottom = round(rng.choice([1, rng.uniform(0.8, 0.97)]) * height)
        if top:
            self._signs(top)
        if bottom < height:
            self.canvas.paste(surface(rng, (width, height - bottom), grey(rng, 70, 220)), (0, bottom))
        left = round(rng.choice([0, 0, 0, rng.uniform(0, 0.2)]) * width)
        while left < width:
            right = left + round(self.pitch * rng.uniform(3, 9))
            (self._pile if piled and rng.random() < piled else self._bay)(left, top, right, bottom)
            left = right + rng.choice([2, 6, 24])
            self.draw.rectangle((right, top, left, bottom), dimmed(self.rail, rng.uniform(0.3, 1)))

    def _signs(self, bottom: int) -> None:
        """Banners and ceiling lights: bright, lettered, and not products."""
        rng = self.rng
        for _ in range(rng.randint(0, 4)):
            x, y = rng.uniform(-0.1, 0.9) * self.size.width, rng.uniform(0, 0.6) * bottom
            wide, tall = rng.uniform(80, 500), rng.uniform(0.3, 0.8) * bottom
            self.draw.line((x, 0, x + rng.uniform(-200, 200), y), grey(rng, 235, 255), rng.randint(4, 14))
            self.draw.rectangle((x, y, x + wide, y + tall), colour(rng))
            write(self.canvas, rng, (x + 0.1 * wide, y + 0.2 * tall, x + 0.9 * wide, y + 0.7 * tall), colour(rng))

    def _bay(self, left: int, top: int, right: int, bottom: int) -> None:
        rng = self.rng
        panel = rng.choice([grey(rng, 10, 60), grey(rng, 40, 200), dimmed(self.rail, 0.7)])
        self.canvas.paste(surface(rng, (right - left, bottom - top), panel), (left, top))
        thickness = round(self.pitch * rng.uniform(0.08, 0.2))
        while bottom - top > 0.5 * self.pitch:
            clear = min(round(self.pitch * rng.uniform(0.6, 1.15)), bottom - top - thickness)
            self._row(left, top, right, top + clear)
            self._rail(left, top + clear, right, top + clear + thickness)
            top += clear + thickness

    def _pile(self, left: int, top: int, right: int, bottom: int) -> None:
        """Cases that touch on every side, often in one design."""
        rng, x = self.rng, left
        while x < min(right, self.size.width):
            product = make_product(rng, self.cutouts, case=True)
            height = max(round(self.pitch * rng.uniform(0.25, 0.6) / product.aspect**0.5), 10)
            picture = product.picture.resize(
                (max(round(height * product.aspect), 8), height), Image.Resampling.BILINEAR
            )
            layers = max(round((bottom - top) / height * rng.uniform(0.6, 1)), 1)
            for _ in range(rng.randint(1, 5)):
                if x + picture.width > right:
                    return
                for layer in range(layers - rng.choice([0, 0, 1, 2])):
                    self._place(self._facing(picture, 0), x + rng.randint(-1, 1), bottom - (layer + 1) * height)
                x += picture.width + rng.choice([0, 0, 1, 2])

    def _place(self, picture: Image.Image, x: int, y: int) -> None:
        shadow = picture.getchannel("A").point(lambda alpha: alpha // 2)
        self.canvas.paste((0, 0, 0), (x + self.rng.randint(-2, 2), y + 1), shadow)
        self.canvas.paste(picture, (x, y), picture)
        self.boxes.append((x, y, x + picture.width, y + picture.height))

    def _row(self, left: int, top: int, right: int, floor: int) -> None:
        rng, clear = self.rng, floor - top
        board = max(0, floor - self.eye[1]) / self.size.height * clear * 0.6
        self.draw.rectangle((left, floor - board, right, floor), dimmed(self.rail, rng.uniform(0.45, 0.9)))
        fronts: _Fronts = []
        fitting = Fitting.pick(rng, clear) if self.fitted and rng.random() < self.fitted else None
        x, product = left + rng.randint(0, 8), make_product(rng, self.cutouts)
        while x < min(right, self.size.width):
            if rng.random() < 0.75:  # otherwise a variant of the last product follows it
                product = make_product(rng, self.cutouts)
            x = self._run(product, x, right, floor, clear, fitting, fronts)
        for front in fronts:
            self._place(*front)
        if fitting:
            fitting.draw_front(self.draw, left, right, floor)
        shadow = 1 - rng.uniform(0.1, 0.65) * np.linspace(1, 0, clear)[:, None] ** rng.uniform(1.5, 3)
        self.canvas.paste(shaded(self.canvas.crop((left, top, right, floor)), shadow), (left, top))

    def _run(
        self, product: Product, x: int, right: int, floor: int, clear: int, fitting: Fitting | None, fronts: _Fronts
    ) -> int:
        """Place a few facings of one product, draw the stock behind them, and return where they end."""
        rng = self.rng
        layers = rng.choice([1, 1, 2, 2, 3]) + int(product.aspect > 1.5) + int(product.aspect > 2.5)
        layers = min(layers if product.stacks else 1, max(1, clear // 20))
        height = max(8, round(min(clear * rng.uniform(0.55, 0.95) / layers, 1.3 * clear / product.aspect)))
        width = max(8, round(height * product.aspect * rng.uniform(0.9, 1.1)))
        picture = product.picture.resize((width, height), Image.Resampling.BILINEAR)
        behind = shaded(picture, rng.uniform(0.35, 0.75)) if rng.random() < 0.65 else None
        spacing, untidy = rng.choice([0, 0, 0.04, 0.12]), rng.choice([0, 1, 3])
        stocked = self.stocked**2 if fitting else self.stocked  # a pusher shows only where its lane is empty
        sold_out = rng.random() > stocked
        for _ in range(rng.randint(1, 6)):
            if x + width > right:
                return right
            if fitting:
                depth = np.subtract(self.eye, (x, floor)) / self.size * (0.9 * clear, 0.5 * clear)
                fitting.draw_lane(self.draw, x, x + width, floor, height * layers, (depth[0], min(depth[1], -2)))
            for layer in range(
                0 if sold_out or rng.random() > stocked**0.5 else layers - (layers > 1 and rng.random() < 0.2)
            ):
                y = floor - (layer + 1) * height
                if behind:
                    toward = np.subtract(self.eye, (x, y)) / self.size * (0.8 * width, 0.35 * height)
                    self.canvas.paste(behind, (x + round(toward[0]), y + min(0, round(toward[1]))), behind)
                fronts.append((self._facing(picture, untidy), x + rng.randint(-untidy, untidy) // 2, y))
            x += round(width * (1 + rng.uniform(-0.03, 0.03) + spacing))
        return x + rng.randint(0, 6)

    def _facing(self, picture: Image.Image, untidy: int) -> Image.Image:
        """No two facings look quite alike."""
        facing = shaded(picture, self.rng.uniform(0.82, 1.1))
        if untidy:
            turned = facing.rotate(self.rng.gauss(0, untidy), Image.Resampling.BILINEAR, expand=True)
            facing = turned.crop(turned.getbbox()).resize(picture.size, Image.Resampling.BILINEAR)
        return facing

    def _rail(self, left: int, top: int, right: int, bottom: int) -> None:
        rng, tall = self.rng, bottom - top
        self.draw.rectangle((left, top, right, bottom), dimmed(self.rail, rng.uniform(0.85, 1.05)))
        self.draw.line((left, top, right, top), dimmed(self.rail, 1.3), 2)
        self.draw.line((left, bottom - 1, right, bottom - 1), dimmed(self.rail, 0.6), 2)
        wide, x = tall * rng.uniform(1.3, 2.8), left + rng.uniform(0, 40)
        while x + wide < right:
            offer = rng.random() < 0.12
            end = top + tall * (rng.uniform(1.1, 1.8) if offer else 0.92)
            self.draw.rectangle((x, top + 1, x + wide, end), colour(rng) if offer else self.tag)
            self.draw.rectangle((x, top + 1, x + wide * rng.uniform(0, 0.4), end), (*colour(rng), 90))
            write(
                self.canvas,
                rng,
                (x + 0.4 * wide, top + 0.4 * tall, x + 0.92 * wide, end - 1),
                grey(rng, 0, 60),
                digits=True,
            )
            write(self.canvas, rng, (x + 2, top + 2, x + 0.8 * wide, top + 0.33 * tall), grey(rng, 40, 120))
            x += wide + rng.uniform(0.1, 3) * wide
