"""Dividers, pushers, spirals, trays and front stops: they stand where products do, and are none."""

from dataclasses import dataclass
from random import Random
from typing import Literal, Self

from PIL import Image, ImageDraw

from densedet.training.scenes.canvas import SEE_THROUGH, Canvas, Material, Shade
from densedet.training.scenes.meshes import BLOCK, PANEL
from densedet.training.scenes.paint import Colour, colour, dimmed, grey, material, plain

Kind = Literal["pushers", "spirals", "fence"]


@dataclass(frozen=True)
class Fitting:
    """One shelf's. Lengths are in metres."""

    kind: Kind
    plastic: Material
    insert: Material
    """The picture of a pusher's plate or of one turn of a spiral."""
    divider: float
    stop: float
    plate: tuple[float, float]
    """A pusher's width and height, as shares of the product's."""

    @classmethod
    def pick(cls, rng: Random, kind: Kind) -> Self:
        tone = rng.choice([grey(rng, 190, 255), grey(rng, 190, 255), grey(rng, 10, 150)])
        insert = _coil(rng) if kind == "spirals" else _plate(rng, tone)
        plastic = plain(tone, 0.2, rng.choice([0.7, 1] if kind == "spirals" else [0.2, 0.35, 0.6, 1]))
        plate = (rng.uniform(0.3, 0.85), rng.uniform(0.4, 0.9) * (rng.random() < 0.8))
        return cls(kind, plastic, insert, rng.uniform(0.02, 0.08), rng.choice([0, rng.uniform(0.015, 0.05)]), plate)

    def draw_lane(
        self, canvas: Canvas, x: float, floor: float, size: tuple[float, float], depth: float, empty: bool, shade: Shade
    ) -> None:
        """A lane centred on `x`, for products of that width and height."""
        width, height = size
        if self.kind == "fence":
            return
        canvas.draw(BLOCK, (0.003, self.divider, depth), (x - width / 2, floor, 0), self.plastic, shade, SEE_THROUGH)
        if self.kind == "spirals":
            side = min(width, 0.09, 0.7 * height) * 0.92
            coils = [x - width / 4, x + width / 4] if width > 1.9 * side else [x]
            turns = [(at, floor, 0.002 - 0.04 * turn) for turn in range(8 if empty else 1)[::-1] for at in coils]
            canvas.draw(PANEL, (side, side, 1), turns, self.insert, shade, SEE_THROUGH)
        elif empty:
            canvas.draw(BLOCK, (0.2 * width, 0.003, depth), (x, floor, 0), self.plastic, shade, SEE_THROUGH)
            plate = (self.plate[0] * width, self.plate[1] * min(height, 0.12), 1)
            canvas.draw(PANEL, plate, (x, floor, -0.02), self.insert, shade, SEE_THROUGH)

    def draw_front(self, canvas: Canvas, left: float, right: float, floor: float) -> None:
        middle, width = (left + right) / 2, right - left
        if self.kind == "fence":
            wire = self.plastic._replace(opacity=1)
            bars = [(left + 0.2 * self.plate[0] * n, floor, 0.002) for n in range(int(width / 0.2 / self.plate[0]))]
            canvas.draw(PANEL, (0.003, self.divider, 1), bars or (left, floor, 0), wire, owners=SEE_THROUGH)
            canvas.draw(PANEL, (width, 0.004, 1), (middle, floor + self.divider, 0.002), wire, owners=SEE_THROUGH)
        elif self.kind == "pushers" and self.stop:
            clear = self.plastic._replace(opacity=min(self.plastic.opacity, 0.7) / 2)
            canvas.draw(PANEL, (width, self.stop, 1), (middle, floor, 0.002), clear, owners=SEE_THROUGH)


def _coil(rng: Random) -> Material:
    image = Image.new("RGBA", (48, 48))
    tone = rng.choice([grey(rng, 170, 255), grey(rng, 170, 255), grey(rng, 10, 70)])
    ImageDraw.Draw(image).arc((1, 1, 46, 46), 110, rng.uniform(400, 470), tone, rng.randint(2, 3))
    return material(image, 0.2)


def _plate(rng: Random, plastic: Colour) -> Material:
    tone = rng.choice([plastic, plastic, grey(rng, 10, 255), dimmed(colour(rng), 0.8)])
    image = Image.new("RGBA", (24, 32))
    draw, slot = ImageDraw.Draw(image), rng.randint(0, 5)
    draw.rounded_rectangle((0, 0, 23, 40), rng.randint(1, 10), tone, dimmed(tone, 0.7))
    draw.rectangle((12 - slot, rng.randint(8, 24), 12 + slot, 32), dimmed(tone, 0.55))
    return material(image, 0.1, rng.choice([0.5, 0.8, 1]))
