"""Where a YOLO data set keeps its label files, photos and class names, as each tool lays them out."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from densedet.errors import InputError, some_of
from densedet.formats.labels.box_file import Source
from densedet.formats.labels.readers.splits import USUAL_SPLITS, files_of_split, splits_named_by
from densedet.formats.labels.readers.yolo_config import CONFIGS, Config, swapped
from densedet.formats.names import Entry, folded, name_before_upload
from densedet.formats.parse_report import ParseReport
from densedet.formats.text import read_text
from densedet.storage.folders import is_photo, visible_files
from densedet.storage.location import Location

_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "class_names.txt", "labels.txt")
_NOTES = re.compile(r"readme.*|license|requirements|labelmap|labels|class_names|(predefined)?_?classes")
_LINE_OF_NUMBERS = re.compile(rb"^\S+([ \t]+[-\d.,e]+){4}", re.MULTILINE)
_CVAT_SUBSET = re.compile(r"^obj_[^/]+_data/")

ByStem = dict[str, Location]
"""Files by their label file's path without its suffix."""


@dataclass(frozen=True)
class Layout:
    photos: list[Entry]
    files: list[Location | None]
    """Each photo's label file. One without holds nothing, as YOLO has it."""
    names: list[str]
    keypoints: int | None
    """How many values of keypoints follow a box, where a data.yaml tells."""
    understood: ParseReport


def is_label_file(folder: Location, file: str) -> bool:
    """Among text files. One that is named like a note, or a list of classes or photos, must have a box to show."""
    path = PurePosixPath(file)
    if "imagesets" in file.lower().split("/"):
        return False
    is_list = path.stem.lower() in USUAL_SPLITS or ("/" not in file and (folder / f"obj_{path.stem}_data").is_dir())
    return has_boxes(folder / file) if is_list or _NOTES.fullmatch(path.stem.lower()) else True


def has_boxes(file: Location) -> bool:
    return bool(_LINE_OF_NUMBERS.search(file.read_bytes().replace(b"\0", b"")))  # the zeros are UTF-16's


def of_folder(folder: Location, files: list[str], everything: list[str], source: Source) -> Layout:
    """`files` are the label files among `everything` below the folder."""
    labels = {_stem(file): folder / file for file in files}
    photos = {} if source.scored else _photos_of(folder, labels, everything, source)
    listing, names, keypoints = _class_names(folder, everything, source)
    understood = ParseReport(notes=(f"Class names of the {source.role}: {listing}.",) if listing else ())
    uploaded = any((place / "notes.json").is_file() for place in (folder, folder.absolute().parent))  # Label Studio
    return _layout(_respelt(labels, photos), photos, names, keypoints, understood, uploaded=uploaded)


def of_config(file: Location, source: Source) -> Layout:
    config, understood = Config.read(file, source.encoding), ParseReport()
    labels: ByStem = {}
    strays: ByStem = {}
    photos: ByStem = {}
    for path in config.paths(source.split):
        place, *others = config.find(path)
        doubts = tuple(f"{file}: {path} is taken to be {place}, as Ultralytics would, and not {o}." for o in others)
        understood |= ParseReport(notes=(f"The split lies at {place}.",), warnings=doubts)
        listed = [place] if is_photo(path) else list(_photos_below(place).values())
        if not listed and place.is_file():
            listed = config.listed_photos(place, source.encoding)
        for photo in listed:
            _add_photo(photos, stem := _stem(photo.uri).removeprefix(f"{config.folder}/"), photo)
            if (own := Location(_stem(swapped(photo, "images", "labels").uri) + ".txt")).is_file():
                labels[stem] = own
        if (twin := swapped(place, "images", "labels")).is_dir():
            taken = {own.uri for own in labels.values()}
            for text in visible_files(twin):
                if text.endswith(".txt") and (twin / text).uri not in taken and is_label_file(twin, text):
                    stem = _stem(((place if listed else twin) / text).uri).removeprefix(f"{config.folder}/")
                    (strays if listed else labels)[stem] = twin / text  # an export may lack its photos
    labels = _respelt(labels | strays, photos)
    if orphans := [str(labels.pop(stem)) for stem in sorted((strays.keys() & labels.keys()) - photos.keys())]:
        understood |= ParseReport(warnings=(f"Left out the labels that have no photo: {some_of(orphans)}.",))
    if not labels:
        raise InputError(f"{file}: no photo of the split has a label file. YOLO keeps labels/ beside images/.")
    return _layout(labels, photos, config.names, config.keypoints, understood)


