"""Joining someone's predictions to their labels: photos, classes and scale. The photos themselves are not needed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from densedet.boxes import Detections, Size
from densedet.errors import InputError, PhotoError, some_of
from densedet.formats.labels.box_file import BoxFile, Source
from densedet.formats.labels.categories import DEFAULT_CLASS, Classes
from densedet.formats.labels.classes import ClassMap
from densedet.formats.labels.plausibility import Overlay
from densedet.formats.labels.reading import read_boxes, read_labels
from densedet.formats.names import Entry, PhotoIndex, look_alikes, match_photos, number_in, upload_spelling
from densedet.formats.parse_report import ParseReport
from densedet.options.files import ScoreJob
from densedet.storage.location import Location
from densedet.storage.photos import Photo

UNKNOWN = Size(0, 0)
_NONE_FITS = "No name fits, so --skip-unknown-photos would leave nothing. Check the split, and name the photos alike"
Entries = dict[int, int]
"""For each labelled photo that has predictions, its entry among them. Both are places in `BoxFile.photos`."""


@dataclass(frozen=True)
class Paired:
    photos: list[tuple[Photo, Detections]]
    """Every labelled photo, in the order that breaks ties between equal scores: by COCO's id, or else by name."""
    classes: tuple[str, ...]
    """What the class numbers of both sides mean: the labels' classes, then those that only the predictions have."""
    labelled_classes: tuple[str, ...]
    understood: ParseReport
    originals: tuple[Location, Location] | None
    """The labels and the predictions, if both are COCO and pycocotools can be given them as they are."""


def pair_files(job: ScoreJob) -> Paired:
    labels = read_labels(job.labels, job)
    source = Source(job.predictions, "predictions", job.prediction_format, job.prediction_columns, None, job.encoding)
    predictions = read_boxes(source)

    entries, by_number = _match(labels.photos, predictions.photos)
    understood = labels.understood | predictions.understood | _account_for_photos(labels, predictions, entries, job)
    sizes = _sizes(labels, predictions, entries, job)
    understood |= Overlay(labels, predictions, source, entries, sizes).check(by_number)

    predicted = _predicted_classes(labels, predictions, entries)
    try:
        pairing = ClassMap.between(predicted, labels.classes, agnostic=job.class_agnostic, class_map=job.class_map)
    except InputError as error:  # a column that was left out may be the cause
        raise InputError(" ".join([str(error), *understood.warnings])) from None
    classes, numbers = pairing.names, pairing.of_detections
    if job.class_agnostic:  # a run keeps each box's own class all the same
        places = {name: n for n, name in enumerate(dict.fromkeys(labels.classes.names + predictions.classes.names))}
        classes, numbers = tuple(places), tuple(places[name] for name in predictions.classes.names)
    classes = classes or (DEFAULT_CLASS,)

    originals = _originals(labels, predictions, job)
    if job.verify and not originals:
        understood |= ParseReport(
            notes=("pycocotools cannot read these files as they are, so it gets the boxes as read.",)
        )
    photos = list(_photos(labels, predictions, entries, sizes, numbers))
    return Paired(photos, classes, labels.classes.names or classes, understood | pairing.understood, originals)


def _match(photos: list[Entry], predicted: list[Entry]) -> tuple[Entries, Entries | None]:
    """Which photo each entry means. Where bare ids fit both the labels' ids and their names, also that reading.

    A name outranks an id. An id alone is the labels' id or else, as Ultralytics writes it, the name without its suffix.
    """
    ids = {photo.id: place for place, photo in enumerate(photos) if photo.id is not None}
    by_id = {
        place: ids[entry.id]
        for place, entry in enumerate(predicted)
        if entry.id in ids and entry.name in (entry.id, photos[ids[entry.id]].name)
    }
    numbers = [number_in(photo.name) for photo in photos]
    uses, numbered = Counter(numbers), {number: place for place, number in enumerate(numbers)}
    by_number = {place: numbered[entry.name] for place, entry in enumerate(predicted) if uses[entry.name] == 1}

    def inverse(photo_of: dict[int, int]) -> Entries:
        return {photo: place for place, photo in photo_of.items()}

    bare = all(entry.name == entry.id for entry in predicted)
    if len(inverse(by_id)) == len(predicted):
        return inverse(by_id), inverse(by_number) if bare and len(by_number) == len(predicted) else None
    index = PhotoIndex([photo.names for photo in photos])
    predicted = [replace(each, alias=each.alias or upload_spelling(each.name, photos)) for each in predicted]
    if not bare:
        return match_photos(predicted, index, by_number | by_id), None
    return max(inverse(by_id), match_photos(predicted, index, by_number), key=len), None


def _predicted_classes(labels: BoxFile, predictions: BoxFile, entries: Entries) -> Classes:
    """Results that do not use the labels' image ids were made without that file, so their category ids are not its."""
    foreign = any(labels.photos[photo].id != predictions.photos[entry].id for photo, entry in entries.items())
    if foreign and labels.classes.numbering == predictions.classes.numbering == "coco" and labels.classes.declared:
        return replace(predictions.classes, numbering=None)
    return predictions.classes


