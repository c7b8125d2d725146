"""Joining someone's predictions to their labels: photos, classes and scale. The photos themselves are not needed."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from densedet.boxes import Detections, Size
from densedet.errors import InputError, PhotoError, some_of
from densedet.formats import plausibility
from densedet.formats.box_file import BoxFile, Source
from densedet.formats.classes import DEFAULT_CLASS, ClassMap
from densedet.formats.names import Entry, PhotoIndex, look_alikes, match_photos, stem
from densedet.formats.reading import read_boxes, read_labels
from densedet.formats.understood import Understood
from densedet.options.files import ScoreJob
from densedet.storage.location import Location
from densedet.storage.photos import Photo

UNKNOWN = Size(0, 0)


@dataclass(frozen=True)
class Paired:
    photos: list[tuple[Photo, Detections]]
    """Every labelled photo, in the order that breaks ties between equal scores: by COCO's id, or else by name."""
    classes: tuple[str, ...]
    """What the class numbers of both sides mean: the labels' classes, then those that only the predictions have."""
    labelled_classes: tuple[str, ...]
    understood: Understood
    originals: tuple[Location, Location] | None
    """The labels and the predictions, if both are COCO and pycocotools can be given them as they are."""


def pair_files(job: ScoreJob) -> Paired:
    labels = read_labels(job.labels, job)
    source = Source(job.predictions, "predictions", job.prediction_format, job.prediction_columns, None, job.encoding)
    predictions = read_boxes(source)

    entries, rival_entries = _match(labels, predictions, source)
    matched = set(entries.values())
    unknown = [entry for place, entry in enumerate(predictions.photos) if place not in matched]
    if unknown and not (job.skip_unknown_photos and entries):
        raise InputError(
            f"{unknown[0].origin}: the labels lack {some_of([entry.name for entry in unknown])}. They have "
            f"{some_of([entry.name for entry in labels.photos], 3)}. Pass --skip-unknown-photos "
            "to leave such predictions out."
        )
    sizes = [_size(labels, place, predictions, entries.get(place)) for place in range(len(labels.photos))]
    doubts = plausibility.check(labels, predictions, source, entries, rival_entries, sizes)
    classes = ClassMap.between(
        predictions.classes, labels.classes, agnostic=job.class_agnostic, class_map=job.class_map
    )

    names, label_rows, predicted_rows = (
        _unique_names(labels.photos),
        labels.rows_by_photo(),
        predictions.rows_by_photo(),
    )
    scores = np.ones(len(predictions.owners)) if predictions.scores is None else predictions.scores
    labelled, scored, of_detections = labels.classes.names or (DEFAULT_CLASS,), classes.names, classes.of_detections
    if job.class_agnostic:  # a run keeps each box's own class all the same
        places = {name: place for place, name in enumerate(dict.fromkeys(labelled + predictions.classes.names))}
        scored, of_detections = tuple(places), tuple(places[name] for name in predictions.classes.names)
    numbers = np.array(of_detections, np.int64)[predictions.targets.labels]
    photos = []
    for place in _in_tie_order(labels, names):
        size, rows = sizes[place], predicted_rows[entries[place]] if place in entries else np.zeros(0, np.int64)
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        targets = labels.in_pixels(label_rows[place], size) if size else labels.targets[label_rows[place]]
        if labels.relative and not size:  # IoU is the same in shares, but small, medium and large mean nothing
            targets = replace(targets, areas=np.full(len(targets), np.nan))
        boxes = (
            predictions.in_pixels(rows, size).boxes
            if size and predictions.relative
            else predictions.targets.boxes[rows]
        )
        photos.append((Photo(names[place], size or UNKNOWN, targets), Detections(boxes, scores[rows], numbers[rows])))

    counts = {
        "labelled": len(photos),
        "with_predictions": len(entries),
        "predicted_but_unlabelled_left_out": len(unknown),
    }
    alike = look_alikes(names)
    warnings = (f"{job.labels}: {some_of(alike)} are kept as different photos.",) if alike else ()
    understood = (
        labels.understood
        | predictions.understood
        | classes.understood
        | doubts
        | Understood(photos=counts, warnings=warnings)
    )
    as_they_are = labels.coco and predictions.coco and not job.class_map and _share_ids(labels, predictions, job)
    return Paired(
        photos,
        scored or labelled,
        labelled if labels.classes.names else scored or labelled,
        understood,
        (labels.coco, predictions.coco) if as_they_are and labels.coco and predictions.coco else None,
    )


