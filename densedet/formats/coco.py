"""COCO's JSON: a whole file, or a list of results as pycocotools, Ultralytics or SAHI write it."""

import itertools
import math
import re
from dataclasses import replace
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from densedet.boxes import Floats, Ints, Targets
from densedet.errors import InputError
from densedet.formats import label_studio, shapes
from densedet.formats.box_file import BoxFile, Source, blaming, size_of
from densedet.formats.classes import DEFAULT_CLASS, Category, Classes
from densedet.formats.columns import (
    CORNER_AND_SIZE,
    MEANINGS,
    corners,
    heading,
    layout_of,
    parse_columns,
    rival_layouts,
)
from densedet.formats.json_file import JsonFile
from densedet.formats.names import Entry, stem
from densedet.formats.understood import Understood

Id = int | float | str | None
_BACKGROUND = re.compile(r"_*background_*", re.IGNORECASE)


class _Attributes(msgspec.Struct, gc=False):
    rotation: float | None = None
    """CVAT's, in degrees about the centre. `bbox` is the box before turning."""


def read(file: JsonFile, source: Source, *, polygons: bool = False) -> BoxFile:
    """Annotation ids are not used."""
    part = None if file.parts is None else "annotations"
    if (part and not {"images", part} <= (file.parts or {}).keys()) or not (part or source.scored):
        raise InputError(f"{file.place} is not a COCO file of labels: it needs `images` and `annotations`.")
    first = file.first_item(part)
    keys = _keys(file, first, source, polygons=polygons)
    fields: list[Any] = [(name, kind, *default) for name, (_, kind, *default) in keys.items()]
    rename = {name: key for name, (key, *_) in keys.items()}
    boxes = file.decode(list[msgspec.defstruct("Box", fields, rename=rename, gc=False)], part, "annotation")  # type: ignore[misc]

    def origin_of(box: int) -> str:
        return f"{file.place}, annotation {box + 1}"

    photos, owners = _photos(file, boxes, named="file_name" in keys)
    ultralytics = source.format == "ultralytics" or (
        "file_name" in keys and not source.format and all(is_stem(photo.id, photo.name) for photo in photos)
    )
    classes, labels = _classes(file, boxes, named="category_name" in keys)
    if ultralytics:
        photos, classes = [replace(photo, id=None) for photo in photos], replace(classes, numbering="from 1")

    layout = layout_of(parse_columns(source.columns, source.option("columns"))) if source.columns else CORNER_AND_SIZE
    numbers = np.fromiter(itertools.chain.from_iterable(map(attrgetter("bbox"), boxes)), float, 4 * len(boxes)).reshape(
        -1, 4
    )
    if source.columns:
        places = parse_columns(source.columns, source.option("columns"))
        numbers = numbers[:, np.argsort(np.argsort([places[name] for name in layout or ()]))]
    targets, turned = _targets(corners(numbers, layout or CORNER_AND_SIZE), labels, boxes, keys)
    scores = _column(boxes, "score") if source.scored else np.array([])

    used = {name: key for name, key in rename.items() if key in first}
    name = "Ultralytics results" if ultralytics else "COCO" if part else "COCO results"
    notes = (f"{file.place}: {turned:,} rotated boxes were read as the upright boxes around them.",) if turned else ()
    standard = not (ultralytics or turned or source.columns) and rename.get("score", "score") == "score"
    result = BoxFile(
        photos=photos,
        classes=classes,
        owners=owners,
        targets=targets,
        scores=None if np.isnan(scores).all() else scores,
        origin_of=origin_of,
        understood=source.read_as(name, used, [key for key in first if key not in (*used.values(), "id")])
        | Understood(notes=notes),
        rivals={} if source.columns else rival_layouts(numbers, CORNER_AND_SIZE),
        coco=file.place if standard else None,
    )
    if not source.columns:
        _refuse_corners(result, source)
    return result


def is_stem(image_id: str | None, name: str) -> bool:
    """Whether an id is a photo's name without its suffix, as Ultralytics makes it: 001.jpg has the id 1."""
    return image_id == stem(name) or (stem(name).isdecimal() and image_id == str(int(stem(name))))


