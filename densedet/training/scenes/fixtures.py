"""Bays of shelves, pegs and stacked cases, with their stock and their labels. Lengths are in metres."""

import zlib
from dataclasses import dataclass, field
from random import Random

import numpy as np

from densedet.training.scenes.canvas import BACKGROUND, SEE_THROUGH, Canvas, Shade
from densedet.training.scenes.fittings import Fitting, Kind
from densedet.training.scenes.meshes import BLOCK, PANEL
from densedet.training.scenes.paint import colour, dimmed, grey, material, plain, price_tag, surface
from densedet.training.scenes.products import BAG, CARD, CASE, SHAPES, Cutouts, Product, Shape, artwork, make_product

Rectangle = tuple[float, float, float, float, float]
"""Left, bottom, right, top and z."""

_PANELS = "plain plain plain pegboard pegboard slats wire"


@dataclass
class Truth:
    facings: list[Rectangle] = field(default_factory=list)
    """The front of each labelled product, by its number on the canvas."""
    prints: list[int] = field(default_factory=list)
    """A checksum of each one's artwork."""
    edges: list[Rectangle] = field(default_factory=list)
    """The top of each shelf's front rail."""
    gaps: list[Rectangle] = field(default_factory=list)
    unsure: list[Rectangle] = field(default_factory=list)
    """Space that may or may not be called empty."""


