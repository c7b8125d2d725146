"""Batches for the embedding. A redesign makes a new product of a real one; a view shows it as another photo would."""

import math
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple, Self

import cv2
import numpy as np

from densedet.training.embedding.facings import MARGIN, PATCH, Examples
from densedet.training.embedding.shops import FEWEST_PRODUCTS

CROP = (64, 96)
_NAMED_PRODUCTS, _NAMED_VIEWS = 22, 3
_UNNAMED_PRODUCTS, _UNNAMED_VIEWS = 12, 2
_FLAVOURS = 12
SHOPS = 3
"""A batch takes several products from each of so many, since those of one shop look alike."""
_PALE_SHARE = 0.3
_VISIBLE_CHANGE = 2
"""A flavour must differ from its original by this many grey levels, on average over the patch."""
_CHROMA = np.array([[1, -1, 0] / np.sqrt(2), [1, 1, -2] / np.sqrt(6)])
_GLOW = cv2.getGaussianKernel(32, 6) @ cv2.getGaussianKernel(32, 6).T


class Batch(NamedTuple):
    crops: np.ndarray
    """`uint8` RGB, N x height x width x 3."""
    products: np.ndarray
    """Equal for crops of one product in one design."""
    families: np.ndarray


@dataclass(frozen=True)
class Design:
    """Sixty real products are soon learnt by heart. In other colours they are thousands, with real variation."""

    colours: np.ndarray
    mirrored: bool
    flavour: tuple[slice, np.ndarray] | None = None
    """Rows of the patch that have other colours again."""

    @classmethod
    def drawn(cls, rng: Random, real_share: float) -> Self:
        if rng.random() < real_share:
            return cls(np.eye(3), mirrored=False)
        return cls(_hue_turn(rng.uniform(0, 360), reflected=rng.random() < 0.5), rng.random() < 0.5)

    def paled(self, saturation: float) -> Self:
        return replace(self, colours=(saturation * np.eye(3) + (1 - saturation) / 3) @ self.colours)

    def flavoured(self, rng: Random) -> Self:
        share = rng.choice([0.12, 0.2, 0.3, 0.5, 0.7])
        top = rng.uniform(0.15, 0.85 - share)
        rows = slice(round(top * PATCH[1]), round((top + share) * PATCH[1]))
        return replace(self, flavour=(rows, _hue_turn(rng.choice([-1, 1]) * rng.uniform(30, 180))))

    def on(self, patch: np.ndarray) -> np.ndarray:
        patch = cv2.transform(patch, self.colours)
        if self.flavour:
            rows, colours = self.flavour
            patch[rows] = cv2.transform(patch[rows], colours)
        return cv2.flip(patch, 1) if self.mirrored else patch


def draw_batch(rng: Random, examples: Examples) -> Batch:
    """The named products share one design, so that those which look alike in a shop still do."""
    named, unnamed, shops = examples
    design = Design.drawn(rng, real_share=0.5)
    # A weighted draw without replacement: a product that many boxes show has more sides to learn.
    drawn = sorted(named, key=lambda group: rng.expovariate(math.sqrt(len(group.patches))))
    chosen = [(group, design, _NAMED_VIEWS) for group in drawn[:_NAMED_PRODUCTS]]
    for group in rng.choices(unnamed, [min(len(each.patches), 3) ** 1.5 for each in unnamed], k=_UNNAMED_PRODUCTS):
        chosen.append((group, Design.drawn(rng, real_share=0.5), _UNNAMED_VIEWS))
    for group, design, _ in rng.sample(chosen, min(len(chosen), _FLAVOURS)):
        flavour, patch = design.flavoured(rng), group.patches[0]
        if cv2.absdiff(design.on(patch), flavour.on(patch)).mean() > _VISIBLE_CHANGE:
            chosen.append((group, flavour, _UNNAMED_VIEWS))
        else:  # the batch keeps its size, since torch prepares its kernels anew for each
            chosen.append((rng.choice(unnamed), Design.drawn(rng, real_share=0), _UNNAMED_VIEWS))
    for shop in rng.sample(shops, SHOPS):
        design = Design.drawn(rng, real_share=0.5).paled(rng.uniform(0.2, 0.7) if rng.random() < _PALE_SHARE else 1)
        chosen += [(group, design, _UNNAMED_VIEWS) for group in rng.sample(shop, FEWEST_PRODUCTS)]
    crops, products, families = [], [], []
    for product, (group, design, views) in enumerate(chosen):
        for patch in rng.sample(group.patches * math.ceil(views / len(group.patches)), views):
            crops.append(_view(rng, design.on(patch), rng.choice(rng.choice(chosen)[0].patches)))
        products += [product] * views
        families += [group.family] * views
    return Batch(np.stack(crops), np.array(products), np.array(families))


