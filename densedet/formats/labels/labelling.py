"""Putting labels on photos: which photo each one means, and in which frame its boxes were drawn."""

import math
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from densedet.boxes import Ints, Size, Targets, beyond
from densedet.errors import InputError, PhotoError, some_of
from densedet.formats.labels.box_file import BoxFile
from densedet.formats.labels.categories import DEFAULT_CLASS
from densedet.formats.labels.reading import read_labels
from densedet.formats.names import Entry, PhotoIndex, match_photos, path_of, upload_spelling
from densedet.formats.parse_report import ParseReport
from densedet.media.images import Header
from densedet.options.files import LabelFrame, LabelledPhotos
from densedet.progress import track
from densedet.storage.folders import photo_id
from densedet.storage.headers import header_of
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
    understood: ParseReport


class Labelling:
    """Which photos the labels name. Without labels, all are taken."""

    def __init__(self, labels: BoxFile | None, folder: Location, ids: Sequence[str], options: LabelledPhotos) -> None:
        self._labels, self._options = labels, options
        self._entries = (
            {ids[place]: entry for place, entry in _match(labels, folder, ids, options).items()} if labels else {}
        )
        self.names = list(self._entries if labels else ids)
        """In the order of `ids`."""
        self.classes = (labels.classes.names or (DEFAULT_CLASS,)) if labels else ()
        self.understood = ParseReport()
        if labels:
            not_named, absent = len(ids) - len(self.names), len(labels.photos) - len(self.names)
            counts = {
                "labelled": len(self.names),
                "not_labelled_and_left_out": not_named,
                "labelled_but_absent": absent,
            }
            self.understood = labels.understood | ParseReport(photos=counts)

    def used_classes(self) -> set[int]:
        """The numbers of the classes that have a box."""
        return set(self._labels.classes.used) if self._labels else set()

    def placed(self, headers: Mapping[str, Header | str]) -> tuple[list[Photo], ParseReport]:
        """The photos that have a header, or a text that says why not, with their boxes as the model sees them."""
        labels, options = self._labels, self._options
        headers = {name: headers[name] for name in self.names if name in headers}
        photos = [_photo(name, header, options) for name, header in headers.items()]
        turned = sum(isinstance(header, Header) and header.orientation != 1 for header in headers.values())
        rotation = {"with_exif_rotation_ignored" if options.ignore_exif_rotation else "turned_upright": turned}
        if labels is None:
            return photos, ParseReport(photos=rotation)

        rows, undecided, overruled = labels.rows_by_photo(), [], []
        for place, (name, header) in enumerate(headers.items()):
            entry, own = labels.photos[self._entries[name]], rows[self._entries[name]]
            if isinstance(header, str):
                targets = labels.in_pixels(own, entry.size)
                photos[place] = replace(photos[place], size=entry.size or Size(0, 0), targets=targets)
            elif (frame := _frame(labels, entry, header, options)) or not len(own):
                targets = _targets(labels, entry, own, header, frame or "upright", options)
                photos[place] = replace(photos[place], targets=targets)
                if header.orientation != 1 and options.label_frame not in (None, frame):
                    overruled.append(photos[place].id)
            else:
                undecided.append(photos[place].id)
        if undecided:
            raise InputError(
                f"These photos carry an EXIF rotation, and their labels do not show whether the boxes were drawn "
                f"before or after it: {some_of(undecided)}. Pass --label-frame upright (as a viewer shows them) or "
                "stored. If the rotation itself is false, pass --ignore-exif-rotation."
            )
        warning = f"--label-frame is not applied to {some_of(overruled)}: the size in the labels shows the other frame."
        return photos, ParseReport(photos=rotation, warnings=(warning,) if overruled else ())


def label_photos(folder: Location, ids: Sequence[str], options: LabelledPhotos) -> Labelled:
    """The photos that `options.labels` names, or all of them where there are no labels. Only headers are read."""
    labels = read_labels(options.labels, options, polygons=True) if options.labels else None
    labelling = Labelling(labels, folder, ids, options)
    names = labelling.names
    headers = track(in_threads(lambda name: _header(folder, name), names), "Checking photos", len(names))
    photos, understood = labelling.placed(dict(zip(names, headers, strict=True)))
    return Labelled(photos, labelling.classes, len(ids) - len(names), labelling.understood | understood)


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
