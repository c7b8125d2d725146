"""COCO's JSON: a whole file, or a list of results as pycocotools, Ultralytics or SAHI write it."""

import itertools
import math
import re
import struct
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from densedet.boxes import Floats, Ints, Targets
from densedet.errors import InputError
from densedet.formats.columns import CORNER_AND_SIZE, MEANINGS, corners, heading, parse_columns, plausible_orders
from densedet.formats.labels.box_file import BoxFile, Source, blaming, size_of
from densedet.formats.labels.categories import DEFAULT_CLASS, Category, Classes
from densedet.formats.labels.readers import shapes
from densedet.formats.labels.readers.json_file import JsonFile
from densedet.formats.names import Entry, name_before_upload, number_in, stem
from densedet.formats.parse_report import ParseReport
from densedet.formats.table import as_number

Id = int | float | str | None
_FOUR_DOUBLES = struct.Struct("4d")
_BACKGROUND = re.compile(r"_*background_*", re.IGNORECASE)


class _Attributes(msgspec.Struct, gc=False):
    rotation: float | None = None
    """CVAT's, in degrees about the centre. `bbox` is the box before turning."""
    score: object = None


_FIELDS: dict[str, tuple[Any, ...]] = {
    "image_id": (Id,),
    "bbox": (tuple[float, float, float, float],),
    "category_id": (Id, None),
    "category_name": (str | None, None),
    "file_name": (str | None, None),
    "score": (float, math.nan),
    "area": (float | None, None),
    "iscrowd": (int | float | bool | str | None, 0),
    "attributes": (_Attributes | None, None),
    "segmentation": (msgspec.Raw, msgspec.Raw()),
}
"""The type of each field that an annotation may have, and its default. Annotation ids are not used."""


class _Reference(NamedTuple):
    """How an annotation refers to a photo or a category."""

    id: str | None
    name: str | None = None


def read(file: JsonFile, source: Source, *, polygons: bool = False) -> BoxFile:
    whole = file.parts is not None
    if (whole or not source.scored) and not {"images", "annotations"} <= (file.parts or {}).keys():
        raise InputError(f"{file.place} is not a whole COCO file: it needs `images` and `annotations`.")
    part = "annotations" if whole else None
    first = file.first_item(part)
    keys = _keys(file, first, source, polygons=polygons)
    numbers, columns = _columns(file, part, keys)

    photos, owners = _photos(file, *_references(columns["image_id"], columns.get("file_name")))
    classes, labels = _classes(file, *_references(columns["category_id"], columns.get("category_name")))
    ultralytics = source.format == "ultralytics" if source.format else "file_name" in keys and _ids_are_stems(photos)
    if ultralytics:
        photos = [replace(photo, id=None) for photo in photos]
    if ultralytics and "file_name" in keys:  # of the releases that wrote no names, some count from 0
        classes = replace(classes, numbering="from 1")

    layout = tuple(parse_columns(source.columns, source.option("columns"), 4)) if source.columns else CORNER_AND_SIZE
    boxes = corners(numbers, layout)
    rotated = _rotate(boxes, columns.get("attributes", []))
    scores = np.array(columns["score"], float) if source.scored else None
    if source.scored and keys["score"] not in first and "attributes" in keys:  # as CVAT keeps a model's scores
        scores = np.array([as_number(str(each and each.score)) for each in columns["attributes"]])

    used = {field: key for field, key in keys.items() if key in first}
    unused = [key for key in first if key not in (*used.values(), "id")]
    name = "Ultralytics results" if ultralytics else "COCO" if whole else "COCO results"
    notes = (f"{file.place}: rotated boxes, read as the upright boxes around them: {rotated:,}.",) if rotated else ()
    standard = not (ultralytics or rotated or source.columns) and all(field == key for field, key in keys.items())
    return BoxFile(
        photos=photos,
        classes=classes,
        owners=owners,
        targets=_targets(boxes, labels, columns),
        scores=None if scores is None or np.isnan(scores).all() else scores,
        origin_of=lambda row: f"{file.place}, annotation {row + 1}",
        understood=source.read_as(name, used, unused) | ParseReport(notes=notes),
        orders={} if source.columns else plausible_orders(numbers, CORNER_AND_SIZE),
        coco=file.place if standard else None,
    )