def _account_for_photos(labels: BoxFile, predictions: BoxFile, entries: Entries, job: ScoreJob) -> ParseReport:
    matched = set(entries.values())
    unknown = [entry for place, entry in enumerate(predictions.photos) if place not in matched]
    names = [photo.name for photo in labels.photos]
    if unknown and not job.skip_unknown_photos:
        mend = "Pass --skip-unknown-photos to leave such predictions out" if entries else _NONE_FITS
        raise InputError(
            f"{unknown[0].origin}: the labels lack {some_of([entry.name for entry in unknown])}. They have "
            f"{some_of(names, 3)}. {mend}."
        )
    warnings = []
    if unknown:
        warnings.append(
            f"Left out the predictions for {some_of([each.name for each in unknown])}: the labels lack them."
        )
    if alike := look_alikes(names):
        warnings.append(f"{job.labels}: {some_of(alike)} are kept as different photos.")
    counts = {"labelled": len(names), "with_predictions": len(entries), "predicted_but_not_labelled": len(unknown)}
    return ParseReport(photos=counts, warnings=tuple(warnings))


def _sizes(labels: BoxFile, predictions: BoxFile, entries: Entries, job: ScoreJob) -> list[Size | None]:
    """Each labelled photo's size, from whatever tells it."""
    sizes = [photo.size or _size_on_disk(photo, job) for photo in labels.photos]
    has_boxes = np.bincount(labels.owners, minlength=len(sizes)) > 0
    for place, entry in ((place, predictions.photos[own]) for place, own in entries.items()):
        photo, size = labels.photos[place], sizes[place] or entry.size
        if size and entry.size not in (None, size) and not predictions.relative:
            raise InputError(
                f"{entry.origin}: {photo.name} has another size than the labels' {size.width} x {size.height} px. "
                "Predict on the labelled photo."
            )
        if not size and has_boxes[place] and labels.relative != predictions.relative:
            raise InputError(
                f"{photo.origin}: one file gives boxes as shares and the other as pixels, but the size of {photo.name} "
                "is unknown. Use labels that state it, or keep the photos in images/ beside YOLO's labels/."
            )
        sizes[place] = size
    return sizes


def _size_on_disk(entry: Entry, job: ScoreJob) -> Size | None:
    if not (entry.file and entry.file.is_file()):
        return None
    from densedet.storage.headers import header_of  # Pillow is slow to import, and mostly not needed

    try:
        header = header_of(entry.file)
    except PhotoError as error:
        raise InputError(f"{entry.file}: {error}. Its size is needed to read its labels.") from None
    return header.stored if job.ignore_exif_rotation else header.upright


def _photos(
    labels: BoxFile, predictions: BoxFile, entries: Entries, sizes: list[Size | None], classes: tuple[int, ...]
) -> Iterator[tuple[Photo, Detections]]:
    """As `Paired.photos`. `classes` renumbers the predictions' classes."""
    labelled, predicted = labels.rows_by_photo(), predictions.rows_by_photo()
    scores = np.ones(len(predictions.owners)) if predictions.scores is None else predictions.scores
    numbers = np.array(classes, np.int64)[predictions.targets.labels]
    for place, name in _in_tie_order(labels.photos):
        size, rows = sizes[place], predicted[entries[place]] if place in entries else np.zeros(0, np.int64)
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        targets = labels.in_pixels(labelled[place], size)
        if labels.relative and not size:  # IoU is the same in shares, but small, medium and large mean nothing
            targets = replace(targets, areas=np.full(len(targets), np.nan))
        yield (
            Photo(name, size or UNKNOWN, targets),
            Detections(predictions.corners(rows, size), scores[rows], numbers[rows]),
        )


def _in_tie_order(photos: list[Entry]) -> list[tuple[int, str]]:
    """Each photo's place, with a name that no other has."""
    names, ids = [photo.name.replace("\\", "/") for photo in photos], [photo.id or "" for photo in photos]
    uses = Counter(names)
    names = [name if uses[name] == 1 else f"{name} (id {ids[place] or place + 1})" for place, name in enumerate(names)]
    keys = [int(each) for each in ids] if all(map(str.isdecimal, ids)) else ids if all(ids) else names
    return [(place, names[place]) for place in sorted(range(len(names)), key=keys.__getitem__)]


def _originals(labels: BoxFile, predictions: BoxFile, job: ScoreJob) -> tuple[Location, Location] | None:
    """The two COCO files, if each id of the predictions means the same in the labels, as pycocotools assumes.

    This asks the files and not the pairing, which is what pycocotools is there to check.
    """
    photos = {photo.id: photo.name for photo in labels.photos}
    classes = {each.id: each.name for each in labels.classes.categories if labels.classes.declared}
    predicted = (predictions.classes.categories[place] for place in predictions.classes.used)
    same_photos = all(each.id in photos and each.name in (each.id, photos[each.id]) for each in predictions.photos)
    same_classes = not job.class_map and all(c.id in classes and c.name in (None, classes[c.id]) for c in predicted)
    if labels.coco and predictions.coco and same_photos and (job.class_agnostic or (same_classes and classes)):
        return labels.coco, predictions.coco
    return None
