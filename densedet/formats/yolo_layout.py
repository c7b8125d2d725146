"""Where a YOLO data set keeps its label files, photos and class names, as each tool lays them out."""

import os
import posixpath
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from densedet.errors import InputError
from densedet.formats.box_file import Source
from densedet.formats.json_file import JsonFile
from densedet.formats.label_studio import name_before_upload
from densedet.formats.names import Entry
from densedet.formats.splits import USUAL_SPLITS, choose_split, files_of_split, split_named_by
from densedet.formats.text import read_lines, read_text
from densedet.formats.understood import Understood
from densedet.storage.folders import is_photo, visible_files
from densedet.storage.location import Location

CONFIGS = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "darknet.labels", "labels.txt")
_NOT_LABELS = (
    *_NAME_LISTS,
    "license.txt",
    "labelmap.txt",
    "_classes.txt",
    "predefined_classes.txt",
    "requirements.txt",
)


@dataclass(frozen=True)
class Layout:
    photos: list[Entry] = field(default_factory=list)
    files: list[Location | None] = field(default_factory=list)
    """Each photo's label file. One without holds nothing, as YOLO has it."""
    names: list[str] = field(default_factory=list)
    keypoints: int | None = None
    """How many values of keypoints follow a box, where a data.yaml tells."""
    understood: Understood = field(default_factory=Understood)


def is_label_file(folder: Location, file: str, encoding: str | None) -> bool:
    """Among text files, apart from lists of classes or photos, and notes."""
    path = PurePosixPath(file.lower())
    if path.name in _NOT_LABELS or path.name.startswith("readme") or "imagesets" in path.parts:
        return False
    if path.stem in USUAL_SPLITS or (
        path.parent.name == "" and (folder / f"obj_{PurePosixPath(file).stem}_data").is_dir()
    ):
        return any(not is_photo(line) for line in read_lines(folder / file, encoding))
    return True


def of_folder(folder: Location, files: list[str], everything: list[str], source: Source) -> Layout:
    """`files` are the label files among `everything` below the folder. Their photos lie beside them, or in images/."""
    root, layout = folder.absolute(), _class_names(folder, everything, source)
    labels = {_stem(file): folder / file for file in files}
    photos: dict[str, Location] = {}
    if not source.scored:
        twin = _swapped(root, "labels", "images")
        listed = (
            {file: twin / file for file in visible_files(twin) if is_photo(file)}
            if twin != root and twin.is_dir()
            else {}
        )
        listed = listed or {file: root / file for file in everything if is_photo(file)}
        of_split = set(files_of_split(folder, list(listed), source.split, source.encoding)) if source.split else listed
        folders = {posixpath.dirname(stem) for stem in labels}
        for file, photo in listed.items():
            beside, apart = _stem(file), _swapped(Location(f"/{_stem(file)}"), "images", "labels").uri[1:]
            stem = (
                beside if beside in labels or (apart not in labels and posixpath.dirname(beside) in folders) else apart
            )
            # A split without any label file is unlabelled, and not a set of empty shelves.
            labelled = posixpath.dirname(stem) in folders or not split_named_by(file.split("/")[:-1])
            if stem in labels or (labelled and file in of_split):
                _add_photo(photos, stem, photo)
        photos = photos if photos.keys() & labels.keys() else {}  # another layout, in which names must tell
    uploaded = any((place / "notes.json").is_file() for place in (root, root.parent))
    return _joined(layout, labels, photos, uploaded=uploaded)