def as_key(value: object) -> str:
    """The ids 7, 7.0 and "7" are one."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _keys(file: JsonFile, first: dict[str, Any], source: Source, *, polygons: bool) -> dict[str, tuple[Any, ...]]:
    """The fields to decode, each with its key in the file, its type and its default. Fewer are quicker."""
    by_meaning = {MEANINGS.get(heading(key)): key for key in reversed(first)}
    keys: dict[str, tuple[Any, ...]] = {
        "image_id": ("image_id", Id),
        "bbox": ("bbox", tuple[float, float, float, float]),
        "category_id": ("category_id", Id, None),
    }
    if "category_id" not in first and "class" in by_meaning and not isinstance(first[by_meaning["class"]], str):
        keys["category_id"] = (by_meaning.pop("class"), Id, None)
    if isinstance(first.get(by_meaning.get("class", "")), str) and (file.parts is None or "category_id" not in first):
        keys["category_name"] = (by_meaning["class"], str | None, None)
    if file.parts is None and "image" in by_meaning and isinstance(first[by_meaning["image"]], str):
        keys["file_name"] = (by_meaning["image"], str | None, None)
    if isinstance(first.get("attributes"), dict):
        keys["attributes"] = ("attributes", _Attributes | None, None)
    if not source.scored:
        keys |= {"area": ("area", float | None, None), "iscrowd": ("iscrowd", int | float | bool | str | None, 0)}
        return keys | ({"segmentation": ("segmentation", msgspec.Raw, msgspec.Raw())} if polygons else {})

    keys["score"] = ("score" if "score" in first else by_meaning.get("score", "score"), float, math.nan)
    fractions = [key for key, value in first.items() if isinstance(value, float) and 0 < value <= 1 and key != "area"]
    if keys["score"][0] not in first and fractions:
        raise InputError(
            f"{file.place}: no key is named score or confidence. If `{fractions[0]}` is the score, rename it."
        )
    return keys


def _distinct(
    boxes: list[Any], id_field: str, name_field: str | None
) -> tuple[list[tuple[str | None, str | None]], Ints]:
    """The ids and names that boxes refer to, in the order of their first use, and each box's place among them."""
    values = list(map(attrgetter(id_field, name_field) if name_field else attrgetter(id_field), boxes))
    keys: dict[tuple[str | None, str | None], int] = {}
    places = {}
    for value in dict.fromkeys(values):
        id_, name = value if name_field else (value, None)
        places[value] = keys.setdefault((None if id_ is None else as_key(id_), name), len(keys))
    return list(keys), np.fromiter(map(places.__getitem__, values), np.int64, len(values))


def _photos(file: JsonFile, boxes: list[Any], *, named: bool) -> tuple[list[Entry], Ints]:
    keys, owners = _distinct(boxes, "image_id", "file_name" if named else None)
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(owners), prepend=-1)) + 1
    if file.parts is None:
        origins = (f"{file.place}, annotation {first}" for first in firsts)
        return [
            Entry(name or str(id_), origin, id=id_) for (id_, name), origin in zip(keys, origins, strict=True)
        ], owners

    subset = re.fullmatch(r"instances_(.+)\.json", file.place.uri.rpartition("/")[2])
    uploaded = b"Label Studio" in bytes((file.parts or {}).get("info", b""))
    photos: dict[str | None, Entry] = {}
    for place, image in enumerate(file.decode(list[dict[str, Any]], "images", "image"), 1):
        with blaming(origin := f"{file.place}, image {place}"):
            if "id" not in image or (key := as_key(image["id"])) in photos:
                raise ValueError("its id is missing or repeated. Give each image its own")
            name = str(image.get("file_name") or image.get("coco_url") or key)
            alias = label_studio.name_before_upload(name) if uploaded else f"{subset[1]}/{name}" if subset else None
            photos[key] = Entry(name, origin, size_of(image.get("width"), image.get("height")), key, alias)
    places = {key: place for place, key in enumerate(photos)}
    for (id_, _), first in zip(keys, firsts, strict=True):
        if id_ not in places:
            raise InputError(
                f"{file.place}, annotation {first}: image_id {id_} is not among the images. Add it, or remove the box."
            )
    return list(photos.values()), np.array([places[key] for key, _ in keys], np.int64)[owners]


