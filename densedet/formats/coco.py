"""Reading COCO's JSON: a whole file, or a list of results."""

import itertools
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from densedet.boxes import Floats, Ints, Size
from densedet.errors import InputError
from densedet.formats.labels import DEFAULT_CLASS, Labels, PhotoBuilder, PhotoLabels, blaming, number
from densedet.formats.polygons import extremes_of
from densedet.storage.folders import stem
from densedet.storage.location import Location

Entry = dict[str, Any]
Id = int | float | str | None


class _Box(msgspec.Struct, gc=False):
    image_id: Id
    bbox: tuple[float, float, float, float]
    category_id: Id = DEFAULT_CLASS


class _Label(_Box, gc=False):
    area: float | str | None = None
    iscrowd: Any = 0
    segmentation: msgspec.Raw = msgspec.Raw()


class _Prediction(_Box, gc=False):
    score: float = 1


Box = TypeVar("Box", bound=_Box)


class _Document(msgspec.Struct, Generic[Box]):
    images: list[Entry] | None = None
    annotations: list[Box] | None = None
    categories: Sequence[Entry] = ()


def read(file: Location, labels: Labels | None = None, *, polygons: bool = False) -> Labels:
    """Predictions come with their `labels`, whose ids a bare list of results refers to. Annotation ids are unused."""
    document = _load(file, list[_Prediction] | _Document[_Prediction] if labels else list[Any] | _Document[_Label])
    if (bare := isinstance(document, list)) and labels:
        names, categories, annotations = labels.photo_ids, labels.class_ids, document
        photos: dict[str, PhotoBuilder] = {}
    elif not bare and None not in (document.images, document.annotations):
        photos, categories = _images(file, document.images), _categories(document.categories)
        names, annotations = {key: photo.name for key, photo in photos.items()}, document.annotations
    else:
        raise InputError(f"{file} is not a COCO file: it needs `images` and `annotations`.")

    keys, kinds = _distinct(annotations, "category_id")
    named = [categories.get(key, f"category {key}") for key in keys]
    classes = list(dict.fromkeys([*(() if bare else categories.values()), *named]))
    numbers = {name: place for place, name in enumerate(classes)}
    rows = _rows(file, annotations, np.array([numbers[name] for name in named])[kinds], scored=labels is not None)

    keys, owners = _distinct(annotations, "image_id")
    places = dict(zip(keys, np.split(np.argsort(owners, kind="stable"), np.bincount(owners).cumsum()), strict=False))
    for key, own in places.items():
        with blaming(origin := f"{file}, annotation {own[0] + 1}"):
            if key not in photos and not bare:
                raise ValueError(f"image_id {key} is not among the images. Add it, or remove the box")
            photos.setdefault(key, PhotoBuilder(names.get(key, key), origin)).add_all(rows[own])

    entries = [photo.build() for photo in photos.values()]
    if polygons:
        entries = [
            _outlined(e, [annotations[n] for n in places.get(key, ())]) for key, e in zip(photos, entries, strict=True)
        ]
    _refuse_corners(entries, labels)
    return Labels(tuple(classes) or (DEFAULT_CLASS,), entries, numbered=True, photo_ids=names, class_ids=categories)


def _load(file: Location, kind: Any) -> Any:
    """Python writes NaN and Windows writes byte-order marks, which only the slower standard parser takes."""
    data, decode = file.read_bytes(), msgspec.json.Decoder(kind, strict=False).decode
    try:
        try:
            return decode(data)
        except msgspec.DecodeError:
            return decode(json.dumps(json.loads(data, parse_constant=str)))
    except msgspec.ValidationError as error:
        if not (at := re.fullmatch(r"(.*) - at `\$(?:\.annotations)?\[(\d+)\]\.?(.*)`", str(error))):
            raise InputError(f"{file} is not a COCO file: {error}.") from None
        fault = f"{at[3]}: {at[1]}" if at[3] else at[1]
        raise InputError(f"{file}, annotation {int(at[2]) + 1}: {fault}. Correct or remove the box.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}.") from None


def _distinct(annotations: list[_Box], field: str) -> tuple[list[str], Ints]:
    """A field's values in the order of their first use, and each annotation's place among them."""
    values = list(map(attrgetter(field), annotations))
    keys: dict[str, int] = {}
    places = {value: keys.setdefault(_key(value), len(keys)) for value in dict.fromkeys(values)}
    return list(keys), np.fromiter(map(places.__getitem__, values), np.int64, len(values))


def _rows(file: Location, annotations: list[Any], classes: Ints, *, scored: bool) -> Floats:
    """As `PhotoBuilder.add_all` takes them. The first bad one is refused."""
    bboxes = itertools.chain.from_iterable(map(attrgetter("bbox"), annotations))
    x, y, width, height = np.fromiter(bboxes, float, 4 * len(annotations)).reshape(-1, 4).T
    crowd, stated, scores = np.zeros_like(x), np.zeros_like(x), np.ones_like(x)
    if scored:
        scores = np.fromiter(map(attrgetter("score"), annotations), float, len(annotations))
    else:
        crowd = np.array([entry.iscrowd in (1, "1") for entry in annotations], float)
        with blaming(f"{file}, an area"):
            stated = np.array([entry.area or 0 for entry in annotations], float)
    with np.errstate(invalid="ignore", over="ignore"):
        right, bottom = x + width, y + height
        areas = np.where(stated == 0, (right - x) * (bottom - y), stated)
        sound = np.isfinite(right + bottom + areas) & (right >= x) & (bottom >= y) & (scores >= 0) & (scores <= 1)

    rows: Floats = np.stack([x, y, right, bottom, classes, crowd, areas, scores], dtype=float).T
    for place in np.flatnonzero(~sound)[:1]:
        with blaming(f"{file}, annotation {place + 1}"):
            box = [number(value, "a bbox value") for value in rows[place, :4]]
            PhotoBuilder("", "").add(box, 0, number(rows[place, 7], "score"), area=number(rows[place, 6], "area"))
    return rows


def _outlined(entry: PhotoLabels, annotations: list[_Label]) -> PhotoLabels:
    extremes = extremes_of([each.segmentation for each in annotations], entry.targets.boxes)
    return replace(entry, targets=replace(entry.targets, extremes=extremes))


def _key(value: object) -> str:
    """The ids 7, 7.0 and "7" are one."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _images(file: Location, entries: list[Entry]) -> dict[str, PhotoBuilder]:
    photos: dict[str, PhotoBuilder] = {}
    for place, entry in enumerate(entries, 1):
        with blaming(origin := f"{file}, image {place}"):
            if "id" not in entry or (key := _key(entry["id"])) in photos:
                raise ValueError("its id is missing or repeated. Give each image its own")
            size = Size(*(round(number(entry.get(side) or 0, side)) for side in Size._fields))
            photos[key] = PhotoBuilder(str(entry.get("file_name", key)), origin, size if all(size) else None)
    return photos


def _categories(entries: Sequence[Entry]) -> dict[str, str]:
    """Names by id, in the order of the ids."""
    named = {_key(entry.get("id")): str(entry.get("name", entry.get("id"))) for entry in entries}
    return dict(sorted(named.items(), key=lambda pair: (len(pair[0]), pair[0])))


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
