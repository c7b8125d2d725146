"""Telling which format a file or folder of labels or predictions has, and reading it."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

from densedet.errors import InputError, some_of
from densedet.formats.labels.box_file import BoxFile, Source, check
from densedet.formats.labels.datasets.files import is_dataset_file
from densedet.formats.labels.plausibility import refuse_corners
from densedet.formats.labels.readers import box_csv, coco, label_studio, labelme
from densedet.formats.labels.readers.json_file import JsonFile
from densedet.formats.labels.readers.splits import NoSplitsError, files_of_split
from densedet.formats.names import look_alikes
from densedet.formats.parse_report import ParseReport
from densedet.formats.text import read_text
from densedet.options.files import FORMATS, Reading
from densedet.storage.folders import visible_files
from densedet.storage.location import Location

_SUFFIXES = {
    "csv": (".csv", ".tsv"),
    **dict.fromkeys(("coco", "ultralytics", "label-studio", "labelme"), (".json",)),
    **dict.fromkeys(("voc", "cvat"), (".xml",)),
    **dict.fromkeys(("yolo", "yolo-pose", "yolo-polygon", "carpk"), (".txt",)),
}
_CONFIGS = (".yaml", ".yml")
_PER_PHOTO = ("yolo", "voc", "labelme")
_NOT_READ = (".zip", ".gz", ".xlsx", ".xls", ".tfrecord")


def read_labels(place: Location, options: Reading | None = None, *, polygons: bool = False) -> BoxFile:
    """`polygons` asks for the extreme points of COCO's polygons."""
    options = options or Reading()
    source = label_source(place, options)
    return checked_labels(_read(source, polygons), source, options)


def label_source(place: Location, options: Reading) -> Source:
    return Source(place, "labels", options.label_format, options.label_columns, options.split, options.encoding)


def checked_labels(labels: BoxFile, source: Source, options: Reading) -> BoxFile:
    """With the classes that the user gave other names."""
    labels, place = _checked(labels, source), source.place
    if not labels.photos:
        raise InputError(" ".join([f"{place} names no photo. Check --labels.", *labels.understood.warnings]))
    if options.rename_classes:
        classes, places = labels.classes.renamed(options.rename_classes, "--rename-classes")
        targets = replace(labels.targets, labels=places[labels.targets.labels])
        labels = replace(labels, classes=classes, targets=targets, coco=None)
    if alike := look_alikes(() if labels.classes.declared else labels.classes.names):
        warning = f"{place}: {some_of(alike)} are kept as different classes. To join them, pass --rename-classes."
        labels = labels.noting(ParseReport(warnings=(warning,)))
    return labels


def read_boxes(source: Source) -> BoxFile:
    return _checked(_read(source, polygons=False), source)


def _read(source: Source, polygons: bool) -> BoxFile:
    if source.place.is_dir():
        return _read_folder(source, polygons)
    if source.place.is_file():
        return _read_file(source, polygons)
    raise InputError(f"There is no file or folder at {source.place}. Check the path.")


def _checked(boxes: BoxFile, source: Source) -> BoxFile:
    check(boxes, source)
    refuse_corners(boxes, source)
    if source.scored and not len(boxes.owners):
        boxes = boxes.noting(ParseReport(warnings=(f"{source.place} holds no boxes.",)))
    elif source.scored and boxes.scores is None:
        boxes = boxes.noting(ParseReport(notes=("The predictions have no scores, so each box scores 1.",)))
    return boxes


def _read_file(source: Source, polygons: bool) -> BoxFile:
    """The readers of YAML, XML and Parquet are imported only when needed, since `score` must start quickly."""
    file, suffix = source.place, _suffix(source.place.uri)
    if suffix in _CONFIGS:
        from densedet.formats.labels.readers import yolo, yolo_layout

        return yolo.read(yolo_layout.of_config(file, source), source)
    if is_dataset_file(file.uri):
        return _read_dataset(source)
    if suffix in _NOT_READ:
        raise InputError(f"{file}: {suffix} files are not read. Unpack it, or export it as {FORMATS}")
    # A JSON file is told apart below, so that it is loaded only once.
    format = source.format or (None if suffix == ".json" else _format_of(file, source) or "csv")
    if source.split and format != "cvat":
        raise NoSplitsError(f"{file} is one file and has no splits. Leave out --split.")
    if format == "csv":
        return box_csv.read(file, source)
    if format == "cvat":
        from densedet.formats.labels.readers import cvat

        return cvat.read(file, source)
    if format in (None, "coco", "ultralytics", "label-studio"):
        document = JsonFile(file, source.encoding)
        if (format := format or _json_format(document)) is None:
            raise InputError(f"{file} is JSON of a kind that is not read. The formats are {FORMATS}")
        if format == "label-studio":
            return label_studio.read(document, source)
        if format != "labelme":
            return coco.read(document, source, polygons=polygons)
    return _read_per_photo(format, file.parent, [file.name], [], source)


