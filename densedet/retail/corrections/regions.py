"""Regions in which nothing counts, in the other views of a visit and in those of later visits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from densedet.boxes import Floats, Size, as_boxes
from densedet.multiview.geometry import TwoView, inverse, share_in_view, warp_boxes
from densedet.retail.model import Box, PlacedPhoto, Realogram, Region, ShelfPhoto

_AT_RIM, _BEYOND = 0.02, 0.5
"""As shares of a photo's size: a region that reaches its top or bottom goes on so far, since the next is framed
otherwise. Sideways it does not, since other shelves may follow."""


def drawn(box: Box, photo: Size) -> Box | None:
    """The region that a person means by a box. None if it lies outside the photo."""
    x1, y1, x2, y2 = box
    if not share_in_view(as_boxes([box]), photo)[0]:
        return None
    top = -_BEYOND * photo.height if y1 < _AT_RIM * photo.height else y1
    return x1, top, x2, (1 + _BEYOND) * photo.height if y2 > (1 - _AT_RIM) * photo.height else y2


def carried(box: Box, link: TwoView, other: Size) -> Box | None:
    """The region in the link's second photo, which is of the size `other`. None if that does not show it."""
    there = _near(link.warp(as_boxes([box])), other)
    return tuple(there[0].tolist()) if share_in_view(there, other)[0] else None


def in_other_views(realogram: Realogram, photo: PlacedPhoto, box: Box) -> Iterator[tuple[str, Floats]]:
    """A box of the photo, as 1 x 4, in itself and in each other photo of its section that shows some of it."""
    yield photo.content, as_boxes([box])
    for other in (each for each in realogram.sections[photo.section - 1].photos if each is not photo):
        there = _near(warp_boxes(as_boxes([box]), inverse(other.to_section) @ photo.to_section), other.size)
        if share_in_view(there, other.size)[0]:
            yield other.content, there


def with_ignored(
    photos: Mapping[str, ShelfPhoto], first: Realogram, regions: Mapping[str, Sequence[Region]]
) -> dict[str, ShelfPhoto]:
    """Each with its own regions, and with those of other views that it lacks. `first` is their fusion."""
    shown = {key: {region.correction: region for region in regions.get(key, ())} for key in photos}
    for key, region in ((key, region) for key, own in regions.items() for region in own):
        for other, there in in_other_views(first, first.photos[key], region.box):
            shown[other].setdefault(region.correction, region.but(box=tuple(there[0].tolist())))
    return {key: replace(photo, ignored=tuple(shown[key].values())) for key, photo in photos.items()}


def _near(boxes: Floats, photo: Size) -> Floats:
    """Cut to the photo's surroundings, since a homography sends far points anywhere."""
    return np.asarray(boxes.clip(-np.tile(photo, 2), 2 * np.tile(photo, 2)))