def as_key(value: object) -> str:
    """The ids 7, 7.0 and "7" are one."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _keys(file: JsonFile, first: dict[str, Any], source: Source, *, polygons: bool) -> dict[str, str]:
    """The fields to decode, each with its key in the file, as the first annotation shows. Fewer are quicker."""
    spelled = {MEANINGS.get(heading(key)): key for key in reversed(first)}
    keys = {field: field for field in ("image_id", "bbox", "category_id")}
    if "category_id" not in first:
        keys["category_id"] = spelled.get("class_id", "category_id")
    if (key := spelled.get("class", "name")) in first and (file.parts is None or keys["category_id"] not in first):
        if isinstance(first[key], str) and (key != "name" or "category_id" not in first):
            keys["category_name"] = key
        elif keys["category_id"] not in first:
            keys["category_id"] = key
    if "image" in spelled and file.parts is None and isinstance(first[spelled["image"]], str):
        keys["file_name"] = spelled["image"]
    if isinstance(first.get("attributes"), dict) or file.mentions("rotation"):  # the first box may have none
        keys["attributes"] = "attributes"
    if not source.scored:
        return keys | {field: field for field in ("area", "iscrowd", *["segmentation"] * polygons)}

    keys["score"] = "score" if "score" in first else spelled.get("score", "score")
    others = (key for key in first if key not in (*_FIELDS, *keys.values(), "id"))
    # Results need scores, so any number may be one. A whole file may be labels, with numbers of other kinds.
    numbers = [key for key in others if type(first[key]) in (int, float) and (not file.parts or 0 < first[key] < 1)]
    if numbers and keys["score"] not in first:
        raise InputError(
            f"{file.place}: no key is named score or confidence. If `{numbers[0]}` is one, rename it. If not, add one."
        )
    return keys


def _columns(file: JsonFile, part: str | None, keys: dict[str, str]) -> tuple[Floats, dict[str, list[Any]]]:
    """The annotations' N x 4 `bbox` values, and a list of N for each other field."""
    kinds = _FIELDS | ({"image_id": (Id, None)} if "file_name" in keys else {})
    fields: list[Any] = [(field, *kinds[field]) for field in keys]
    columns: dict[str, list[Any]] = {field: [] for field in keys if field != "bbox"}
    boxes = bytearray()
    annotation = msgspec.defstruct("Annotation", fields, rename=keys, kw_only=True, gc=False)
    for piece in file.pieces(annotation, part, "annotation"):
        boxes += b"".join(itertools.starmap(_FOUR_DOUBLES.pack, [each.bbox for each in piece]))
        for field, column in columns.items():
            column += map(attrgetter(field), piece)
    return np.frombuffer(boxes).reshape(-1, 4), columns


def _references(ids: list[Id], names: list[str | None] | None) -> tuple[list[_Reference], Ints]:
    """The distinct pairs of an id and a name, in the order of their first use, and each annotation's among them."""
    distinct: dict[_Reference, int] = {}
    places: dict[Any, int] = {}
    runs, lengths = [], []  # annotations mostly come photo by photo
    for value, run in itertools.groupby(zip(ids, names, strict=True) if names else ids):
        if value not in places:
            id_, name = value if isinstance(value, tuple) else (value, None)
            places[value] = distinct.setdefault(_Reference(None if id_ is None else as_key(id_), name), len(distinct))
        runs.append(places[value])
        lengths.append(len(list(run)))
    return list(distinct), np.repeat(np.array(runs, np.int64), np.array(lengths, np.int64))


def _photos(file: JsonFile, references: list[_Reference], owners: Ints) -> tuple[list[Entry], Ints]:
    """The listed images, or for a list of results those that it refers to. Also each annotation's place among them."""
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(owners), prepend=-1))
    origins = {each: f"{file.place}, annotation {row + 1}" for each, row in zip(references, firsts, strict=True)}
    if file.parts is None:
        return [Entry(each.name or str(each.id), origin, id=each.id) for each, origin in origins.items()], owners

    photos = _images(file)
    places = {photo.id: place for place, photo in enumerate(photos)}
    for each, origin in origins.items():
        if each.id not in places:
            raise InputError(f"{origin}: image_id {each.id} is not among the images. Add it, or remove the box.")
    return photos, np.array([places[each.id] for each in references], np.int64)[owners]