def _layout(
    labels: ByStem,
    photos: ByStem,
    names: list[str],
    keypoints: int | None,
    understood: ParseReport,
    *,
    uploaded: bool = False,
) -> Layout:
    stems, entries = sorted(labels.keys() | photos.keys()), []
    for stem in stems:
        name = stem + PurePosixPath(photos[stem].uri).suffix if stem in photos else stem
        alias = name_before_upload(name) if uploaded else None if stem in photos else _CVAT_SUBSET.sub("", name)
        entries.append(Entry(name, str(labels.get(stem) or photos[stem]), alias=alias, file=photos.get(stem)))
    if empty := len(stems) - len(labels):
        understood |= ParseReport(notes=(f"Photos without a label file, which YOLO takes to hold nothing: {empty:,}.",))
    return Layout(entries, [labels.get(stem) for stem in stems], names, keypoints, understood)


def _respelt(labels: ByStem, photos: ByStem) -> ByStem:
    """On Windows and macOS, a.txt labels A.jpg. So it does here, if neither has a partner of its own spelling."""
    unlabelled = {folded(stem): stem for stem in photos.keys() - labels.keys()}
    return {stem if stem in photos else unlabelled.pop(folded(stem), stem): file for stem, file in labels.items()}


def _photos_of(folder: Location, labels: ByStem, everything: list[str], source: Source) -> ByStem:
    """The photos beside the label files, or in images/ for labels/. Nothing, where they lie in some other way."""
    root = folder.absolute()
    images, texts = ("Images", "Labels") if "/Labels/" in f"{root}/{min(labels, default='')}" else ("images", "labels")
    listed = _photos_below(twin) if (twin := swapped(root, texts, images)) != root else {}
    listed = listed or {file: root / file for file in everything if is_photo(file)}
    wanted = set(files_of_split(folder, list(listed), source.split, source.encoding) if source.split else listed)
    labelled_folders = set(map(posixpath.dirname, labels))

    photos: ByStem = {}
    for file, photo in listed.items():
        beside = _stem(file)
        apart = swapped(Location(f"/{beside}"), images, texts).uri[1:]
        stem = beside if posixpath.dirname(beside) in labelled_folders and apart not in labels else apart
        # A split without any label file is unlabelled, and not a set of empty shelves.
        unlabelled = posixpath.dirname(stem) not in labelled_folders and splits_named_by(file.split("/")[:-1])
        if stem in labels or (file in wanted and not unlabelled):
            _add_photo(photos, stem, photo)
    return photos if photos.keys() & labels.keys() else {}


def _photos_below(folder: Location) -> dict[str, Location]:
    return {file: folder / file for file in visible_files(folder) if is_photo(file)} if folder.is_dir() else {}


def _add_photo(photos: ByStem, stem: str, photo: Location) -> None:
    if photos.setdefault(stem, photo) != photo:
        raise InputError(f"{photos[stem]} and {photo} would share one YOLO label file. Rename or remove one.")


def _class_names(
    folder: Location, everything: list[str], source: Source
) -> tuple[Location | None, list[str], int | None]:
    """A list or a data.yaml within the folder, or else up to two levels above it, with its names and keypoints."""
    above = folder.absolute().parent
    outside = (place / name for place in (above, above.parent) for name in (*CONFIGS, *_NAME_LISTS[:-1]))
    named = [file for file in everything if PurePosixPath(file).name.lower() in (*_NAME_LISTS, *CONFIGS)]
    named = named or [file for file in everything if file.endswith(".names")]
    within = [folder / file for file in named if not (file.endswith(".txt") and has_boxes(folder / file))]
    first: tuple[Location | None, list[str], int | None] = (None, [], None)
    for file in within or [*filter(Location.is_file, outside)][:1]:
        config = Config.read(file, source.encoding) if file.uri.lower().endswith(CONFIGS) else None
        names = config.names if config else _listed_names(file, source.encoding)
        if first[0] and names != first[1]:
            raise InputError(f"{first[0]} and {file} list different classes. Keep one, or name a folder with one.")
        first = (file, names, config.keypoints if config else first[2])
    return first


def _listed_names(file: Location, encoding: str | None) -> list[str]:
    """A class's number is its line's. Darknet and labelImg count a blank line, and other tools skip it."""
    names = [line.strip() for line in read_text(file, encoding).rstrip().split("\n")]
    if any(names) and not all(names):
        raise InputError(
            f"{file}, line {names.index('') + 1} is blank, so the numbers of the classes after it are in doubt. "
            "Remove the line, or put a name on it if the labels count it."
        )
    return list(filter(None, names))


def _stem(path: str) -> str:
    return path.rpartition(".")[0]