def _read_dataset(source: Source) -> BoxFile:
    from densedet.formats.labels.datasets import boxes

    return boxes.read(source)


def _read_per_photo(
    format: str | None, folder: Location, files: list[str], everything: list[str], source: Source
) -> BoxFile:
    """The formats that have a file for each photo."""
    if format == "labelme":
        return labelme.read(folder, files, everything, source)
    if format == "voc":
        from densedet.formats.labels.readers import voc

        return voc.read(folder, files, source)
    from densedet.formats.labels.readers import yolo, yolo_layout

    return yolo.read(yolo_layout.of_folder(folder, files, everything, source), source)


def _read_folder(source: Source, polygons: bool) -> BoxFile:
    from densedet.formats.labels.readers.yolo_config import configs_among

    folder, everything = source.place, sorted(visible_files(source.place))
    configs = configs_among(folder, everything)
    if configs and not source.scored and _SUFFIXES[source.format or "yolo"] == (".txt",):
        return _read_file(replace(source, place=folder / configs[0]), polygons)

    formats = _files_by_format(folder, everything, source)
    if not formats and any(map(is_dataset_file, everything)):
        return _read_dataset(source)
    if source.split:
        wanted = set(
            files_of_split(folder, [f for own in formats.values() for f in own], source.split, source.encoding)
        )
        if not wanted and len(formats.get("cvat", ())) == 1:  # its splits are within
            return _read_file(replace(source, place=folder / formats["cvat"][0]), polygons)
        formats = {format: own for format, files in formats.items() if (own := [f for f in files if f in wanted])}

    sets = [file for format, files in formats.items() for file in (files[:1] if format in _PER_PHOTO else files)]
    if len(sets) > 1:
        options = ("" if source.scored else "--split or ") + source.option("format")
        listing = some_of([str(folder / file) for file in sets])
        raise InputError(
            f"{folder} holds several sets of boxes ({listing}). Name one file or folder, or pass {options}."
        )
    if not sets and (everything or not source.scored):  # YOLO writes no file where it finds nothing
        split = f" for {source.split}" if source.split else ""
        raise InputError(f"{folder} holds no boxes{split} in a format that is read: {FORMATS}")
    format, files = next(iter(formats.items()), ("yolo", []))
    if format in _PER_PHOTO:
        return _read_per_photo(format, folder, files, everything, source)
    return _read_file(replace(source, place=folder / files[0], split=None), polygons)


def _files_by_format(folder: Location, everything: list[str], source: Source) -> dict[str, list[str]]:
    """Those that hold boxes. Where each photo has a file, the first one speaks for the others."""
    from densedet.formats.labels.readers.yolo_layout import has_boxes, is_label_file

    formats: dict[str, list[str]] = {}
    settled = {".csv": "csv", ".tsv": "csv", ".txt": "yolo"}
    for file in everything:
        suffix = _suffix(file)
        if source.format and suffix not in _SUFFIXES[source.format]:
            continue
        if suffix == ".txt" and not is_label_file(folder, file):
            continue
        if format := settled.get(suffix) or _format_of(folder / file, source):
            formats.setdefault(format, []).append(file)
            settled |= {suffix: format} if format in _PER_PHOTO else {}
    if len(formats) > 1 and not any(has_boxes(folder / file) for file in formats.get("yolo", ())):
        formats.pop("yolo", None)  # only notes, beside boxes of another format
    return formats


def _format_of(file: Location, source: Source) -> str | None:
    """Of an XML, JSON or text file, by its content."""
    if _suffix(file.uri) == ".txt":
        return "csv" if re.search(r"[;\t|]|(,\S*){4}", read_text(file, source.encoding)[:1000]) else "yolo"
    if _suffix(file.uri) == ".xml":
        from densedet.formats.labels.readers.xml_file import read_xml

        return "cvat" if read_xml(file, source.encoding).tag == "annotations" else "voc"
    return _json_format(JsonFile(file, source.encoding)) if _suffix(file.uri) == ".json" else None


def _json_format(file: JsonFile) -> str | None:
    if labelme.is_labelme(file):
        return "labelme"
    if label_studio.is_label_studio(file):
        return "label-studio"
    if file.parts is not None:
        return "coco" if file.parts.keys() & {"images", "annotations"} else None
    return "coco" if not (first := file.first_item()) or first.keys() & {"bbox", "image_id"} else None


def _suffix(path: str) -> str:
    return PurePosixPath(path).suffix.lower()
