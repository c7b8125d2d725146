"""Corrections of gaps, and what an added facing or an ignored region does to one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from densedet.boxes import Flags, Floats, areas_of, as_boxes, median
from densedet.multiview.geometry import covered
from densedet.retail.corrections.outcomes import Outcome
from densedet.retail.corrections.regions import in_other_views
from densedet.retail.fusion.tracks import same_holes
from densedet.retail.model import CERTAIN, Correction, GapCandidate, Observation, Realogram, Region, ShelfPhoto
from densedet.retail.shelves.gaps import unoccupied
from densedet.retail.shelves.placing import gap_at


def decide_gaps(
    photos: Mapping[str, ShelfPhoto], first: Realogram, corrections: Sequence[Correction]
) -> tuple[dict[str, ShelfPhoto], list[Outcome]]:
    """The photos with the gaps that their corrections leave, in each view that `first`, their fusion, has of them."""
    photos, outcomes = dict(photos), list[Outcome]()
    for key, placed in first.photos.items():
        for box in photos[key].boxes[photos[key].decided == "add_product"]:
            for other, there in in_other_views(first, placed, tuple(box)):
                photos[other] = _with_gaps(photos[other], list(_beside(photos[other].survey.gaps, there)))
    later: list[tuple[str, Floats]] = []
    for each in reversed([each for each in corrections if each.box and each.action in ("add_gap", "not_gap")]):
        photo, box = photos[each.content], each.boxes
        if photo.ignores(box)[0] or any(key == each.content and same_holes(box, own)[0, 0] for key, own in later):
            outcomes.append(Outcome(each.id, "overruled"))
            continue
        later += (views := list(in_other_views(first, first.photos[each.content], tuple(box[0]))))
        if each.action == "not_gap":
            fits = _deny(photos, first, each, views)
        elif fits := bool(areas_of(inside := box.clip(0, (*photo.size, *photo.size)))[0]):
            photos[each.content] = _with_certain(photo, inside)
        outcomes += [Outcome(each.id, "applied")] * fits
    kept = {key: ~photo.ignores(photo.gap_boxes) for key, photo in photos.items()}
    return {key: _only(photo, kept[key]) for key, photo in photos.items()}, outcomes


def denials(photo: ShelfPhoto, boxes: Floats) -> Flags:
    """Boxes x the photo's `denied` regions: whether a gap there is one that a person has denied."""
    return same_holes(boxes, as_boxes([region.box for region in photo.denied]))


def _deny(photos: dict[str, ShelfPhoto], first: Realogram, said: Correction, views: list[tuple[str, Floats]]) -> bool:
    """Takes a gap out of the photos. Returns whether they had one there."""
    box, photo = said.boxes, photos[said.content]
    meant = {Observation.of(said.content, own) for own in photo.gap_boxes[same_holes(box, photo.gap_boxes)[0]]}
    meant.update(*(gap.observations for gap in first.gaps if meant.intersection(gap.observations)))
    fits = False
    for key, there in views:
        photo = photos[key]
        gone = same_holes(there, photo.gap_boxes)[0]
        gone |= np.array([Observation(key, gap.box) in meant for gap in photo.survey.gaps], bool)
        gone &= np.array([gap.confidence < CERTAIN for gap in photo.survey.gaps], bool)
        faint = tuple(own for own in photo.survey.faint_gaps if not same_holes(there, as_boxes([own]))[0, 0])
        denied = (*photo.denied, Region(said.id, tuple(there[0].tolist())))
        photos[key] = _only(replace(photo, denied=denied, survey=photo.survey.but(faint_gaps=faint)), ~gone)
        fits |= bool(gone.any())
    return fits


def _with_certain(photo: ShelfPhoto, box: Floats) -> ShelfPhoto:
    """The person's box takes the place of the photo's own gaps there. One that it only confirms stays as it is."""
    gaps, same = list(photo.survey.gaps), same_holes(box, photo.gap_boxes)[0]
    confirmed = same & (
        np.minimum(covered(photo.gap_boxes, box), [covered(box, own[None])[0] for own in photo.gap_boxes]) > 0.9
    )
    if confirmed.any():
        gap = gaps[confirmed.argmax()].but(confidence=CERTAIN)
    else:
        gap = gap_at(photo, box[0], 1, CERTAIN)
        beside = own if len(own := photo.boxes[photo.row_of == gap.row]) else photo.boxes
        if len(beside):
            gap = gap.but(
                missing_facings=max(round((box[0, 2] - box[0, 0]) / max(median(beside[:, 2] - beside[:, 0]), 1)), 1)
            )
    return _with_gaps(photo, [gap, *_only(photo, ~same).survey.gaps])


def _beside(gaps: Sequence[GapCandidate], facing: Floats) -> Iterator[GapCandidate]:
    """What is left of the gaps where a facing, 1 x 4, stands."""
    for gap in gaps:
        x1, y1, x2, y2 = gap.box
        if not same_holes(facing, as_boxes([gap.box]))[0, 0]:
            yield gap
            continue
        for left, right in unoccupied(x1, x2, facing):
            if right - left > 0.7 * (room := (x2 - x1) / gap.missing_facings) and gap.missing_facings > 1:
                missing = min(round((right - left) / room), gap.missing_facings - 1)
                yield gap.but(box=(round(left, 1), y1, round(right, 1), y2), missing_facings=missing)


def _only(photo: ShelfPhoto, kept: Flags) -> ShelfPhoto:
    return _with_gaps(photo, [gap for gap, stays in zip(photo.survey.gaps, kept, strict=True) if stays])


def _with_gaps(photo: ShelfPhoto, gaps: Sequence[GapCandidate]) -> ShelfPhoto:
    return replace(photo, survey=photo.survey.but(gaps=tuple(gaps)))
