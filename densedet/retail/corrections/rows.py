"""A photo's rows, once corrections have changed what stands on them."""

from dataclasses import replace

import numpy as np

from densedet.boxes import Floats, as_boxes
from densedet.retail.model import ShelfPhoto, ShelfRow
from densedet.retail.shelves.rows import count_levels, occupancy_of


def with_rows_counted(photo: ShelfPhoto, before: ShelfPhoto) -> ShelfPhoto:
    """`before` is the photo as it was surveyed. A row with nothing left on it is no row."""
    survey = photo.survey
    if not survey.rows or (survey.gaps == before.survey.gaps and np.array_equal(photo.row_of, before.row_of)):
        return photo
    rows, numbers = list[ShelfRow](), np.zeros(len(survey.rows) + 1, np.int64)
    for row in survey.rows:
        facings, gaps = (
            int((photo.row_of == row.row).sum()),
            as_boxes([gap.box for gap in survey.gaps if gap.row == row.row]),
        )
        if facings or len(gaps):
            numbers[row.row] = len(rows) + 1
            occupancy = None if row.occupancy is None else occupancy_of(_edge(row.line), gaps, facings)
            rows.append(row.but(row=len(rows) + 1, facings=facings, occupancy=occupancy))
    levels = (
        survey.levels
        if len(rows) == len(survey.rows)
        else len(rows) and count_levels([_edge(row.line) for row in rows])
    )
    renumbered = tuple(gap.but(row=int(numbers[gap.row or 0]) or None) for gap in survey.gaps)
    return replace(
        photo, row_of=numbers[photo.row_of], survey=survey.but(rows=tuple(rows), gaps=renumbered, levels=levels)
    )


def _edge(line: tuple[float, ...]) -> Floats:
    return np.reshape(line, (2, 2))
