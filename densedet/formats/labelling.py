"""Joining the entries of a label file to photos."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from densedet.boxes import Flags, Floats, Size, Targets
from densedet.errors import InputError
from densedet.formats.labels import LabelFrame, PhotoLabels
from densedet.storage.folders import PhotoIndex, spelling
from densedet.storage.images import Header


def match_photos(entries: Sequence[PhotoLabels], index: PhotoIndex) -> tuple[dict[str, PhotoLabels], list[PhotoLabels]]:
    """The entries by photo id and in id order, and those that fit no photo."""
    matched: dict[str, PhotoLabels] = {}
    missing = []
    for entry in entries:
        if (photo := index.only(entry.name, entry.origin)) is None:
            missing.append(entry)
        else:
            matched[photo] = _combined(matched[photo], entry, photo) if photo in matched else entry
    return dict(sorted(matched.items())), missing


def unify(entries: Sequence[PhotoLabels]) -> dict[str, PhotoLabels]:
    """As `match_photos` where there are no photos: each is known by the first spelling of its name."""
    first = {spelling(entry.name): entry.name.replace("\\", "/") for entry in reversed(entries)}
    return match_photos(entries, PhotoIndex(list(first.values())))[0]


def _combined(first: PhotoLabels, second: PhotoLabels, photo: str) -> PhotoLabels:
    """Two spellings of one name. Names in different folders are different photos, of which one is missing."""
    one, other = (entry.name.replace("\\", "/") for entry in (first, second))
    if first.declared != second.declared or not (PhotoIndex([one]).fits(other) or PhotoIndex([other]).fits(one)):
        raise InputError(
            f"{second.origin}: '{first.name}' and '{second.name}' look like two photos, but only {photo} fits. "
            "Add the other photo, or use one name and size."
        )
    targets = Targets.joined([first.targets, second.targets])
    return replace(first, targets=targets, scores=np.concatenate([first.scores, second.scores]))


def frame_of(entry: PhotoLabels, header: Header, fallback: LabelFrame | None) -> LabelFrame | None:
    """The frame that the boxes were drawn in, or None where nothing decides it."""
    if entry.declared not in (None, header.upright, header.stored):
        assert entry.declared is not None
        raise InputError(
            f"{entry.origin}: the labels give {entry.name} as {entry.declared.width} x {entry.declared.height} px, but "
            f"it is {header.upright.width} x {header.upright.height}. Use the photo that was labelled, or rescale "
            "its boxes and size."
        )
    if header.orientation == 1 or entry.relative or not entry.targets:
        return "upright"
    if entry.declared is not None and header.upright != header.stored:
        return "upright" if entry.declared == header.upright else "stored"
    return fallback


def upright_targets(entry: PhotoLabels, header: Header, frame: LabelFrame) -> Targets:
    """The boxes on the upright photo. With no declared size, one beyond the edge shows labels of another scale."""
    entry = entry.in_pixels(header.upright)
    boxes = header.boxes_upright(entry.targets.boxes) if frame == "stored" else entry.targets.boxes
    if entry.declared is None and (outside := beyond(boxes, header.upright)).any():
        box = ",".join(f"{corner:g}" for corner in entry.targets.boxes[outside][0])
        raise InputError(
            f"{entry.origin}: the box {box} lies outside {entry.name} ({header.upright.width} x "
            f"{header.upright.height} px). Use the photo at the size that was labelled, or correct the box."
        )
    return replace(entry.targets.oriented(**header.turns) if frame == "stored" else entry.targets, boxes=boxes)


def beyond(boxes: Floats, size: Size) -> Flags:
    """Which boxes lie wholly outside a photo. Overhanging its edge is normal."""
    return np.asarray(((boxes[:, :2] > size) | (boxes[:, 2:] < 0)).any(axis=1))