def _images(file: JsonFile) -> list[Entry]:
    """The photos of instances_val.json lie in a folder val, as COCO and CVAT have it."""
    subset = re.fullmatch(r".*instances_([^/]+)\.json", file.place.uri)
    uploaded = b"Label Studio" in bytes((file.parts or {}).get("info", b""))
    photos: dict[str, Entry] = {}
    for place, image in enumerate(file.decode(list[dict[str, Any]], "images", "image"), 1):
        with blaming(origin := f"{file.place}, image {place}"):
            if "id" not in image or (key := as_key(image["id"])) in photos:
                raise ValueError("its id is missing or repeated. Give each image its own")
            name = str(image.get("file_name") or image.get("coco_url") or key)
            alias = name_before_upload(name) if uploaded else f"{subset[1]}/{name}" if subset else None
            photos[key] = Entry(name, origin, size_of(image.get("width"), image.get("height")), key, alias)
    return list(photos.values())


def _ids_are_stems(photos: list[Entry]) -> bool:
    """Ultralytics makes an id of each file's name: `a` of a.jpg, and 1 of 001.jpg."""
    return all(photo.id and photo.id in (stem(photo.name), number_in(photo.name)) for photo in photos)


def _classes(file: JsonFile, references: list[_Reference], labels: Ints) -> tuple[Classes, Ints]:
    """The listed categories by id, then any others that annotations have. Also each annotation's place among them."""
    listed = (file.parts and file.decode(list[dict[str, Any]] | None, "categories", "category")) or []
    by_id = {as_key(each.get("id")): each for each in listed}
    if len(by_id) < len(listed):
        raise InputError(f"{file.place}: two categories have one id. Give each its own.")
    used = {each.id for each in references}
    parents = tuple(id_ for id_ in _parents(by_id) if id_ not in used)

    categories = {}
    for id_ in sorted(by_id.keys() - set(parents), key=lambda id_: (len(id_), id_)):
        name = by_id[id_].get("name")
        categories[_Reference(id_)] = Category(None if name is None else str(name), id_, id_ in used)
    for each in sorted(references, key=lambda each: (len(each.id or ""), each.id or "", each.name or "")):
        categories.setdefault(each, Category(each.name if any(each) else DEFAULT_CLASS, each.id))
    places = {reference: place for place, reference in enumerate(categories)}
    tells_parents = parents or any("supercategory" in each for each in listed)
    classes = Classes(tuple(categories.values()), bool(listed), "coco", parents if tells_parents else None)
    return classes, np.array([places[each] for each in references], np.int64)[labels]


def _parents(categories: dict[str, dict[str, Any]]) -> list[str]:
    """The ids of a background, and of categories that group others. Roboflow's may have the name of its child."""
    groups = {str(each.get("supercategory")) for each in categories.values()}
    return [
        id_
        for id_, each in categories.items()
        if _BACKGROUND.fullmatch(name := str(each.get("name")))
        or (name in groups and name != each.get("supercategory"))
    ]


def _rotate(boxes: Floats, attributes: list[Any]) -> int:
    """Put the boxes around the rotated ones in their place, and count those."""
    rotated = [row for row, each in enumerate(attributes) if each and (each.rotation or 0) % 180]
    for row in rotated:
        boxes[row] = shapes.around_rotated(boxes[row], attributes[row].rotation)
    return len(rotated)


def _targets(boxes: Floats, labels: Ints, columns: dict[str, list[Any]]) -> Targets:
    with np.errstate(invalid="ignore", over="ignore"):
        targets = Targets.of(boxes, labels)
    if "area" in columns:
        stated, crowd = np.array(columns["area"], float), [flag in (1, "1") for flag in columns["iscrowd"]]
        targets = replace(targets, crowd=np.array(crowd, bool), areas=np.where(stated > 0, stated, targets.areas))
    if "segmentation" in columns:
        targets = replace(targets, extremes=shapes.extremes_of(columns["segmentation"], boxes))
    return targets
