"""The peaks of a heatmap, all of them: their number follows the scene. Positions are in cells."""

from typing import NamedTuple

import numpy as np

from densedet.boxes import Floats
from densedet.compiled import compiled

_PER_CELL = 2
"""`mass_table` resolves half a cell."""


class Peaks(NamedTuple):
    points: Floats
    """x and y, with the predicted offset."""
    scores: Floats
    embeddings: Floats
    """No columns where the head predicts none."""


def highest_nearby(heat: Floats) -> Floats:
    """Within each cell's 3 x 3 window."""
    padded = np.pad(heat, 1)
    across = np.maximum(np.maximum(padded[:, :-2], padded[:, 2:]), padded[:, 1:-1])
    return np.maximum(np.maximum(across[:-2], across[2:]), across[1:-1])


def find_peaks(heat: Floats, extras: Floats, floor: float) -> Peaks:
    rows, columns = np.nonzero((heat == highest_nearby(heat)) & (heat > floor))
    own = extras[rows, columns]
    return Peaks(np.column_stack([columns, rows]) + own[:, :2], heat[rows, columns], own[:, 2:].copy())


def mass_table(peaks: Peaks, shape: tuple[int, ...]) -> Floats:
    """Running sums of the squared scores, from which `mass_in` reads any rectangle at once."""
    table = np.zeros((shape[0] * _PER_CELL + 1, shape[1] * _PER_CELL + 1))
    columns, rows = (peaks.points * _PER_CELL + 1).clip(1, np.array(table.shape[::-1]) - 1).astype(int).T
    np.add.at(table, (rows, columns), peaks.scores**2)
    return table.cumsum(0).cumsum(1)


@compiled
def mass_in(table: Floats, left: float, top: float, right: float, bottom: float) -> float:
    rows, columns = table.shape[0] - 1, table.shape[1] - 1
    x1, x2 = int(min(max(left * _PER_CELL, 0), columns - 1)), int(min(max(right * _PER_CELL + 1, 1), columns))
    y1, y2 = int(min(max(top * _PER_CELL, 0), rows - 1)), int(min(max(bottom * _PER_CELL + 1, 1), rows))
    return float(table[y2, x2] - table[y1, x2] - table[y2, x1] + table[y1, x1])
