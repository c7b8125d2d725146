"""The report's charts, as SVG. Importing a plotting library would take longer than all the rest of a small run."""

import html
import math
from collections.abc import Iterable, Sequence

import numpy as np

from densedet.boxes import Floats
from densedet.evaluation.history import Night
from densedet.evaluation.names import NAMES
from densedet.evaluation.precision import RECALLS

WIDTH, HEIGHT = 520, 380
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 14, 30, 46
_INK, _RED, _BLUES = "#7a8594", "#c62845", ("#0b5cad", "#4b9fe1", "#a9cdee")
_DASHED = 'stroke-width="1.5" stroke-dasharray="5 4"'


class _Axes:
    """A panel between two heights of the picture. Its methods return SVG elements, from values on its scales."""

    def __init__(self, across: tuple[float, float], up: tuple[float, float], top: int, bottom: int) -> None:
        self._across, self._up, self._top, self._bottom = across, up, top, bottom

    def pixels(self, xs: Iterable[float], ys: Iterable[float]) -> Floats:
        """N x 2, without the points that have no value."""
        x = np.interp(np.array(xs, float), self._across, (_LEFT, WIDTH - _RIGHT))
        points = np.column_stack([x, np.interp(np.array(ys, float), self._up, (self._bottom, self._top))])
        return points.compress(~np.isnan(points).any(axis=1), axis=0)

    def line(self, xs: Iterable[float], ys: Iterable[float], colour: str, style: str = 'stroke-width="2"') -> str:
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in self.pixels(xs, ys))
        return f'<polyline points="{points}" fill="none" stroke="{colour}" {style}/>'

    def dots(self, xs: Iterable[float], ys: Iterable[float], colour: str, size: float, opacity: float = 1) -> str:
        """Dots within two pixels are drawn once, which bounds the bytes."""
        cells = {(round(x / 2) * 2, round(y / 2) * 2) for x, y in self.pixels(xs, ys).tolist()}
        circles = "".join(f'<circle cx="{x}" cy="{y}" r="{size:.1f}"/>' for x, y in sorted(cells))
        return f'<g fill="{colour}" fill-opacity="{opacity}">{circles}</g>'

    def grid(self, across: str, up: str, labels: dict[float, str] | None = None) -> str:
        """With the axes' titles. `labels` replaces the round numbers under the panel."""
        faint, parts = 'stroke-opacity="0.25"', []
        for x, label in (_ticks(*self._across) if labels is None else labels).items():
            parts += [self.line([x, x], self._up, _INK, faint)]
            parts += [_text(self.pixels([x], self._up[:1])[0, 0], self._bottom + 18, label)]
        for y, label in _ticks(*self._up).items():
            parts += [self.line(self._across, [y, y], _INK, faint)]
            parts += [_text(_LEFT - 6, self.pixels(self._across[:1], [y])[0, 1] + 4, label, "end")]
        title = _text(-(self._top + self._bottom) / 2, 14, up)
        parts += [f'<g transform="rotate(-90)">{title}</g>', _text((_LEFT + WIDTH) / 2, self._bottom + 38, across)]
        return "".join(parts)


def precision_recall(precision: Floats) -> bytes:
    """`precision` is classes x IoU thresholds x recalls."""
    axes = _Axes((0, 1), (0, 1), _TOP, HEIGHT - _BOTTOM)
    parts = [axes.grid("Recall", "Precision")]
    for number, (threshold, iou) in enumerate({0: 0.5, 5: 0.75, 8: 0.9}.items()):
        left, colour = 150 + 100 * number, _BLUES[number]
        parts += [axes.line(RECALLS, np.nanmean(precision[:, threshold], axis=0), colour)]
        parts += [f'<path d="M{left} 12h20" stroke="{colour}" stroke-width="3"/>']
        parts += [_text(left + 26, 16, f"IoU {iou}", "start")]
    return _svg(parts)


def counts_against_truth(counted: Floats, labelled: Floats) -> bytes:
    span = (0, 1.05 * max(counted.max(), labelled.max(), 1))
    axes = _Axes(span, span, _TOP, HEIGHT - _BOTTOM)
    diagonal = axes.line(span, span, _INK, 'stroke-dasharray="2 4"')
    dots = axes.dots(labelled, counted, _BLUES[0], max(4.5 - 0.8 * math.log10(len(counted)), 1.5), 0.55)
    return _svg([axes.grid("True count", "Predicted count"), diagonal, dots])


def trend(nights: Sequence[Night], keys: tuple[str, str]) -> bytes:
    """Two of the nights' figures, one above the other, each with that of the night's baseline."""
    places, failed = np.arange(len(nights)), np.array([night.failed for night in nights])
    dates = {float(place): nights[place].run[5:10] for place in places[:: math.ceil(len(nights) / 5)]}
    by_name, parts = {night.run: night for night in nights}, []
    for key, top, bottom in zip(keys, (10, 195), (170, 355), strict=True):
        values = np.array([getattr(night, key) for night in nights], float)
        pinned = np.array([getattr(by_name.get(night.baseline or ""), key, None) for night in nights], float)
        low, high = (np.nanmin(values), np.nanmax(values)) if np.isfinite(values).any() else (0, 1)
        margin = 0.2 * (high - low) or 0.05 * high or 1
        axes = _Axes((-0.3, len(nights) - 0.7), (low - margin, high + margin), top, bottom)
        title = NAMES[key].title if key in NAMES else key.replace("_", " ").capitalize()
        steps, size = np.add.outer(places, (-0.5, 0.5)).ravel(), 4 if len(nights) < 60 else 2
        parts += [axes.grid("", title, dates if key == keys[1] else dict.fromkeys(dates, ""))]
        parts += [axes.line(places, values, _BLUES[2]), axes.line(steps, pinned.repeat(2), _INK, _DASHED)]
        parts += [
            axes.dots(places[own], values[own], tone, size) for own, tone in ((~failed, _BLUES[0]), (failed, _RED))
        ]
    return _svg(parts)


def over_steps(title: str, steps: Floats, values: Floats) -> bytes:
    axes = _Axes((0, 1.02 * max(steps.max(), 5)), (0, 1.1 * values.max() or 1), _TOP, HEIGHT - _BOTTOM)
    return _svg([axes.grid("Step", title), axes.line(steps, values, _BLUES[1]), axes.dots(steps, values, _BLUES[0], 3)])


def _ticks(low: float, high: float) -> dict[float, str]:
    """About five round numbers, with their text."""
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(step for step in (power, 2 * power, 5 * power, 10 * power) if (high - low) / step <= 6)
    return {n * step: f"{n * step:g}" for n in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)}


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{html.escape(text)}</text>'


def _svg(parts: Iterable[str]) -> bytes:
    style = f'font-family="system-ui, sans-serif" font-size="13" fill="{_INK}"'
    frame = f'xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}"'
    return f"<svg {frame} {style}>{''.join(parts)}</svg>".encode()