def as_labelled(patch: np.ndarray) -> np.ndarray:
    """The crop of the box itself."""
    left, top = (round(side * MARGIN / (1 + 2 * MARGIN)) for side in PATCH)
    return cv2.resize(patch[top:-top, left:-left], CROP, interpolation=cv2.INTER_AREA)


def _hue_turn(degrees: float, *, reflected: bool = False) -> np.ndarray:
    """A 3 x 3 matrix on RGB that leaves greys as they are."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    turn = np.array([[cos, -sin], [sin, cos]]) * (1, -1 if reflected else 1)
    return np.asarray(1 / 3 + _CHROMA.T @ turn @ _CHROMA)


def _view(rng: Random, patch: np.ndarray, other: np.ndarray) -> np.ndarray:
    crop = _framed(rng, _surrounded(rng, patch, other))
    if rng.random() < 0.25:  # a rail or a price tag
        rows = rng.randint(4, 22)
        crop[-rows:] = other[-rows:, : CROP[0]] if rng.random() < 0.5 else rng.randrange(256)
    if rng.random() < 0.5:  # from further away
        scale = rng.uniform(0.35, 0.9)
        crop = cv2.resize(cv2.resize(crop, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), CROP)
    return _lit(rng, crop, other)


def _surrounded(rng: Random, patch: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Often with other neighbours, since the real ones would give the product away."""
    if rng.random() < 0.4:
        return patch
    inset = [MARGIN / (1 + 2 * MARGIN) + rng.uniform(-0.02, 0.05) for _ in range(4)]
    left, top, right, bottom = (round(share * side) for share, side in zip(inset, PATCH * 2, strict=True))
    ground = other.copy() if rng.random() < 0.7 else np.full_like(other, rng.randrange(256))
    ground[top:-bottom, left:-right] = patch[top:-bottom, left:-right]
    return ground


def _framed(rng: Random, patch: np.ndarray) -> np.ndarray:
    """With another box, tilt and perspective."""
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
    sides = np.array([rng.gauss(0, spread) for spread in (0.07, 0.05, 0.07, 0.05)])
    moved = corners + sides[[[0, 1], [2, 1], [2, 3], [0, 3]]] + [[rng.gauss(0, 0.025) for _ in "xy"] for _ in corners]
    tilt = rng.gauss(0, 0.06)
    moved = moved @ [[1, 0.5 * tilt], [-2 * tilt, 1]]
    source = ((moved / (1 + 2 * MARGIN) + 0.5) * PATCH).astype(np.float32)
    warp = cv2.getPerspectiveTransform(source, ((corners + 0.5) * CROP).astype(np.float32))
    return cv2.warpPerspective(patch, warp, CROP, borderMode=cv2.BORDER_REPLICATE)


def _lit(rng: Random, crop: np.ndarray, other: np.ndarray) -> np.ndarray:
    """With another exposure and white balance, and with shade, glare and what a pane of glass reflects."""
    saturation, gain = math.exp(rng.gauss(0, 0.18)), math.exp(rng.gauss(-0.05, 0.25))
    warmth = rng.gauss(0, rng.choice([0.05, 0.05, 0.2]))
    balance = np.exp([[lean * warmth + rng.gauss(0, 0.035)] for lean in (0.8, 0, -1.2)])
    mixing = gain * balance * (1 / 3 + saturation * (_hue_turn(rng.gauss(0, 3)) - 1 / 3))
    curve = 255 * np.linspace(0, 1, 256, dtype=np.float32) ** math.exp(rng.gauss(0, 0.2))
    pixels: np.ndarray = cv2.transform(cv2.LUT(crop, curve), mixing)
    shade = np.exp([[rng.gauss(0, 0.2) for _ in range(2)] for _ in range(3)], dtype=np.float32)
    pixels *= cv2.resize(cv2.merge([shade] * 3), CROP)
    if rng.random() < 0.25:
        pixels = cv2.addWeighted(pixels, 0.85, cv2.resize(other[::8, ::8], CROP), rng.uniform(0, 0.3), 0, dtype=5)
    if rng.random() < 0.25:
        width, height = rng.randint(8, CROP[0]), rng.randint(8, CROP[1])
        left, top = rng.randint(0, CROP[0] - width), rng.randint(0, CROP[1] - height)
        glare = cv2.resize(_GLOW, (width, height)) * (rng.uniform(60, 220) / _GLOW.max())
        pixels[top : top + height, left : left + width] += glare[..., None]
    return np.asarray(pixels.clip(0, 255), np.uint8)