def _match(labels: BoxFile, predictions: BoxFile, source: Source) -> tuple[dict[int, int], dict[int, int] | None]:
    """Each labelled photo's entry among the predictions, both by their places; and another plausible reading, if any.

    A name outranks an id. An id alone is the labels' id where they declare it, and otherwise a name without its suffix.
    """
    photos, entries = labels.photos, predictions.photos
    ids = {photo.id: place for place, photo in enumerate(photos) if photo.id is not None}
    by_id = {
        place: ids[entry.id]
        for place, entry in enumerate(entries)
        if entry.id in ids and entry.name in (entry.id, photos[ids[entry.id]].name)
    }
    # Ultralytics writes the id 1 for 001.jpg.
    numbered = {str(int(name)): place for place, photo in enumerate(photos) if (name := stem(photo.name)).isdecimal()}
    once = Counter(str(int(name)) for photo in photos if (name := stem(photo.name)).isdecimal())
    by_number = {place: numbered[entry.name] for place, entry in enumerate(entries) if once[entry.name] == 1}

    if len(by_id) == len(entries):
        bare = not source.format and all(entry.name == entry.id for entry in entries)
        differs = bare and len(by_number) == len(entries) and by_number != by_id
        return match_photos(entries, PhotoIndex([]), by_id), {
            photo: place for place, photo in by_number.items()
        } if differs else None
    if ids and len(by_number) < len(entries):
        by_number = by_id  # the ids are the labels', though some are unknown
    return match_photos(entries, PhotoIndex([photo.names for photo in photos]), by_number), None


def _size(labels: BoxFile, place: int, predictions: BoxFile, predicted: int | None) -> Size | None:
    """A labelled photo's size, from whatever tells it."""
    photo, entry = labels.photos[place], None if predicted is None else predictions.photos[predicted]
    size = photo.size or _size_on_disk(photo) or (entry.size if entry else None)
    if entry and size and entry.size not in (None, size) and not predictions.relative:
        raise InputError(
            f"{entry.origin}: {photo.name} has another size than in the labels. Predict on the labelled photo."
        )
    if entry and not size and labels.relative != predictions.relative and place in labels.owners:
        raise InputError(
            f"{photo.origin}: one file gives boxes as shares and the other as pixels, but the size of {photo.name} is "
            "unknown. Use labels that state it, or keep the photos in images/ beside YOLO's labels/."
        )
    return size


def _size_on_disk(entry: Entry) -> Size | None:
    if not (entry.file and entry.file.is_file()):
        return None
    from densedet.storage.headers import header_of  # Pillow is slow to import, and mostly not needed

    try:
        return header_of(entry.file).upright
    except PhotoError as error:
        raise InputError(f"{entry.file}: {error}. Its size is needed to read its labels.") from None


def _unique_names(photos: list[Entry]) -> list[str]:
    names = [photo.name.replace("\\", "/") for photo in photos]
    counts = Counter(names)
    return [
        name if counts[name] == 1 else f"{name} (id {photo.id or place + 1})"
        for place, (name, photo) in enumerate(zip(names, photos, strict=True))
    ]


def _in_tie_order(labels: BoxFile, names: list[str]) -> list[int]:
    ids = [photo.id or "" for photo in labels.photos]
    keys = [int(each) for each in ids] if all(map(str.isdecimal, ids)) else ids if all(ids) else names
    return sorted(range(len(names)), key=keys.__getitem__)


def _share_ids(labels: BoxFile, predictions: BoxFile, job: ScoreJob) -> bool:
    """Whether each id of the predictions means the same in the labels, as pycocotools takes for granted.

    It asks the files, and not the pairing, which is what pycocotools is there to check.
    """
    photos = {photo.id: photo.name for photo in labels.photos}
    classes = {each.id: each.name for each in labels.classes.categories} | dict.fromkeys(labels.classes.parents or ())
    return all(entry.id in photos and entry.name in (entry.id, photos[entry.id]) for entry in predictions.photos) and (
        job.class_agnostic
        or (
            labels.classes.declared
            and all(
                each.id in classes and each.name in (None, classes[each.id])
                for each in predictions.classes.categories
                if each.used
            )
            and not (
                len(predictions.classes.categories) == 1
                and predictions.classes.categories[0].id in (labels.classes.parents or ())
            )
        )
    )
