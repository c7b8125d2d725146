"""Reading COCO's JSON: a whole file, or a list of results."""

import json
from typing import Any

import numpy as np

from densedet.boxes import Size
from densedet.data.folders import stem
from densedet.data.formats.labels import DEFAULT_CLASS, Labels, PhotoBuilder, PhotoLabels, blaming, number
from densedet.data.location import Location
from densedet.errors import InputError

Entry = dict[str, Any]


def read(file: Location, labels: Labels | None = None) -> Labels:
    """Predictions come with their `labels`, whose ids a bare list of results refers to. Annotation ids are unused."""
    document = _load(file)
    if isinstance(document, list) and labels:
        names, categories, annotations = labels.photo_ids, labels.class_ids, document
        photos: dict[str, PhotoBuilder] = {}
    elif isinstance(document, dict) and {"images", "annotations"} <= document.keys():
        photos, categories = _images(file, document["images"]), _categories(file, document.get("categories", []))
        names, annotations = {key: photo.name for key, photo in photos.items()}, document["annotations"]
    else:
        raise InputError(f"{file} is not a COCO file: it needs `images` and `annotations`.")

    classes = (
        {}
        if document is annotations
        else {name: place for place, name in enumerate(dict.fromkeys(categories.values()))}
    )
    for place, entry in enumerate(_entries(file, annotations, "annotations"), 1):
        try:
            key, category = _key(entry["image_id"]), _key(entry.get("category_id", DEFAULT_CLASS))
            if key not in photos:
                if document is not annotations:
                    raise ValueError(f"image_id {key} is not among the images. Add it, or remove the box")
                photos[key] = PhotoBuilder(names.get(key, key), f"{file}, annotation {place}")
            name = categories.get(category, f"category {category}")
            _add(photos[key], entry, classes.setdefault(name, len(classes)), scored=labels is not None)
        except (ValueError, KeyError) as error:
            fault = f"it has no {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{file}, annotation {place}: {fault}.") from None

    entries = [photo.build() for photo in photos.values()]
    _refuse_corners(entries, labels)
    return Labels(tuple(classes) or (DEFAULT_CLASS,), entries, numbered=True, photo_ids=names, class_ids=categories)


def _load(file: Location) -> Any:
    try:
        return json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}.") from None


def _entries(file: Location, entries: Any, name: str) -> list[Entry]:
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{file}: `{name}` must be a list of objects.")
    return entries


def _key(value: object) -> str:
    """The ids 7, 7.0 and "7" are one."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _images(file: Location, entries: Any) -> dict[str, PhotoBuilder]:
    photos: dict[str, PhotoBuilder] = {}
    for place, entry in enumerate(_entries(file, entries, "images"), 1):
        with blaming(origin := f"{file}, image {place}"):
            if "id" not in entry or (key := _key(entry["id"])) in photos:
                raise ValueError("its id is missing or repeated. Give each image its own")
            size = Size(*(round(number(entry.get(side) or 0, side)) for side in Size._fields))
            photos[key] = PhotoBuilder(str(entry.get("file_name", key)), origin, size if all(size) else None)
    return photos


def _categories(file: Location, entries: Any) -> dict[str, str]:
    """Names by id, in the order of the ids."""
    named = {
        _key(entry.get("id")): str(entry.get("name", entry.get("id")))
        for entry in _entries(file, entries, "categories")
    }
    return dict(sorted(named.items(), key=lambda pair: (len(pair[0]), pair[0])))


def _add(photo: PhotoBuilder, entry: Entry, label: int, *, scored: bool) -> None:
    if not isinstance(box := entry["bbox"], list) or len(box) != 4:
        raise ValueError("bbox must be [x, y, width, height]")
    x, y, width, height = (number(value, "a bbox value") for value in box)
    corners = (x, y, x + width, y + height)
    if scored:
        photo.add(corners, label, number(entry.get("score", 1), "score"))
    else:
        area = number(entry["area"], "area") if entry.get("area") else None
        photo.add(corners, label, crowd=entry.get("iscrowd") in (1, "1"), area=area)


def _refuse_corners(photos: list[PhotoLabels], labels: Labels | None) -> None:
    """Corners written where a width and height belong make every box at least as large as its offset."""
    boxed = [(photo, photo.targets.boxes) for photo in photos if photo.targets]
    if not all((boxes[:, 2:] > 2 * boxes[:, :2]).all() for _, boxes in boxed):
        return
    sizes = {stem(each.name): each.declared for each in [*photos, *(labels.photos if labels else ())] if each.declared}
    for photo, boxes in boxed:
        spills = (boxes[:, 2:] > np.multiply(sizes.get(stem(photo.name), np.inf), 1.1)).any()
        if spills or len(boxes) >= 20:  # so many real boxes are never all that large
            raise InputError(
                f"{photo.origin}: the boxes of {photo.name}, like all in the file, look like corners "
                "(x1, y1, x2, y2). COCO's bbox is x, y, width, height."
            )
