"""Dividers, pushers and front stops: they stand where products do, and are none."""

from dataclasses import dataclass
from random import Random

from PIL.ImageDraw import ImageDraw

from densedet.training.scenes.paint import Colour, colour, dimmed, grey


@dataclass(frozen=True)
class Fitting:
    """One row's."""

    plastic: Colour
    opacity: int
    divider: float
    """Its height in pixels, as is the front stop's."""
    stop: float
    pusher: tuple[float, float] | None
    """Its width and height, as shares of the product's."""
    pusher_tone: Colour
    slot: float
    """The width of the spring or groove down the pusher's middle, as a share of the pusher's."""

    @classmethod
    def pick(cls, rng: Random, clear: int) -> "Fitting":
        """For a row that is `clear` pixels high."""
        plastic = rng.choice([grey(rng, 190, 255), grey(rng, 190, 255), grey(rng, 10, 150)])
        return cls(
            plastic,
            opacity=rng.choice([70, 130, 200]),
            divider=clear * rng.uniform(0.1, 0.55),
            stop=clear * rng.choice([0, rng.uniform(0.05, 0.25)]),
            pusher=(rng.uniform(0.3, 0.85), rng.uniform(0.45, 0.9)) if rng.random() < 0.75 else None,
            pusher_tone=rng.choice([plastic, plastic, grey(rng, 10, 255), dimmed(colour(rng), 0.8)]),
            slot=rng.choice([0, rng.uniform(0.1, 0.5)]),
        )

    def draw_lane(
        self, draw: ImageDraw, left: int, right: int, floor: int, height: int, depth: tuple[float, float]
    ) -> None:
        """An empty lane for products `height` tall. Its far end lies `depth` across and down from its near one."""
        (across, down), top = depth, floor - self.divider
        wall = [(left, floor), (left, top), (left + across, top + down), (left + across, floor + down)]
        draw.polygon(wall, (*self.plastic, self.opacity), dimmed(self.plastic, 0.8))
        middle = (left + right) / 2
        draw.line((middle, floor, middle + across, floor + down), dimmed(self.plastic, 0.6), 2)
        if self.pusher:
            half, top = self.pusher[0] * (right - left) / 2, floor - self.pusher[1] * height
            plate, tone = (middle - half, top, middle + half, floor), self.pusher_tone
            draw.rounded_rectangle(plate, half / 3, (*tone, self.opacity + 55), dimmed(tone, 0.7))
            if self.slot:
                groove = (middle - self.slot * half, (top + floor) / 2, middle + self.slot * half, floor)
                draw.rectangle(groove, dimmed(tone, 0.55))

    def draw_front(self, draw: ImageDraw, left: int, right: int, floor: int) -> None:
        if self.stop:
            draw.rectangle((left, floor - self.stop, right, floor), (*self.plastic, self.opacity // 2), self.plastic)
