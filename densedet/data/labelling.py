"""Joining a label file to the photos on disk."""

from dataclasses import replace

import numpy as np

from densedet.boxes import Flags, Floats, Size, Targets
from densedet.data.folders import PhotoIndex, visible_files
from densedet.data.formats import sku110k
from densedet.data.formats.labels import LabelFrame, Labels, PhotoLabels
from densedet.data.images import Header
from densedet.data.location import Location
from densedet.errors import InputError, some_of


def read_labels(path: Location) -> Labels:
    """Read a label file, or the only one in a folder."""
    if path.is_dir():
        files = sorted(str(path / file) for file in visible_files(path) if file.lower().endswith(".csv"))
        if len(files) != 1:
            raise InputError(f"{path} holds {len(files)} CSV files. Give --labels one file. {some_of(files)}".strip())
        path = Location(files[0])
    elif not path.is_file():
        raise InputError(f"There is no label file at {path}. Check --labels.")
    return sku110k.read_labels(path)


def match_photos(labels: Labels, ids: list[str], folder: Location) -> dict[str, PhotoLabels]:
    """The labels of each photo that they name, by photo id and in id order."""
    index = PhotoIndex(ids)
    matched: dict[str, PhotoLabels] = {}
    missing = []
    for entry in labels.photos:
        match index.fits(entry.name):
            case []:
                missing.append(entry)
            case [photo] if photo in matched:
                matched[photo] = _combined(matched[photo], entry, photo)
            case [photo]:
                matched[photo] = entry
            case several:
                raise InputError(f"{entry.origin}: '{entry.name}' fits {some_of(several)}. Add its folder to the name.")
    if missing:
        names = some_of([entry.name for entry in missing])
        raise InputError(f"{missing[0].origin}: {folder} lacks {names}. Add what is missing, or remove those rows.")
    return dict(sorted(matched.items()))


def _combined(first: PhotoLabels, second: PhotoLabels, photo: str) -> PhotoLabels:
    """Two spellings of one name. Names in different folders are different photos, of which one is missing."""
    one, other = (entry.name.replace("\\", "/") for entry in (first, second))
    if first.declared != second.declared or not (PhotoIndex([one]).fits(other) or PhotoIndex([other]).fits(one)):
        raise InputError(
            f"{second.origin}: '{first.name}' and '{second.name}' look like two photos, but only {photo} fits. "
            "Add the other photo, or use one name and size."
        )
    return replace(first, targets=Targets.joined([first.targets, second.targets]))


def frame_of(entry: PhotoLabels, header: Header, fallback: LabelFrame | None) -> LabelFrame | None:
    """The frame that the boxes were drawn in, or None where nothing decides it."""
    if entry.declared not in (None, header.upright, header.stored):
        assert entry.declared is not None
        raise InputError(
            f"{entry.origin}: the labels give {entry.name} as {entry.declared.width} x {entry.declared.height} px, but "
            f"it is {header.upright.width} x {header.upright.height}. Use the photo that was labelled, or rescale "
            "its boxes and size."
        )
    if header.orientation == 1 or not entry.targets:
        return "upright"
    if entry.declared is not None and header.upright != header.stored:
        return "upright" if entry.declared == header.upright else "stored"
    return fallback


def upright_targets(entry: PhotoLabels, header: Header, frame: LabelFrame) -> Targets:
    """The boxes on the upright photo. With no declared size, one beyond the edge shows labels of another scale."""
    boxes = header.boxes_upright(entry.targets.boxes) if frame == "stored" else entry.targets.boxes
    if entry.declared is None and (outside := beyond(boxes, header.upright)).any():
        box = ",".join(f"{corner:g}" for corner in entry.targets.boxes[outside][0])
        raise InputError(
            f"{entry.origin}: the box {box} lies outside {entry.name} ({header.upright.width} x "
            f"{header.upright.height} px). Use the photo at the size that was labelled, or correct the box."
        )
    return replace(entry.targets, boxes=boxes)


def beyond(boxes: Floats, size: Size) -> Flags:
    """Which boxes lie wholly outside a photo. Overhanging its edge is normal."""
    return np.asarray(((boxes[:, :2] > size) | (boxes[:, 2:] < 0)).any(axis=1))
