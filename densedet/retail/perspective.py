"""How a photo's shelves slope."""

from dataclasses import dataclass

import numpy as np

from densedet.boxes import Floats, Ints
from densedet.compiled import compiled
from densedet.merge.grid import around, build_grid


@dataclass(frozen=True)
class Perspective:
    """Shelves are lines through one vanishing point. A line's level is its y at x = `middle`."""

    middle: float
    tilt: float = 0
    spread: float = 0
    """The line at level v has the slope `tilt + spread * v`."""

    @classmethod
    def of(cls, boxes: Floats) -> "Perspective":
        """Fitted to runs of like facings, whose centres lie parallel to their shelf."""
        x, y = (boxes[:, :2] + boxes[:, 2:]).T / 2
        view, twin = cls(float(x.min() + x.max()) / 2), _right_twins(boxes)
        start = np.flatnonzero(twin >= 0)
        if len(start) < 4:
            return view
        end = twin[start]
        for _ in range(3):  # a longer run gives a surer slope
            end = np.where(twin[end] >= 0, twin[end], end)
        run = x[end] - x[start]
        slopes = (y[end] - y[start]) / run
        return cls(view.middle, float(np.median(slopes)))._fitted(boxes, x[start], y[start], slopes, run)

    def refined(self, boxes: Floats, lines: list[Ints]) -> "Perspective":
        """Fitted again to whole rows, which are longer than runs of like facings, and so surer."""
        feet = [((boxes[line, 0] + boxes[line, 2]) / 2, boxes[line, 3]) for line in lines]
        x, y, spreads, covariances = np.array(
            [(x.mean(), y.mean(), x.var() + 1, np.mean((x - x.mean()) * y)) for x, y in feet]
        ).T
        return self._fitted(boxes, x, y, covariances / spreads, spreads)

    def _fitted(self, boxes: Floats, x: Floats, y: Floats, slopes: Floats, sureness: Floats) -> "Perspective":
        """To the slopes at some points. Each round heeds outliers less."""
        view = self
        for scale in (0.15, 0.08, 0.04, 0.03, 0.03):
            levels = view.level(x, y)
            weights = sureness / (1 + ((slopes - view.slope(levels)) / scale) ** 2) ** 2
            mean_level, mean_slope = np.average(levels, weights=weights), np.average(slopes, weights=weights)
            # One row alone says nothing of the spread: the added height pulls it to zero then.
            variance = (
                np.average((levels - mean_level) ** 2, weights=weights) + np.median(boxes[:, 3] - boxes[:, 1]) ** 2 / 4
            )
            spread = np.average((levels - mean_level) * (slopes - mean_slope), weights=weights) / variance
            limit = 1.6 / max(np.ptp(boxes[:, 0] + boxes[:, 2]) / 2, 1)  # keeps the vanishing point outside the shelves
            spread = np.clip(spread, -limit, limit)
            view = Perspective(view.middle, float(mean_slope - spread * mean_level), float(spread))
        return view

    def slope(self, level: Floats) -> Floats:
        return self.tilt + self.spread * level

    def magnification(self, x: Floats) -> Floats:
        """How much larger things look at x than at the middle."""
        return 1 + self.spread * (x - self.middle)

    def level(self, x: Floats, y: Floats) -> Floats:
        return (y - self.tilt * (x - self.middle)) / self.magnification(x)

    def straightened(self, boxes: Floats) -> Floats:
        """The boxes with levels in place of y, less the height that a slope adds to a product's box."""
        x = (boxes[:, 0] + boxes[:, 2]) / 2
        top, bottom = self.level(x, boxes[:, 1]), self.level(x, boxes[:, 3])
        added = np.minimum(np.abs(self.slope(bottom)) * (boxes[:, 2] - boxes[:, 0]), bottom - top) / 4
        return np.stack([boxes[:, 0], top + added, boxes[:, 2], bottom - added], axis=1)


@compiled
def _right_twins(boxes: Floats) -> Ints:
    """For each box, the next one to its right that has much the same size, or -1."""
    grid, near, twins = build_grid(boxes), np.empty(len(boxes), np.int64), np.full(len(boxes), -1)
    x, y = (boxes[:, 0] + boxes[:, 2]) / 2, (boxes[:, 1] + boxes[:, 3]) / 2
    widths, heights = boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1]
    for box in range(len(boxes)):
        closest = np.inf
        for other in near[: around(grid, x[box] + widths[box], y[box], widths[box], heights[box] / 2, near)]:
            dx, dy = (x[other] - x[box]) / widths[box], abs(y[other] - y[box]) / heights[box]
            alike = 0.85 < heights[other] / heights[box] < 1.18 and 0.7 < widths[other] / widths[box] < 1.4
            if alike and 0.5 < dx < 1.8 and dy < 0.45 and dx + dy < closest:
                closest, twins[box] = dx + dy, other
    return twins
