"""Putting labels on the photos of a folder: which photo each one means, and in which frame its boxes were drawn."""

import math
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, replace

from densedet.boxes import Ints, Size, Targets, beyond
from densedet.errors import InputError, PhotoError, some_of
from densedet.formats.box_file import BoxFile
from densedet.formats.categories import DEFAULT_CLASS
from densedet.formats.names import Entry, PhotoIndex, match_photos, path_of, upload_spelling
from densedet.formats.reading import read_labels
from densedet.formats.understood import Understood
from densedet.options.files import LabelFrame, LabelledPhotos
from densedet.progress import track
from densedet.storage.folders import photo_id
from densedet.storage.headers import header_of
from densedet.storage.images import Header
from densedet.storage.location import Location
from densedet.storage.photos import Photo
from densedet.threads import in_threads


@dataclass(frozen=True)
class Labelled:
    photos: list[Photo]
    """In the order of the ids. Sizes and boxes are those of the photo as the model sees it."""
    classes: tuple[str, ...]
    not_named: int
    """How many photos were left out because the labels do not name them."""
    understood: Understood


def label_photos(folder: Location, ids: Sequence[str], options: LabelledPhotos) -> Labelled:
    """The photos that `options.labels` names, or all of them where there are no labels. Only headers are read."""
    labels = read_labels(options.labels, options, polygons=True) if options.labels else None
    entries = _match(labels, folder, ids, options) if labels else {}
    names = [ids[place] for place in entries] if labels else ids
    headers = list(track(in_threads(lambda name: _header(folder, name), names), "Checking photos", len(names)))
    photos = [_photo(name, header, options) for name, header in zip(names, headers, strict=True)]

    turned = sum(isinstance(header, Header) and header.orientation != 1 for header in headers)
    rotation = {"with_exif_rotation_ignored" if options.ignore_exif_rotation else "turned_upright": turned}
    if labels is None:
        return Labelled(photos, (), 0, Understood(photos=rotation))

    rows, undecided, overruled = labels.rows_by_photo(), [], []
    for place, (entry, header) in enumerate(zip(entries.values(), headers, strict=True)):
        if isinstance(header, str):
            size = labels.photos[entry].size
            photos[place] = replace(photos[place], size=size or Size(0, 0), targets=labels.in_pixels(rows[entry], size))
        elif (frame := _frame(labels, labels.photos[entry], header, options)) or not len(rows[entry]):
            targets = _targets(labels, labels.photos[entry], rows[entry], header, frame or "upright", options)
            photos[place] = replace(photos[place], targets=targets)
            if header.orientation != 1 and options.label_frame not in (None, frame):
                overruled.append(photos[place].id)
        else:
            undecided.append(photos[place].id)
    if undecided:
        raise InputError(
            f"These photos carry an EXIF rotation, and their labels do not show whether the boxes were drawn before "
            f"or after it: {some_of(undecided)}. Pass --label-frame upright (as a viewer shows them) or stored. If "
            "the rotation itself is false, pass --ignore-exif-rotation."
        )

    not_named, absent = len(ids) - len(photos), len(labels.photos) - len(photos)
    counts = {"labelled": len(photos), "not_labelled_and_left_out": not_named, "labelled_but_absent": absent}
    warning = f"--label-frame is not applied to {some_of(overruled)}: the size in the labels shows the other frame."
    understood = labels.understood | Understood(photos=counts | rotation, warnings=(warning,) if overruled else ())
    return Labelled(photos, labels.classes.names or (DEFAULT_CLASS,), not_named, understood)


