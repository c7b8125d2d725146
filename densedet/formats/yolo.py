"""YOLO: a text file for each photo, with `class centre-x centre-y width height` as shares of the upright photo."""

from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import yaml

from densedet.errors import InputError
from densedet.formats.labels import Labels, PhotoBuilder, PhotoLabels, blaming, number
from densedet.formats.text import read_text, read_words
from densedet.storage.folders import is_photo, visible_files
from densedet.storage.location import Location

NOT_LABELS = ("classes.txt", "labels.txt", "readme.txt", "license.txt")
_MAX_CLASSES = 100_000


def read_folder(folder: Location, files: list[str], *, scored: bool) -> Labels:
    """Where the photos lie beside the labels, one without a file holds nothing, as YOLO has it."""
    names = _listed_names(folder)
    photos = {} if scored else _photos_in(_swapped(folder, "labels", "images")) or _photos_in(folder)
    return _read({_stem(file): folder / file for file in files}, photos, names, scored=scored)


def read_config(config: Location, split: str | None) -> Labels:
    """A data.yaml, whose splits are folders of photos or text files that list them."""
    settings = _settings(config)
    offered = [name for name in ("train", "val", "test") if settings.get(name)]
    if (split := split or (offered[0] if len(offered) == 1 else None)) not in offered:
        raise InputError(f"{config} has the splits {', '.join(offered) or 'none'}. Choose one with --split.")

    photos: dict[str, Location] = {}
    sources = settings[split] if isinstance(settings[split], list) else [settings[split]]
    for source in (_found(config, str(settings.get("path") or "."), str(each)) for each in sources):
        if source.is_dir():
            listed = list(_photos_in(source).values())
        else:
            listed = [source.parent.joined(line.strip()) for line in read_text(source).split("\n") if line.strip()]
        photos |= {_stem(photo.uri).removeprefix(f"{config.parent}/"): photo for photo in listed}
    files = {name: Location(_stem(_swapped(photo, "images", "labels").uri) + ".txt") for name, photo in photos.items()}
    files = {name: file for name, file in files.items() if file.is_file()}
    if not files:
        raise InputError(
            f"{config}: no photo of the split {split} has a label file. YOLO keeps labels/ beside images/."
        )
    return _read(files, photos, _names(settings), scored=False)


def _read(files: dict[str, Location], photos: dict[str, Location], names: list[str], *, scored: bool) -> Labels:
    entries = []
    for stem in sorted(files.keys() | photos.keys()):
        name = stem + PurePosixPath(photos[stem].uri).suffix if stem in photos else stem
        entries.append(replace(_photo(name, files.get(stem), names, scored), relative=True, file=photos.get(stem)))
    highest = max((int(entry.targets.labels.max(initial=0)) for entry in entries), default=0)
    return Labels(tuple(names or map(str, range(highest + 1))), entries, numbered=True)


def _photo(name: str, file: Location | None, names: list[str], scored: bool) -> PhotoLabels:
    photo = PhotoBuilder(name, str(file or name))
    for line, words in read_words(file) if file else ():
        with blaming(f"{file}, line {line}"):
            label, *values = (number(word.replace(",", "."), "a value") for word in words)
            if not (label.is_integer() and 0 <= label < (len(names) or _MAX_CLASSES)):
                raise ValueError(f"the class {label:g} is not among the {len(names)} named, which count from 0")
            score = values.pop() if scored and len(values) % 2 else 1
            photo.add(_box(values), int(label), score)
    return photo.build()


def _box(values: list[float]) -> list[float]:
    if len(values) < 4 or len(values) % 2:
        raise ValueError("a line needs a class, a centre x and y, a width and a height (or a polygon)")
    if max(values) > 1.5:
        raise ValueError(f"{max(values):g} is no share of the photo's size. Divide pixels by its width and height")
    if len(values) > 4:
        return [min(values[0::2]), min(values[1::2]), max(values[0::2]), max(values[1::2])]
    x, y, width, height = values
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def _settings(config: Location) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(read_text(config))
    except yaml.YAMLError as error:
        raise InputError(f"{config} is not valid YAML: {error}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{config} is not a YOLO data file: it needs `names`, and `train`, `val` or `test`.")
    return settings


def _names(settings: dict[str, Any]) -> list[str]:
    names = settings.get("names") or []
    if isinstance(names, dict):
        by_number = {str(key): name for key, name in names.items()}
        names = [by_number.get(str(place), place) for place in range(len(names))]
    return [str(name) for name in names] if isinstance(names, list) else [str(names)]


def _listed_names(folder: Location) -> list[str]:
    """From a classes.txt or data.yaml in the folder, or up to two levels above it."""
    for place in (folder, folder.absolute().parent, folder.absolute().parent.parent):
        if (place / "classes.txt").is_file():
            return [line.strip() for line in read_text(place / "classes.txt").split("\n") if line.strip()]
        if (place / "data.yaml").is_file():
            return _names(_settings(place / "data.yaml"))
    return []


def _found(config: Location, root: str, source: str) -> Location:
    """A data file's `path` is often another machine's, and Roboflow's splits start with a needless `../`."""
    here, source = config.parent, source.replace("\\", "/")
    for place in (here.joined(root).joined(source), here.joined(source.removeprefix("../")), here.joined(source)):
        if place.exists():
            return place
    raise InputError(f"{config} names {source}, which is not there. Correct its `path` or the split.")


def _photos_in(folder: Location) -> dict[str, Location]:
    return {_stem(file): folder / file for file in visible_files(folder) if is_photo(file)} if folder.is_dir() else {}


def _swapped(place: Location, old: str, new: str) -> Location:
    """The same path with its last folder named `old` renamed."""
    before, found, after = f"{place.absolute()}/".rpartition(f"/{old}/")
    return Location(f"{before}/{new}/{after}".rstrip("/")) if found else place


def _stem(path: str) -> str:
    return path.rpartition(".")[0]
