"""The size at which the network sees a photo."""

import math

from pydantic import PositiveFloat, PositiveInt

from densedet.boxes import Size
from densedet.settings import Settings

MAX_VIEW_PIXELS = 64_000_000
MAX_ENLARGEMENT = 3
PANORAMA, MAX_SWEEP = 2.25, 4 / 3
"""A photo longer than the first ratio is seen larger, by up to the second."""
STRIP, STRIP_HEIGHT, NARROWEST = 1.85, 1.5, 1 / 3
"""A picture taller than the first ratio is seen so many short sides high, but at least so many wide."""


class Scaling(Settings):
    short_side: PositiveInt = 704
    """Of the first pass."""
    smallest: PositiveFloat = 28.0
    largest: PositiveFloat = 80.0
    """If the median object's side lies outside this range, the network runs again..."""
    ideal: PositiveFloat = 42.0
    """...at the size that makes it this many pixels."""

    def first(self, photo: Size) -> Size:
        if photo.height > STRIP * photo.width:  # a strip of a photo: its height is what says how large things are
            return _scaled(photo, self.short_side * max(STRIP_HEIGHT / photo.height, NARROWEST / photo.width))
        # A panorama is swept with the camera upright, so its short side is a photo's long one.
        sweep = min(max(max(photo) / min(photo) / PANORAMA, 1), MAX_SWEEP)
        return _scaled(photo, sweep * self.short_side / min(photo))

    def refit(self, photo: Size, view: Size, side: float) -> Size:
        """The size for the next pass, where objects were `side` pixels large at the size `view`."""
        if self.smallest <= side <= self.largest:
            return view
        return _scaled(photo, view.width / photo.width * self.ideal / side)


def _scaled(photo: Size, factor: float) -> Size:
    factor = min(factor, MAX_ENLARGEMENT, math.sqrt(MAX_VIEW_PIXELS / (photo.width * photo.height)))
    return photo.scaled(factor)
