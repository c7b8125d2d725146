"""Corrections of facings: naming one, removing one and adding one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from densedet.boxes import Detections, Floats, areas_of, as_boxes
from densedet.multiview.geometry import shared_sides
from densedet.retail.corrections.outcomes import Outcome
from densedet.retail.model import CERTAIN, Box, Correction, Realogram, ShelfPhoto, lasting_id
from densedet.retail.shelves.rows import row_numbers

OF_FACINGS = ("name", "not_product", "add_product")
_ADDED = 1 << 24
"""From this place on, a photo's detections are a person's."""


class FitThresholds(NamedTuple):
    iou: float = 0.45
    """From this, a correction's box means a facing. Another model draws it a little otherwise."""


FIT = FitThresholds()


def fitting(box: Box | None, boxes: Floats) -> int | None:
    """The place among N x 4 boxes of the one that a correction's means, if any."""
    if not box or not len(boxes):
        return None
    shared = np.multiply(*shared_sides(own := as_boxes([box]), boxes))[0]
    iou = shared / (areas_of(own) + areas_of(boxes) - shared)
    return int(iou.argmax()) if iou.max() >= FIT.iou else None


def with_added(photo: ShelfPhoto, corrections: Sequence[Correction], detections: Detections) -> ShelfPhoto:
    """With the facings that its corrections add, or name although they score too little. Those cannot be outvoted."""
    for each in (each for each in corrections if each.action in ("name", "add_product")):
        if fitting(each.box, photo.boxes) is None:
            if each.action == "add_product":
                box = np.clip(each.box or (), 0, (*photo.size, *photo.size))
                photo = _with_one(photo, Detections.of([box], [CERTAIN]), _ADDED + lasting_id(each.box) % _ADDED)
            elif (faint := fitting(each.box, detections.boxes)) is not None:
                photo = _with_one(photo, detections[faint : faint + 1], faint)
        if (at := fitting(each.box, photo.boxes)) is not None:
            photo = replace(photo, decided=np.where(np.arange(len(photo.boxes)) == at, each.action, photo.decided))
    return photo


def _with_one(photo: ShelfPhoto, one: Detections, detection: int) -> ShelfPhoto:
    if not areas_of(one.boxes)[0]:  # it lies outside the photo
        return photo
    row = row_numbers(one.boxes, [np.reshape(row.line, (2, 2)) for row in photo.survey.rows]) + 1
    values = (one.boxes, one.scores, one.labels, row, [None], [np.nan], [detection], [None])
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(photo, name), own]) for name, own in zip(photo.ARRAYS, values, strict=True)
    }
    return replace(photo, rivals=[*photo.rivals, ()], **arrays)


def decide_facings(
    photos: Mapping[str, ShelfPhoto], first: Realogram, corrections: Sequence[Correction]
) -> tuple[dict[str, ShelfPhoto], list[Outcome]]:
    """The photos with their facings named or removed, in each view that `first`, their fusion, has of them."""
    # One that the other views outvote is a track of its own.
    tracks = {
        key: np.where(own.facing, own.facing, lasting_id(key) + own.detection) for key, own in first.photos.items()
    }
    ignored = {track for key, own in photos.items() for track in tracks[key][own.ignores(own.boxes)].tolist()}
    said: dict[int, list[Correction]] = {}
    for each in (each for each in corrections if each.action in OF_FACINGS):
        if (at := fitting(each.box, photos[each.content].boxes)) is not None:
            said.setdefault(int(tracks[each.content][at]), []).append(each)
    holding = {track: _holding(own) for track, own in said.items() if track not in ignored}
    applied = {each.id for own in holding.values() for each in own}

    def decided(photo: ShelfPhoto, own: list[int]) -> ShelfPhoto:
        actions, products, scores = np.full(len(own), None), photo.products.copy(), photo.product_scores.copy()
        rivals = list(photo.rivals)
        for at, each in ((at, each) for at, track in enumerate(own) for each in holding.get(track, ())):
            actions[at] = actions[at] or each.action
            if each.value:
                products[at], scores[at], rivals[at] = each.value, CERTAIN, (each.value,)
        photo = replace(photo, decided=actions, products=products, product_scores=scores, rivals=rivals)
        return photo.only((actions != "not_product") & ~np.isin(own, list(ignored)))

    outcomes = [
        Outcome(each.id, "applied" if each.id in applied else "overruled") for own in said.values() for each in own
    ]
    return {key: decided(photo, tracks[key].tolist()) for key, photo in photos.items()}, outcomes


def _holding(said: Sequence[Correction]) -> list[Correction]:
    """Of those about one facing: the last removal, or else the last addition and the last name since any removal."""
    since: list[Correction] = []
    for each in said:
        is_fresh = "not_product" in (each.action, *(own.action for own in since))
        since = [*(own for own in since if own.action == "add_product" != each.action and not is_fresh), each]
    return since
