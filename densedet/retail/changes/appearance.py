"""How the spot of each product in one photo looks in a photo of another visit."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from densedet.boxes import Floats, Ints, areas_of, as_boxes, typical_side
from densedet.multiview.geometry import covered, inverse, warp_boxes, warp_points
from densedet.multiview.registration import Registration, correlation
from densedet.multiview.small_copy import SmallCopy
from densedet.retail.changes.obstacles import CELL, differences, obstacles

_MIDDLE, _CORE, _UNDER = (0.2, 0.2, 0.8, 0.8), (0.28, 0.25, 0.72, 0.75), (-0.5, 1.05, 1.5, 1.4)
"""Parts of a box, in its own widths and heights."""
_STRIPS = np.array([[0, -10, 0, -4], [0, 4, 0, 10]])
"""In pixels from a box's top and from its bottom."""
_LOGS = (45 * np.log(np.arange(256) + 2)).round().astype(np.uint8)


class AppearanceThresholds(NamedTuple):
    steady: float = 0.96
    """If the usual product's spot correlates this well, the views are alike enough to be compared pixel by pixel."""
    alike: float = 0.88
    """From this, alike enough for regions to be compared."""
    plain: float = 0.4
    lost: float = 0.4
    glare: int = 235
    """A bare pixel has at most this share of the usual product's detail and of what it had, and is darker than this."""
    smallest: float = 0.28
    """Of a bare patch, as a share of the usual product's area."""


APPEARANCE = AppearanceThresholds()


class Appearance(NamedTuple):
    """How the spots of a photo's detections, best first, and then its `patches` look in another. NaN is not seen."""

    correlation: Floats
    """As a share of that of the spots that have not changed."""
    under: Floats
    """The correlation of what lies under it, which is mostly the shelf's edge."""
    kept: Floats
    """The share of its detail that it still has."""
    detail: Floats
    """That detail as a share of the usual product's."""
    difference: Floats
    """By how many grey levels it differs, once the exposures are matched."""
    lightness: Floats
    """Its grey level there."""
    above: Floats
    below: Floats
    """The `difference` of a strip just above it, and of one just below."""
    spread: Floats
    """The standard deviation of the grey levels in its core there, as a share of the usual product's."""
    patches: Floats
    """The boxes of what has gone plain, in the photo's own pixels."""
    obstacles: Floats
    """Boxes that cover what hides this photo's shelves in the other, in the other's pixels."""

    @property
    def spill(self) -> Floats:
        return np.asarray(np.fmax(self.above, self.below))

    def of(self, detections: Ints) -> "Appearance":
        """For the detections at these places, and the patches. A very faint one, or a person's, has no appearance."""
        detected = len(self.kept) - len(self.patches)
        places = detections.clip(max=detected)
        values = (np.r_[np.r_[own[:detected], np.nan][places], own[detected:]] for own in self[:-2])
        return self._replace(**dict(zip(self._fields, values, strict=False)))


class Appearances(NamedTuple):
    steadiness: float
    """The correlation of the spots that have not changed. Near 1, the two views are all but the same."""
    onward: Appearance
    """Of the first photo's spots in the second."""
    back: Appearance