def _match(labels: BoxFile, folder: Location, ids: Sequence[str], options: LabelledPhotos) -> dict[int, int]:
    known = _located(labels, folder, ids)
    index = PhotoIndex([(name, *filter(None, [upload_spelling(name, labels.photos)])) for name in ids])
    entries = match_photos(labels.photos, index, known)

    matched = set(entries.values())
    missing = [entry for place, entry in enumerate(labels.photos) if place not in matched]
    if missing and not (options.only_present and entries):
        mend = "Add what is missing, or pass --only-present to leave those labels out" if entries else "Check the paths"
        raise InputError(f"{missing[0].origin}: {folder} lacks {some_of([entry.name for entry in missing])}. {mend}.")
    return entries


def _located(labels: BoxFile, folder: Location, ids: Sequence[str]) -> dict[int, int]:
    """The photo of each entry whose name is a path to it. The folder that most such paths start from comes first."""
    root, beside = folder.absolute().joined("."), Location(labels.understood.files[0].path).absolute().parent
    by_location = {f"{root}/{name}": place for place, name in enumerate(ids)}
    readings = []
    for start in (beside, root.parent, root, Location("/")):  # Label Studio's local files start at the disk's root
        paths = (entry.file.joined(".") if entry.file else start.joined(path_of(entry.name)) for entry in labels.photos)
        readings.append({place: by_location[path.uri] for place, path in enumerate(paths) if path.uri in by_location})
        if len(readings[-1]) == len(labels.photos):
            break
    return dict(ChainMap(*sorted(readings, key=len, reverse=True)))


def _header(folder: Location, name: str) -> Header | str:
    """Or why there is none."""
    if fault := photo_id(name)[1]:
        return fault
    try:
        return header_of(folder / name)
    except PhotoError as error:
        return str(error)


def _photo(name: str, header: Header | str, options: LabelledPhotos) -> Photo:
    if isinstance(header, str):
        return Photo(photo_id(name)[0], Size(0, 0), error=header)
    return Photo(name, header.stored if options.ignore_exif_rotation else header.upright)


def _frame(labels: BoxFile, entry: Entry, header: Header, options: LabelledPhotos) -> LabelFrame | None:
    """The frame that the boxes were drawn in: by their declared size, the user's word, or the format's custom."""
    if entry.size and not any(_fits(entry.size, size, labels) for size in (header.upright, header.stored)):
        raise InputError(
            f"{entry.origin}: the labels give {entry.name} as {entry.size.width} x {entry.size.height} px, but it is "
            f"{header.upright.width} x {header.upright.height}. Use the photo that was labelled, or rescale its "
            "boxes and size."
        )
    if header.orientation == 1:
        return "upright"
    if entry.size and header.upright != header.stored:
        landscape = entry.size.width > entry.size.height
        return "upright" if landscape == (header.upright.width > header.upright.height) else "stored"
    return options.label_frame or ("stored" if options.ignore_exif_rotation else labels.frame)


def _fits(declared: Size, size: Size, labels: BoxFile) -> bool:
    """Shares also fit a resized copy, but not one that was turned or cut."""
    shape = declared.width * size.height, declared.height * size.width
    return math.isclose(*shape, rel_tol=0.02) if labels.relative else declared == size


def _targets(
    labels: BoxFile, entry: Entry, rows: Ints, header: Header, frame: LabelFrame, options: LabelledPhotos
) -> Targets:
    """The boxes on the photo as the model sees it. With no declared size, one beyond the edge shows another scale."""
    size = header.upright if frame == "upright" else header.stored
    targets = labels.in_pixels(rows, size)
    if not (entry.size or labels.relative) and (outside := beyond(targets.boxes, size)).any():
        row = outside.argmax()
        box = ",".join(f"{corner:g}" for corner in targets.boxes[row])
        raise InputError(
            f"{labels.origin_of(rows[row])}: the box {box} lies outside {entry.name} ({size.width} x {size.height} "
            "px). Use the photo at the size that was labelled, or correct the box."
        )
    if (frame == "stored") == options.ignore_exif_rotation:
        return targets
    turn = header.inverse if options.ignore_exif_rotation else header
    return replace(targets.oriented(**turn.turns), boxes=turn.boxes_upright(targets.boxes))