def of_config(config: Location, source: Source) -> Layout:
    """A data.yaml, whose splits are folders of photos, or text files that list them."""
    settings, here = _settings(config, source), config.absolute().parent
    offered = [
        key
        for key, value in settings.items()
        if value and (key.casefold() in USUAL_SPLITS or key == source.split or str(value).endswith(".txt"))
    ]
    paths = settings[split := choose_split(offered, source.split, config)]

    labels: dict[str, Location] = {}
    photos: dict[str, Location] = {}
    understood = Understood()
    for path in map(str, paths if isinstance(paths, list) else [paths]):
        place, *others = _places(config, str(settings.get("path") or ""), path.replace("\\", "/"))
        doubt = [
            f"{config}: {path} is taken to be {place}, as Ultralytics would. It may also be {other}."
            for other in others[:1]
        ]
        understood |= Understood(notes=(f"Split {split}: {place}.",), warnings=tuple(doubt))
        twin = _swapped(place, "images", "labels")
        if place.is_file():
            listed = _listed_photos(place, here, source.encoding)
        else:
            listed = [place / file for file in visible_files(place) if is_photo(file)] if place.is_dir() else []
        for photo in listed:
            file = Location(_stem(_swapped(photo, "images", "labels").uri) + ".txt")
            _add_photo(photos, stem := _stem(photo.uri).removeprefix(f"{here}/"), photo)
            labels |= {stem: file} if file.is_file() else {}
        if not listed and twin.is_dir():  # an export without its photos
            texts = (
                file
                for file in visible_files(twin)
                if file.endswith(".txt") and is_label_file(twin, file, source.encoding)
            )
            labels |= {_stem((twin / file).uri).removeprefix(f"{here}/"): twin / file for file in texts}
    if not labels:
        raise InputError(
            f"{config}: no photo of the split {split} has a label file. YOLO keeps labels/ beside images/."
        )
    return _joined(replace(_declared(config, settings), understood=understood), labels, photos)


def _joined(
    layout: Layout, labels: dict[str, Location], photos: dict[str, Location], *, uploaded: bool = False
) -> Layout:
    stems, entries = sorted(labels.keys() | photos.keys()), []
    for stem in stems:
        name = stem + PurePosixPath(photos[stem].uri).suffix if stem in photos else stem
        alias = name_before_upload(name) if uploaded else None
        entries.append(Entry(name, str(labels.get(stem) or photos[stem]), alias=alias, file=photos.get(stem)))
    empty = len(stems) - len(labels)
    notes = (f"Photos without a label file, which YOLO takes to hold nothing: {empty:,}.",) if empty else ()
    return replace(
        layout,
        photos=entries,
        files=[labels.get(stem) for stem in stems],
        understood=layout.understood | Understood(notes=notes),
    )


def _add_photo(photos: dict[str, Location], stem: str, photo: Location) -> None:
    if photos.setdefault(stem, photo) != photo:
        raise InputError(f"{photos[stem]} and {photo} would share one YOLO label file. Rename or remove one.")


def _class_names(folder: Location, everything: list[str], source: Source) -> Layout:
    """From the lists or a data.yaml within the folder, or else up to two levels above it."""
    within = [folder / file for file in everything if PurePosixPath(file).name.lower() in (*_NAME_LISTS, *CONFIGS)]
    above = folder.absolute().parent
    outside = (place / name for place in (above, above.parent) for name in (*_NAME_LISTS[:-1], *CONFIGS))
    layouts = {}
    for file in within or [*filter(Location.is_file, outside)][:1]:
        config = file.uri.lower().endswith(CONFIGS)
        layouts[file] = (
            _declared(file, _settings(file, source)) if config else Layout(names=read_lines(file, source.encoding))
        )
    for file, layout in layouts.items():
        if other := next((other for other, each in layouts.items() if each.names != layout.names), None):
            raise InputError(f"{file} and {other} list different classes. Keep one, or name a folder with only one.")
        return replace(layout, understood=Understood(notes=(f"Class names of the {source.role}: {file}.",)))
    return Layout()