def appearances(first: SmallCopy, second: SmallCopy, found: Registration, edges: Sequence[list[Floats]]) -> Appearances:
    """`edges` are both photos' shelf edges, in their own pixels."""
    overlap, link = found.overlap, found.geometry
    start = np.tile(overlap.start, 2)
    moments = cv2.integral(cv2.merge(overlap.moments), sdepth=cv2.CV_64F)
    # Logarithms of the finest detail, in which the sharp sides of a hole and the shading within it count for little.
    pixels = overlap.aligned(found.agreeing)
    maps = [cv2.LUT(cv2.convertScaleAbs(cv2.Laplacian(each, cv2.CV_16S)), _LOGS) for each in pixels]
    sums, greys = ([cv2.integral(each) for each in both] for both in (maps, pixels))
    squares = [cv2.integral2(each)[1] for each in pixels]
    unlike = cv2.integral(difference := differences(*pixels))

    def measured(boxes: Floats) -> Floats:
        middle, under = (correlation(*_means(moments, _part(boxes, part) / 2).T) for part in (_MIDDLE, _UNDER))
        inner, core = _part(boxes, _MIDDLE), _part(boxes, _CORE)
        return np.array(
            [
                middle,
                under,
                *(_detail(_means(each, inner)) for each in sums),
                *(_means(each, inner) for each in greys),
                _means(unlike, inner / CELL),
                *(_means(unlike, (_part(boxes, (0.2, y, 0.8, y)) + _STRIPS[y]) / CELL) for y in (0, 1)),
                *(
                    np.sqrt(np.abs(_means(own, core) - _means(grey, core) ** 2))
                    for own, grey in zip(squares, greys, strict=True)
                ),
            ]
        )

    products = link.warp(first.features.objects.astype(float)) - start, second.features.objects - start
    onward, back = map(measured, products)
    clear = np.hstack([onward[:, : first.features.clear], back[:, : second.features.clear]])
    clear = clear[:, np.isfinite(clear).all(axis=0)]
    same = clear[:, clear[0] >= np.sort(clear[0])[len(clear[0]) // 3]] if clear.size else np.ones((11, 1))
    usual, _, had, has, *_, spread_then, spread_now = np.median(
        same, axis=1
    )  # the spots that changed least show what the view alone does

    patches = as_boxes([])
    if usual > APPEARANCE.steady and first.features.clear:
        was, now = (cv2.LUT(cv2.blur(each, (5, 5)), _detail(np.arange(256, dtype=np.float32))) for each in maps)
        bare = (now < float(APPEARANCE.plain * has)) & (now < float(APPEARANCE.lost * has / had) * was)
        bare &= pixels[1] < APPEARANCE.glare
        patches = _patches(bare, APPEARANCE.smallest * typical_side(products[0][: first.features.clear]) ** 2)
        patches = patches[covered(patches, products[0]) > 0.4]  # a sign that has gone is no product
        own = measured(patches)
        whole = (own[3] * had < APPEARANCE.lost * own[2] * has) & (own[2] > APPEARANCE.plain * had)
        patches, onward = patches[whole], np.hstack([onward, own[:, whole]])
    hiding = [as_boxes([])] * 2
    if usual > APPEARANCE.alike and second.features.clear:
        side = typical_side(products[1][: second.features.clear])
        frames = link.homography @ inverse(first.features.to_photo), inverse(second.features.to_photo)
        laid = (
            [warp_points(edge, frame) - overlap.start for edge in own] for own, frame in zip(edges, frames, strict=True)
        )
        hiding = [obstacles(difference, own, side) for own in laid]

    def in_first(boxes: Floats) -> Floats:
        return warp_boxes(link.reversed().warp(boxes + start), first.features.to_photo)

    in_second = warp_boxes(hiding[0] + start, second.features.to_photo)
    kept = onward[3] / onward[2] * had / has, back[2] / back[3] * has / had
    return Appearances(
        usual,
        Appearance(
            onward[0] / usual,
            onward[1],
            kept[0],
            onward[3] / has,
            onward[6],
            onward[5],
            onward[7],
            onward[8],
            onward[10] / (spread_now + 1),
            in_first(patches),
            in_second,
        ),
        Appearance(
            back[0] / usual,
            back[1],
            kept[1],
            back[2] / had,
            back[6],
            back[4],
            back[7],
            back[8],
            back[9] / (spread_then + 1),
            as_boxes([]),
            in_first(hiding[1]),
        ),
    )


def _detail(logs: np.ndarray) -> np.ndarray:
    """From a mean of `_LOGS`. A little is left even of a flat spot, so that its noise decides nothing."""
    return np.asarray(np.exp(logs / 45) - 1.2)


def _patches(bare: np.ndarray, smallest: float) -> Floats:
    """The boxes of the compact ones, with the rim that the blur has taken from them."""
    solid = cv2.morphologyEx(bare.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    solid = cv2.morphologyEx(solid, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    outlines = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    boxes = as_boxes([(x, y, x + width, y + height) for x, y, width, height in map(cv2.boundingRect, outlines)])
    compact = np.array([cv2.contourArea(each) for each in outlines]) > 0.35 * areas_of(boxes)
    widened = boxes + np.array([-2, -2, 2, 2])
    return np.asarray(widened[compact & (areas_of(widened) > smallest)])


def _part(boxes: Floats, part: tuple[float, ...]) -> Floats:
    return np.asarray(boxes[:, [0, 1, 0, 1]] * np.subtract(1, part) + boxes[:, [2, 3, 2, 3]] * part)


def _means(sums: np.ndarray, boxes: Floats) -> Floats:
    """From the integral of a map. NaN for a box that lies beyond it."""
    x1, y1, x2, y2 = boxes.clip(0, np.tile(sums.shape[1::-1], 2) - 1).round().astype(int).T
    areas = np.where((x2 > x1) & (y2 > y1), (x2 - x1) * (y2 - y1), np.nan)
    return np.asarray(((sums[y2, x2] - sums[y1, x2] - sums[y2, x1] + sums[y1, x1]).T / areas).T)