def _classes(file: JsonFile, boxes: list[Any], *, named: bool) -> tuple[Classes, Ints]:
    """The declared categories by id, without those that only group others, and then any that boxes add."""
    keys, labels = _distinct(boxes, "category_id", "category_name" if named else None)
    listed = file.decode(list[dict[str, Any]] | None, "categories", "category") or [] if file.parts else []
    by_id = {as_key(each.get("id")): each for each in listed}
    if len(by_id) < len(listed):
        raise InputError(f"{file.place}: two categories have one id. Give each its own.")
    used, groups = (
        {id_ for id_, _ in keys},
        {str(each.get("supercategory")) for each in listed if each.get("supercategory") != each.get("name")},
    )
    names = {
        id_: None if by_id[id_].get("name") is None else str(by_id[id_]["name"])
        for id_ in sorted(by_id, key=lambda id_: (len(id_), id_))
    }

    def is_parent(id_: str) -> bool:
        name = names[id_] or ""
        # Roboflow's parent may have the name of its only child.
        groups_another = name in groups or (
            by_id[id_].get("supercategory") == "none" and any(each.get("supercategory") == name for each in listed)
        )
        return id_ not in used and (groups_another or bool(_BACKGROUND.fullmatch(name)))

    parents = tuple(filter(is_parent, names))
    categories = {(id_, None): Category(name, id_, id_ in used) for id_, name in names.items() if id_ not in parents}
    for id_, name in sorted(keys, key=lambda key: (len(key[0] or ""), key[0] or "", key[1] or "")):
        categories.setdefault((id_, name), Category(DEFAULT_CLASS if id_ is None and name is None else name, id_))  # type: ignore[arg-type]
    places = {key: place for place, key in enumerate(categories)}
    told = bool(parents) or any("supercategory" in each for each in listed)
    classes = Classes(tuple(categories.values()), bool(listed), "coco", parents if told else None)
    return classes, np.array([places[key] for key in keys], np.int64)[labels]  # type: ignore[index]


def _column(boxes: list[Any], field: str) -> Floats:
    return np.fromiter(map(attrgetter(field), boxes), float, len(boxes))


def _targets(bboxes: Floats, labels: Ints, boxes: list[Any], keys: dict[str, Any]) -> tuple[Targets, int]:
    """Also gives how many boxes are rotated."""
    turned = (
        [row for row, box in enumerate(boxes) if box.attributes and (box.attributes.rotation or 0) % 180]
        if "attributes" in keys
        else []
    )
    for row in turned:
        bboxes[row] = shapes.around_rotated(bboxes[row], boxes[row].attributes.rotation)
    with np.errstate(invalid="ignore", over="ignore"):
        targets = Targets.of(bboxes, labels)
    if "area" in keys:
        stated = np.array([box.area or 0 for box in boxes], float)
        crowd = np.array([box.iscrowd in (1, "1") for box in boxes], bool)
        targets = replace(targets, crowd=crowd, areas=np.where(stated > 0, stated, targets.areas))
    if "segmentation" in keys:
        targets = replace(targets, extremes=shapes.extremes_of([box.segmentation for box in boxes], targets.boxes))
    return targets, len(turned)


def _refuse_corners(file: BoxFile, source: Source) -> None:
    """Corners written where a width and height belong make every box at least as large as its offset."""
    boxes = file.targets.boxes
    if not len(boxes) or not (boxes[:, 2:] > 2 * boxes[:, :2]).all():
        return
    sizes = np.array([photo.size or (np.inf, np.inf) for photo in file.photos])[file.owners]
    crowded = np.bincount(file.owners)[file.owners] >= 20  # so many real boxes are never all that large
    for row in np.flatnonzero(crowded | (boxes[:, 2:] > 1.1 * sizes).any(axis=1))[:1]:
        raise InputError(
            f"{file.origin_of(row)}: the boxes of {file.photos[file.owners[row]].name}, like all in the file, look "
            f"like corners. COCO's bbox is x, y, width, height. Pass {source.option('columns')} x1,y1,x2,y2 if they "
            "are corners, or x1,y1,width,height if not."
        )
