"""Telling which format a file or folder of labels or predictions has."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from densedet.errors import InputError, some_of
from densedet.formats import box_csv, carpk, coco, voc, yolo
from densedet.formats.labels import Labels
from densedet.formats.text import read_text
from densedet.storage.folders import visible_files
from densedet.storage.location import Location

_CONFIGS = (".yaml", ".yml")
_WHOLE_FILES = (".csv", ".tsv", ".json")


def read_labels(place: Location, split: str | None = None, *, polygons: bool = False) -> Labels:
    """`split` picks from a data.yaml, from VOC's or CARPK's ImageSets, or among files and folders by name."""
    labels = _read(place, split, None, polygons)
    if not labels.photos:
        raise InputError(f"{place} names no photo. Check --labels.")
    return _without_placeholders(labels)


def read_predictions(place: Location, labels: Labels) -> Labels:
    return _read(place, None, labels)


def _read(place: Location, split: str | None, labels: Labels | None, polygons: bool = False) -> Labels:
    if place.is_dir():
        return _read_folder(place, split, labels, polygons)
    if not place.is_file():
        raise InputError(f"There is no file or folder at {place}. Check the path.")
    if _suffix(place.uri) in _CONFIGS:
        return yolo.read_config(place, split)
    if split:
        raise InputError(f"{place} is one file and has no splits. Leave out --split.")
    if _suffix(place.uri) == ".xml":
        return voc.read(place.parent, [PurePosixPath(place.uri).name])
    if _suffix(place.uri) == ".json":
        return coco.read(place, labels, polygons=polygons)
    return box_csv.read(place, scored=labels is not None)


def _read_folder(folder: Location, split: str | None, labels: Labels | None, polygons: bool) -> Labels:
    files = sorted(visible_files(folder))
    if labels is None and (config := next((f for f in files if f.lower() in ("data.yaml", "data.yml")), None)):
        return yolo.read_config(folder / config, split)
    if split:
        files = _of_split(folder, files, split)

    xml = [file for file in files if _suffix(file) == ".xml"]
    text = [file for file in files if _suffix(file) == ".txt" and not _is_list(file) and not _is_note(file)]
    whole = [file for file in files if _suffix(file) in _WHOLE_FILES]
    if sum(map(bool, (xml, text))) + len(whole) > 1:
        listing = some_of([str(folder / file) for file in [*whole, *xml[:1], *text[:1]]])
        raise InputError(f"{folder} holds several sets of boxes ({listing}). Name one file or folder, or a --split.")
    if whole:
        return _read(folder / whole[0], None, labels, polygons)
    if xml:
        return voc.read(folder, xml)
    if not text and (files or labels is None):  # YOLO writes no file where it finds nothing
        raise InputError(f"{folder} holds no CSV, COCO, YOLO, VOC or CARPK files{f' for {split}' if split else ''}.")
    if labels is None and carpk.is_carpk(folder, text):
        return carpk.read(folder, text)
    found = yolo.read_folder(folder, text, scored=labels is not None)
    if not split:
        return found
    read = {str(folder / file) for file in text}  # a photo of another split is no empty shelf
    return replace(found, photos=[p for p in found.photos if p.origin in read or _mentions(p.name, split)])


def _of_split(folder: Location, files: list[str], split: str) -> list[str]:
    for listing in (
        place / name for place in (folder, folder.absolute().parent) for name in ("ImageSets", "ImageSets/Main")
    ):
        if (listing / f"{split}.txt").is_file():
            stems = {line.strip() for line in read_text(listing / f"{split}.txt").split("\n")}
            return [file for file in files if PurePosixPath(file).stem in stems]
    return [file for file in files if _mentions(file, split)]


def _mentions(path: str, split: str) -> bool:
    return bool(re.search(rf"(?<![a-z]){re.escape(split)}(?![a-z])", path, re.IGNORECASE))


def _without_placeholders(labels: Labels) -> Labels:
    """Exports often declare a background or parent class beside the only real one."""
    used = np.unique(np.concatenate([photo.targets.labels for photo in labels.photos]))
    if len(used) != 1 or len(labels.classes) == 1:
        return labels
    photos = [replace(p, targets=replace(p.targets, labels=np.zeros_like(p.targets.labels))) for p in labels.photos]
    return replace(labels, classes=(labels.classes[used[0]],), photos=photos, numbered=False)


def _suffix(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


def _is_list(file: str) -> bool:
    return "ImageSets" in file.split("/")


def _is_note(file: str) -> bool:
    name = PurePosixPath(file).name.lower()
    return name in yolo.NOT_LABELS or name.startswith("readme")
