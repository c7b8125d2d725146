"""Settling what the four numbers of a `bbox` mean. They are corners in some data sets, and sizes in others."""

from collections.abc import Callable

import numpy as np

from densedet.boxes import Floats, Ints, areas_of
from densedet.errors import InputError
from densedet.formats.columns import CORNER_AND_SIZE, CORNERS, LAYOUTS, corners

Layout = tuple[str, ...]
_CROWDED = 8
"""So many boxes in one photo are never all wider and taller than their distance from its top left corner."""
_MOST_MISFITS, _SAMPLED = 0.2, 200_000


def are_shares(numbers: Floats) -> bool:
    return bool(len(numbers) and np.nanmax(numbers, initial=0) <= 1.01)


def settle(
    numbers: Floats,
    owners: Ints,
    areas: Floats | None,
    extents: Floats,
    measure: Callable[[], Floats],
    *,
    name: str,
    origin: str,
    option: str,
) -> Layout:
    """The layout of N x 4 `numbers`. Raises `InputError`, which names `option`, where they do not tell it.

    `extents` has the width and height of each box's photo, and infinity where they are unknown. `measure` gives them
    from some of the photos themselves, and is called only if all else leaves a doubt.
    """
    if not len(numbers):
        return CORNERS
    shares = are_shares(numbers)
    if shares:
        extents = np.ones_like(extents)
    left = _fitting(numbers, extents, None if shares else areas)
    if CORNERS in left and np.bincount(owners).max() >= _CROWDED:
        left = [CORNERS]
    if len(left) > 1 and np.isinf(extents).all():
        left = _fitting(numbers, extents := measure(), areas)
    if len(left) == 1 and not (shares and left == [CORNERS]):  # as shares, TensorFlow's corners start with y
        return left[0]
    # Centres are rare in pixels, and Hugging Face's `objects` are by its own account as COCO's.
    is_usual = CORNERS not in left or (name == "objects.bbox" and np.isfinite(extents).any())
    if CORNER_AND_SIZE in left and is_usual and not shares:
        return CORNER_AND_SIZE
    ways = [*left, *[("y1", "x1", "y2", "x2")] * (CORNERS in left and shares)]
    fault = "can be read in several ways" if ways else "does not fit its photos as corners, nor as a place and a size"
    options = " or ".join(f"{option} {','.join(way)}" for way in ways or LAYOUTS)
    raise InputError(f"{origin}: {name} {fault}. Say what its four numbers are, with {options}.")


def _fitting(numbers: Floats, extents: Floats, areas: Floats | None) -> list[Layout]:
    """The layouts that leave about the fewest boxes impossible. A few are in any large set."""
    some = slice(None, None, len(numbers) // _SAMPLED + 1)
    numbers, extents = numbers[some], extents[some]
    readings: dict[Layout, Floats] = {layout: corners(numbers, layout) for layout in LAYOUTS}
    if areas is not None:  # that of a mask agrees with no reading, and then tells nothing
        agreeing = {
            each: boxes
            for each, boxes in readings.items()
            if np.isclose(areas_of(boxes), areas[some], 0.02).mean() > 0.9
        }
        readings = agreeing or readings
    misfits = {layout: _impossible(boxes, extents).mean() for layout, boxes in readings.items()}
    most = min(2 * min(misfits.values()) + 0.002, _MOST_MISFITS)
    return [layout for layout, share in misfits.items() if share <= most]


def _impossible(boxes: Floats, extents: Floats) -> np.ndarray:
    """Which boxes are inverted, or have a fifth of their width or height outside their photo."""
    slack = (boxes[:, 2:] - boxes[:, :2]) / 5
    return np.asarray(((slack < 0) | (boxes[:, :2] < -slack) | (boxes[:, 2:] > extents + slack)).any(axis=1))