def _settings(config: Location, source: Source) -> dict[str, Any]:
    """Every value stays text, so that a class named `no` or `010` keeps its name."""
    try:
        settings = yaml.load(read_text(config, source.encoding), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{config} is not valid YAML: {error}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{config} is not a YOLO data file: it needs `names`, and `train`, `val` or `test`.")
    return {key: value for key, value in settings.items() if value not in ("null", "~", "None")}


def _declared(config: Location, settings: dict[str, Any]) -> Layout:
    names = settings.get("names") or []
    try:
        if isinstance(names, dict):
            by_number = {int(key): name for key, name in names.items()}
            names = [by_number.get(number, number) for number in range(min(max(by_number), 100_000) + 1)]
        points, values = map(int, settings.get("kpt_shape") or (0, 0))
    except (ValueError, TypeError):
        raise InputError(f"{config}: the keys of `names` must be numbers, and `kpt_shape` two numbers.") from None
    return Layout(
        names=[str(name) for name in (names if isinstance(names, list) else [names])], keypoints=points * values or None
    )


def _places(config: Location, root: str, path: str) -> list[Location]:
    """Where a split lies: first as Ultralytics finds it, then beside the file. A second place means doubt.

    Ultralytics takes a relative `path` from the working directory, or else from its `datasets_dir`. Roboflow's splits
    start with a needless `../`, and paths are often another machine's.
    """
    here, root = config.absolute().parent, root.replace("\\", "/")
    bases = [Location(os.getcwd()), *_datasets_dir(), here] if root and here.is_local else [here]
    roots = [base.joined(root or ".") for base in bases]
    found = [
        next(filter(_holds_labels, (each.joined(path), each.joined(path.removeprefix("../")))), None) for each in roots
    ]
    places = [*dict.fromkeys(filter(None, found))] or [
        *filter(_holds_labels, _endings(here, posixpath.join(root, path)))
    ][:1]
    if not places and _holds_labels(here.joined(path.removeprefix("../"))):
        places = [here.joined(path.removeprefix("../"))]
    if not places:
        raise InputError(f"{config} names {path}, which is not there. Correct its `path` or the split.")
    return places


def _datasets_dir() -> list[Location]:
    home = Path.home()
    folders = (
        os.environ.get("YOLO_CONFIG_DIR"),
        os.environ.get("XDG_CONFIG_HOME"),
        home / ".config",
        home / "Library/Application Support",
        home / "AppData/Roaming",
    )
    for file in (Location.of(Path(folder, "Ultralytics/settings.json")) for folder in folders if folder):
        if file.is_file() and (place := JsonFile.read(file, None).decode(str | None, "datasets_dir")):
            return [Location(place)]
    return [Location(os.path.abspath("datasets"))]


def _endings(here: Location, path: str) -> list[Location]:
    """Ever shorter ends of a path, below `here`. A bare `images` would be every split's."""
    parts = [part for part in path.split("/") if part not in ("", ".", "..")]
    return [
        here / "/".join(parts[start:])
        for start in range(len(parts))
        if parts[start:] != ["images"] or not split_named_by(parts)
    ]


def _listed_photos(listing: Location, here: Location, encoding: str | None) -> list[Location]:
    """CVAT starts each line with a needless `data/`."""
    folders: dict[str, Location] = {}
    photos = []
    for line in read_lines(listing, encoding):
        folder, name = posixpath.split(line.replace("\\", "/"))
        if folder not in folders:
            working = [Location(os.path.abspath(folder))] if here.is_local else []
            places = [
                listing.parent.joined(folder or "."),
                *working,
                *_endings(listing.parent, folder),
                *_endings(here, folder),
            ]
            folders[folder] = next(filter(_holds_labels, places), places[0])
        photos.append(folders[folder] / name)
    return photos


def _holds_labels(place: Location) -> bool:
    return place.exists() or _swapped(place, "images", "labels").exists()


def _swapped(place: Location, old: str, new: str) -> Location:
    """The same path with its last folder named `old` renamed."""
    before, found, after = f"{place.absolute()}/".rpartition(f"/{old}/")
    return Location(f"{before}/{new}/{after}".rstrip("/")) if found else place


def _stem(path: str) -> str:
    return path.rpartition(".")[0]