class Fixtures:
    """One shop's furniture: all its bays share their colours, price tags and kinds of goods."""

    def __init__(
        self,
        rng: Random,
        canvas: Canvas,
        stocked: float,
        fitting: Kind,
        fitted: float,
        cutouts: Cutouts,
        *,
        jostled: float,
        printed: float,
    ) -> None:
        self.truth = Truth()
        self._rng, self._canvas, self._stocked, self._cutouts = rng, canvas, stocked, cutouts
        self._jostled, self._printed = jostled, printed
        self._fitting, self._fitted = Fitting.pick(rng, fitting), fitted
        self._pitch, self._depth = rng.uniform(0.19, 0.4), rng.uniform(0.28, 0.55)
        self._mix = [weight * rng.random() ** 5 for weight in SHAPES.values()]
        self._base = rng.choice([None, None, None, grey(rng, 225, 255), grey(rng, 225, 255), colour(rng)])
        self._designs: list[Product] = []
        self._behind = rng.uniform(0.45, 0.95)
        self._untidy, self._sold = rng.choice([0.3, 0.6, 1, 2.5]), rng.choice([0, 0.04, 0.1, 0.2])
        self._ambient = rng.choice([rng.uniform(0.03, 0.3), rng.uniform(0.2, 0.6), rng.uniform(0.5, 1.05)])

        self.metal = rng.choices([grey(rng, 200, 250), (232, 224, 195), grey(rng, 15, 170), colour(rng)], [5, 1, 3, 1])[
            0
        ]
        back = rng.choices([self.metal, grey(rng, 10, 70), grey(rng, 70, 240), colour(rng)], [4, 3, 2, 1])[0]
        self._panel = material(surface(rng, (128, 128), back, _PANELS), repeats=(4, 8))
        self._board = material(
            surface(rng, (128, 64), self.metal, "plain plain plain plain wire pegboard"), 0.1, 1, (4, 2)
        )
        rail = rng.choices([self.metal, grey(rng, 190, 255), grey(rng, 15, 150), colour(rng)], [4, 3, 1, 2])[0]
        strip = surface(rng, (128, 12), rail, "plain")
        if rng.random() < 0.15:
            strip = artwork(rng, (128, 12), rail, None)
        for line in (0, rng.choice([1, 9, 10]), 11):
            strip.paste(dimmed(rail, rng.uniform(0.6, 1.25)), (0, line, 128, line + 1))
        self._rail, self._rail_height = material(strip, 0.1, 1, (3, 1)), rng.uniform(0.025, 0.058)
        paper = rng.choices([grey(rng, 215, 255), (245, 220, 60), colour(rng)], [6, 1, 1])[0]
        offer = rng.choice([(250, 225, 50), (250, 225, 50), (220, 40, 40), grey(rng, 230, 255), colour(rng)])
        self._tags = [price_tag(rng, paper, rng.choice([paper, paper, offer])) for _ in range(4)]
        self._offers = [price_tag(rng, offer, rng.choice([offer, paper, colour(rng)])) for _ in range(3)]
        self._tag_share, self._offer_share = rng.choice([0, 0.5, 0.9, 1, 1]), rng.choice([0, 0.05, 0.15, 0.5])
        self._levels: list[float] = []

    def shelves(self, left: float, right: float, height: float, *, pegs: bool = False) -> None:
        """A bay. With `pegs`, its upper part holds hanging packs."""
        rng, canvas, middle, width = self._rng, self._canvas, (left + right) / 2, right - left
        if not self._levels or rng.random() < 0.6:
            self._levels = [rng.uniform(0.1, 0.25)]
            while (level := self._levels[-1] + self._pitch * rng.uniform(0.8, 1.3)) < height - 0.15:
                self._levels.append(level)
        levels = self._levels[: rng.randint(1, 3)] if pegs else self._levels
        covered = rng.random() < 0.5
        last = levels[-1] + self._pitch if pegs or not covered else max(height, levels[-1] + 0.2)
        for floor, above in zip(levels, [*levels[1:], last], strict=True):
            if canvas.shows(left, right, floor - 0.1, above):
                open_above = floor == levels[-1] and (pegs or not covered)
                self._shelf(left, right, floor, above - self._rail_height, Shade(above + open_above, self._ambient))
        top = max(height, last)
        if pegs:
            self._pegs(left, right, last, top)
        if covered:
            canvas.draw(BLOCK, (width, rng.uniform(0.03, 0.2), self._depth), (middle, top, 0), self._board)
        plinth = plain(dimmed(self.metal, rng.uniform(0.15, 0.9)))
        canvas.draw(BLOCK, (width, levels[0] - 0.03, self._depth), (middle, 0, -0.03), plinth)
        back = self._panel._replace(repeats=(3 * width, 3 * top))
        canvas.draw(PANEL, (width, top, 1), (middle, 0, -self._depth - 0.002), back, Shade(ambient=self._ambient))

    def pile(self, left: float, right: float, height: float) -> None:
        """Cases on the floor, which touch on every side."""
        rng, x = self._rng, left
        while x < right:
            product = make_product(rng, CASE, self._cutouts)
            tall = rng.uniform(0.09, 0.22) / product.aspect**0.5
            layers, wide = int(height * rng.uniform(0.5, 0.9) / tall), tall * product.aspect
            for _ in range(rng.randint(1, 5)):
                if x + wide > right:
                    return
                self._lane(product, x + wide / 2, 0.1, (wide, tall), layers - rng.choice([0, 0, 1, 2]), 0, Shade())
                x += wide + 0.004

    def _shelf(self, left: float, right: float, floor: float, ceiling: float, shade: Shade) -> None:
        rng, canvas, middle, width = self._rng, self._canvas, (left + right) / 2, right - left
        fitting = self._fitting if rng.random() < self._fitted else None
        lip = rng.choice([0.002, 0.006, 0.012])
        self._stock(left, right, floor, ceiling, fitting, shade)
        rail = (middle, floor + lip - self._rail_height, 0.004)
        canvas.draw(BLOCK, (width - 0.003, self._rail_height, 0.006), rail, self._rail)
        canvas.draw(BLOCK, (width, 0.02, self._depth), (middle, floor - 0.02, -0.002), self._board, shade)
        back = self._panel._replace(repeats=(3 * width, 3 * (ceiling - floor + 0.03)))
        canvas.draw(PANEL, (width, ceiling - floor + 0.03, 1), (middle, floor, -self._depth), back, shade)
        if fitting:
            fitting.draw_front(canvas, left, right, floor)
        self.truth.edges.append((left, floor + lip, right, floor + lip, 0))

        tag, x = (self._rail_height * rng.uniform(1.2, 2.2), self._rail_height * 0.85, 1), left + rng.uniform(0.03, 0.1)
        while x + tag[0] / 2 < right:
            if rng.random() < self._offer_share:
                size = (rng.uniform(0.04, 0.075), rng.uniform(0.045, 0.085), 1)
                place = (x, floor - size[1] - rng.choice([0, 0.02]), 0.008, 0, rng.gauss(0, 0.04))
                canvas.draw(PANEL, size, place, rng.choice(self._offers), owners=SEE_THROUGH)
            elif rng.random() < self._tag_share:
                canvas.draw(PANEL, tag, (x, rail[1] + 0.003, 0.006), rng.choice(self._tags), owners=SEE_THROUGH)
            x += tag[0] * rng.uniform(1.05, 3)

    def _happens(self, share: float) -> bool:
        return share > 0 and self._rng.random() < share

    def _product(self, shape: Shape | None = None) -> Product:
        rng = self._rng
        if not shape and len(self._designs) > 6 and rng.random() < 0.55:
            return rng.choice(self._designs).variant(rng)
        base = self._base if rng.random() < 0.6 else None
        shape = shape or rng.choices(list(SHAPES), self._mix)[0]
        self._designs.append(make_product(rng, shape, self._cutouts, base, printed=self._happens(self._printed)))
        return self._designs[-1]

    def _stock(
        self, left: float, right: float, floor: float, ceiling: float, fitting: Fitting | None, shade: Shade
    ) -> None:
        """Runs of like facings, of which some are sold out."""
        rng, clear, x = self._rng, ceiling - floor, left + self._rng.uniform(0.002, 0.015)
        stocked = 0 if self._stocked < 0.9 and rng.random() > self._stocked**0.3 else self._stocked
        fill, holes, lanes = rng.uniform(0.6, 0.95), [], 0
        while True:
            if not lanes:
                if x < left + 0.02 or rng.random() < 0.6:
                    product = self._product()
                    layers = rng.choice([1, 1, 1, 2, 2, 3]) + int(product.aspect > 1.6) + int(product.aspect > 2.6)
                    if product.aspect > 2 and self._happens(self._printed):  # toothpaste
                        layers += rng.randint(0, 3)
                    layers = max(min(layers if product.shape.stacks else 1, int(clear / 0.035)), 1)
                    tall = min(clear * min(fill * rng.uniform(0.7, 1.15), 0.95) / layers, 0.2 / product.aspect, 0.33)
                    wide, spacing = (
                        tall * product.aspect,
                        rng.choice([0.005, 0.01, 0.03, 0.06, 0.15]) + 0.06 * bool(fitting),
                    )
                else:
                    product = product.variant(rng)
                lanes, sold_out = rng.choice([1, 1, 2, 2, 2, 3, 3, 4, 6]), rng.random() > stocked**0.5
                tray = not fitting and not sold_out and rng.random() < 0.06
                if tray and x + lanes * wide * (1 + spacing) < right:
                    length = lanes * wide * (1 + spacing)
                    size, place = (length, min(0.3 * tall, 0.04), 0.002), (x + length / 2, floor, -0.002)
                    self._canvas.draw(BLOCK, size, place, product.material._replace(repeats=(1, 0.3)), shade)
            pitch = wide * (1 + spacing)
            if x + pitch > right:
                if right - x < 0.035:
                    break
                product, layers = self._product(), 1
                wide = (right - x) / 1.06
                tall, spacing = min(wide / product.aspect, 0.9 * clear), 0.05
                continue
            empty = sold_out or rng.random() > stocked**0.5
            if empty:
                holes.append((x, x + pitch, max(tall * layers, 0.6 * clear)))
            else:
                back = 0 if fitting or rng.random() > self._sold else rng.uniform(0.02, self._depth - 0.08)
                self._lane(product, x + pitch / 2, floor, (wide, tall), layers - (rng.random() < 0.2), back, shade)
                if back > 0.12:
                    self.truth.unsure.append((x, floor, x + pitch, ceiling, 0))
            if fitting:
                self._fitting.draw_lane(self._canvas, x + pitch / 2, floor, (pitch, tall), self._depth, empty, shade)
            x, lanes = x + pitch + (rng.uniform(0, 0.008 * self._untidy) if lanes == 1 else 0), lanes - 1
        for start, stop, height in holes:
            self.truth.gaps.append((start - 0.002, floor, stop + 0.002, floor + height, 0))
            self.truth.unsure.append((start, floor + height, stop, ceiling, 0))

    def _lane(
        self,
        product: Product,
        x: float,
        floor: float,
        size: tuple[float, float],
        layers: int,
        back: float,
        shade: Shade,
    ) -> None:
        """One facing or stack of them, `back` from the shelf's front, and the unlabelled stock behind it."""
        rng, (wide, tall), untidy = self._rng, size, self._untidy
        thick = wide * product.shape.thickness
        ranks = max(min(int((self._depth - back) / (thick + 0.003)), rng.choice([1, 2, 3, 4, 6])), 1)
        places, owners = [], []
        for rank in range(ranks):
            for layer in range(max(layers, 1)):
                y, z = (
                    floor + layer * (tall + 0.0015),
                    -0.006 - back - rank * (thick + 0.003) - rng.random() * 0.006 * untidy,
                )
                aside, yaw, lean = (rng.gauss(0, spread * untidy) for spread in (0.0012, 0.05, 0.006))
                if self._happens(self._jostled):
                    aside, yaw = aside + rng.gauss(0, 0.06 * wide), yaw + rng.gauss(0, 0.25 * min(tall / wide, 1))
                    lean += rng.gauss(0, 0.03) * (layers <= 1)
                    z -= rng.uniform(0, 0.03)
                places.append((x + aside, y, z, yaw, lean))
                owners.append(BACKGROUND if rank else len(self.truth.facings))
                if not rank:
                    widest = z - thick / 2 * bool(product.shape.outline)
                    middle = x + aside + lean * tall / 2 - yaw * (z - widest)
                    self.truth.facings.append((middle - wide / 2, y, middle + wide / 2, y + tall, widest))
        front, solid = max(layers, 1), (wide, tall, thick)
        for place, owner in zip(places[:front], owners, strict=False):
            material = (product.variant(rng) if self._happens(self._jostled / 4) else product).material
            self._canvas.draw(product.mesh, solid, place, material, shade, [owner])
            self.truth.prints.append(zlib.crc32(material.texture.data))
        if ranks > 1:
            self._canvas.draw(product.mesh, solid, places[front:], product.material, shade._replace(light=self._behind))

    def _pegs(self, left: float, right: float, bottom: float, top: float) -> None:
        rng, x = self._rng, left + 0.01
        self.truth.unsure.append((left, bottom, right, top, 0))
        while x + (wide := rng.uniform(0.06, 0.14)) < right:
            product = self._product(rng.choice([CARD, CARD, BAG]))
            for column in range(rng.randint(1, 3)):
                y, middle = top - rng.uniform(0.03, 0.06), x + wide / 2
                while x + wide < right and (y := y - min(wide / product.aspect, 0.26) - 0.025) > bottom:
                    tall = min(wide / product.aspect, 0.26)
                    if rng.random() < self._stocked:
                        self._lane(product, middle, y, (wide, tall), 1, rng.uniform(0.05, 0.15), Shade(top + 1, 0.5))
                    tag = (middle, y + tall - 0.005, -0.03)
                    self._canvas.draw(PANEL, (0.04, 0.025, 1), tag, rng.choice(self._tags), owners=SEE_THROUGH)
                    product = product.variant(rng) if column or rng.random() < 0.5 else product
                x += wide + rng.uniform(0.003, 0.02)


def corners(rectangles: list[Rectangle]) -> np.ndarray:
    """N x 4 x 3, from the lower left and anticlockwise."""
    return np.array(rectangles, float).reshape(-1, 5)[:, [[0, 1, 4], [2, 1, 4], [2, 3, 4], [0, 3, 4]]]
