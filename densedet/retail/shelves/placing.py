"""A gap that the survey did not find, put into one of a photo's rows."""

import numpy as np

from densedet.boxes import Floats
from densedet.retail.model import GapCandidate, ShelfPhoto, ShelfRow


def gap_at(photo: ShelfPhoto, box: Floats, missing_facings: int, confidence: float) -> GapCandidate:
    """In the nearest row."""
    x1, y1, x2, y2 = box.round(1).tolist()

    def distance(row: ShelfRow) -> float:
        floor = np.interp((x1 + x2) / 2, row.line[::2], row.line[1::2])
        return float(max(floor - y2, 5 * (y2 - floor)) + max(row.line[0] - x1, x2 - row.line[2], 0))

    row = min(photo.survey.rows, key=distance).row if photo.survey.rows else None
    beside = photo.boxes[photo.row_of == row]
    at_end = not ((beside[:, 0] < x1).any() and (beside[:, 2] > x2).any())
    return GapCandidate(row, (x1, y1, x2, y2), missing_facings, round(confidence, 3), at_end)
