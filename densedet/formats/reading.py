"""Telling which format a file or folder of labels or predictions has, and reading it."""

from dataclasses import replace
from pathlib import PurePosixPath

from densedet.errors import InputError, some_of
from densedet.formats import box_csv, coco, label_studio, labelme
from densedet.formats.box_file import BoxFile, Source, check
from densedet.formats.json_file import JsonFile
from densedet.formats.names import look_alikes
from densedet.formats.splits import files_of_split
from densedet.formats.understood import Understood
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


def read_labels(place: Location, options: Reading | None = None, *, polygons: bool = False) -> BoxFile:
    """`polygons` asks for the extreme points of COCO's polygons."""
    options = options or Reading()
    source = Source(place, "labels", options.label_format, options.label_columns, options.split, options.encoding)
    labels = read_boxes(source, polygons=polygons)
    if not labels.photos:
        raise InputError(" ".join([f"{place} names no photo. Check --labels.", *labels.understood.warnings]))
    if options.rename_classes:
        classes, places = labels.classes.renamed(options.rename_classes, "--rename-classes")
        targets = replace(labels.targets, labels=places[labels.targets.labels])
        labels = replace(labels, classes=classes, targets=targets, coco=None)
    if alike := look_alikes(() if labels.classes.declared else labels.classes.names):
        warning = f"{place}: {some_of(alike)} are kept as different classes. To join them, pass --rename-classes."
        labels = labels.noting(Understood(warnings=(warning,)))
    return labels


def read_boxes(source: Source, *, polygons: bool = False) -> BoxFile:
    if source.place.is_dir():
        boxes = _read_folder(source, polygons)
    elif source.place.is_file():
        boxes = _read_file(source, polygons)
    else:
        raise InputError(f"There is no file or folder at {source.place}. Check the path.")
    check(boxes, source)
    if source.scored and boxes.scores is None and len(boxes.owners):
        boxes = boxes.noting(Understood(notes=("The predictions have no scores, so each box scores 1.",)))
    return boxes


def _read_file(source: Source, polygons: bool) -> BoxFile:
    """The readers of YAML and XML are imported only when they are needed, since `score` must start quickly."""
    file, name = source.place, PurePosixPath(source.place.uri).name
    suffix = _suffix(name) if _suffix(name) in _CONFIGS or not source.format else _SUFFIXES[source.format][0]
    if suffix in _CONFIGS or (suffix == ".txt" and source.format):
        from densedet.formats import yolo, yolo_layout

        if suffix == ".txt":
            return yolo.read(yolo_layout.of_folder(file.parent, [name], [], source), source)
        return yolo.read(yolo_layout.of_config(file, source), source)
    if suffix == ".xml":
        from densedet.formats import cvat, voc, xml_file

        root = xml_file.read_xml(file, source.encoding)
        if source.format == "cvat" or (root.tag == "annotations" and not source.format):
            return cvat.read(file, root, source)
    if source.split:
        raise InputError(f"{file} is one file and has no splits. Leave out --split.")
    if suffix == ".xml":
        return voc.read(file.parent, [name], source)
    if suffix in (".zip", ".xlsx", ".xls", ".parquet", ".jsonl", ".ndjson", ".gz", ".tar"):
        raise InputError(f"{file}: {suffix} files are not read. Unpack or export it as {FORMATS}")
    if suffix != ".json":
        return box_csv.read(file, source)

    document = JsonFile.read(file, source.encoding)
    match source.format or _json_format(document):
        case "labelme":
            return labelme.read(file.parent, [name], source)
        case "label-studio":
            return label_studio.read(document, source)
        case None:
            raise InputError(f"{file} is JSON of a kind that is not read. The formats are {FORMATS}")
        case _:
            return coco.read(document, source, polygons=polygons)


def _json_format(file: JsonFile) -> str | None:
    if labelme.is_labelme(file):
        return "labelme"
    if label_studio.is_label_studio(file):
        return "label-studio"
    if file.parts is not None:
        return "coco" if file.parts.keys() & {"images", "annotations"} else None
    return "coco" if not (first := file.first_item()) or first.keys() & {"bbox", "image_id"} else None


def _read_folder(source: Source, polygons: bool) -> BoxFile:
    from densedet.formats import voc, yolo, yolo_layout

    folder, everything = source.place, sorted(visible_files(source.place))
    configs = [file for file in everything if file.lower() in yolo_layout.CONFIGS]
    if configs and not source.scored and ".txt" in _SUFFIXES[source.format or "yolo"]:
        return _read_file(replace(source, place=folder / configs[0]), polygons)

    suffixes = _SUFFIXES[source.format] if source.format else [each for own in _SUFFIXES.values() for each in own]
    files = [file for file in everything if _suffix(file) in suffixes]
    files = [
        file for file in files if _suffix(file) != ".txt" or yolo_layout.is_label_file(folder, file, source.encoding)
    ]
    of_split = files_of_split(folder, files, source.split, source.encoding) if source.split else files
    kinds = _by_kind(folder, of_split, source) or _by_kind(
        folder, [file for file in files if _suffix(file) == ".xml"][:1], source, ("cvat",)
    )

    sets = [own[:1] if kind in ("voc", "labelme", "yolo") else own for kind, own in kinds.items()]
    if sum(map(len, sets)) > 1:
        listing = some_of([str(folder / file) for own in sets for file in own])
        raise InputError(
            f"{folder} holds several sets of boxes ({listing}). Name one file or folder, or pass "
            f"{'' if source.scored else '--split or '}{source.option('format')}."
        )
    if not kinds and (everything or not source.scored):
        # YOLO writes no file where it finds nothing, so an empty folder of predictions is in order.
        raise InputError(
            f"{folder} holds no boxes{f' for {source.split}' if source.split else ''} in a format that is "
            f"read: {FORMATS}"
        )
    kind, own = next(iter(kinds.items()), ("yolo", []))
    match kind:
        case "yolo":
            return yolo.read(yolo_layout.of_folder(folder, own, everything, source), source)
        case "voc":
            return voc.read(folder, own, source)
        case "labelme":
            return labelme.read(folder, own, source)
        case _:
            split = source.split if kind == "cvat" and own[0] not in of_split else None
            return _read_file(replace(source, place=folder / own[0], split=split), polygons)


def _by_kind(folder: Location, files: list[str], source: Source, only: tuple[str, ...] = ()) -> dict[str, list[str]]:
    """Files by their format. Where each photo has a file, the first one speaks for the others."""
    from densedet.formats.xml_file import read_xml

    kinds: dict[str, list[str]] = {}
    for file in files:
        kind: str | None = {".txt": "yolo", ".csv": "csv", ".tsv": "csv"}.get(suffix := _suffix(file))
        if suffix == ".json":
            kind = "labelme" if "labelme" in kinds else _json_format(JsonFile.read(folder / file, source.encoding))
        elif suffix == ".xml":
            kind = "voc" if "voc" in kinds or read_xml(folder / file, source.encoding).tag != "annotations" else "cvat"
        if kind and (not only or kind in only):
            kinds.setdefault(kind, []).append(file)
    return kinds


def _suffix(path: str) -> str:
    return PurePosixPath(path).suffix.lower()
