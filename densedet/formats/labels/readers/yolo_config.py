"""Ultralytics' data.yaml: its class names, and where its splits lie."""

import os
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from densedet.errors import InputError
from densedet.formats.labels.readers.json_file import JsonFile
from densedet.formats.labels.readers.splits import USUAL_SPLITS, choose_split, splits_named_by
from densedet.formats.text import read_lines, read_text
from densedet.storage.location import Location

CONFIGS = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
_MAX_CLASSES = 100_000


@dataclass(frozen=True)
class Config:
    file: Location
    settings: dict[str, Any]
    names: list[str]
    keypoints: int | None
    """How many values of keypoints follow each box."""

    @classmethod
    def read(cls, file: Location, encoding: str | None) -> Self:
        """Every value stays text, so that a class named `no` or `010` keeps its name."""
        try:
            settings = yaml.load(read_text(file, encoding), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"{file} is not valid YAML: {error}") from None
        if not isinstance(settings, dict):
            raise InputError(f"{file} is not a YOLO data file: it needs `names`, and `train`, `val` or `test`.")
        settings = {key: value for key, value in settings.items() if value and value not in ("null", "~", "None")}
        names = settings.get("names", [])
        try:
            if isinstance(names, dict):
                by_number = {int(key): name for key, name in names.items()}
                names = [by_number.get(n, n) for n in range(min(max(by_number), _MAX_CLASSES) + 1)]
            points, values = map(int, settings.get("kpt_shape", (0, 0)))
        except (ValueError, TypeError):
            raise InputError(f"{file}: the keys of `names` must be numbers, and `kpt_shape` two numbers.") from None
        return cls(file, settings, [*map(str, names)] if isinstance(names, list) else [names], points * values or None)

    @property
    def folder(self) -> Location:
        return self.file.absolute().parent.joined(".")

    def paths(self, split: str | None) -> list[str]:
        """A split's folders of photos, or text files that list them. CVAT names its splits as the user did."""
        offered = [
            key
            for key, value in self.settings.items()
            if key.casefold() in USUAL_SPLITS or key == split or str(value).endswith(".txt")
        ]
        if split is None and len({str(self.settings[key]) for key in offered}) == 1:  # they are all the same photos
            offered = offered[:1]
        paths = self.settings[choose_split(offered, split, self.file)]
        return [str(path).replace("\\", "/") for path in (paths if isinstance(paths, list) else [paths])]

    def find(self, path: str) -> list[Location]:
        """Where one of `paths` lies: first as Ultralytics finds it, then beside the file. A second place is a doubt.

        Ultralytics takes a relative `path` from the working directory, or else from its `datasets_dir`, and forgives
        the needless `../` of Roboflow's splits. Paths of another machine are looked for beside the file.
        """
        root = str(self.settings.get("path", "")).replace("\\", "/")
        bases = [Location(os.getcwd()), _datasets_dir(), self.folder] if root and self.file.is_local else [self.folder]
        spellings = (path, path.removeprefix("../"))
        places = [_first_there([base.joined(root or ".").joined(each) for each in spellings]) for base in bases]
        if not any(places):
            places = [_first_there([*_endings(self.folder, posixpath.join(root, path)), self.folder.joined(path)])]
        if not any(places):
            raise InputError(f"{self.file} names {path}, which is not there. Correct its `path` or the split.")
        return list(dict.fromkeys(filter(None, places)))

    def listed_photos(self, listing: Location, encoding: str | None) -> list[Location]:
        """The lines of a text file. CVAT starts each with a needless `data/`."""
        folders: dict[str, Location] = {}
        photos = []
        for line in read_lines(listing, encoding):
            folder, name = posixpath.split(line.replace("\\", "/"))
            if folder not in folders:
                beside = listing.parent.joined(folder or ".")
                working = [Location(os.path.abspath(folder))] if listing.is_local else []
                moved = [*_endings(listing.parent, folder), *_endings(self.folder, folder)]
                folders[folder] = _first_there([beside, *moved, *working]) or beside
            photos.append(folders[folder] / name)
        return photos


def configs_among(folder: Location, files: list[str]) -> list[str]:
    """The data.yaml at the top of a folder. It may have any name, if no other YAML file there lists classes."""
    top = [file for file in files if "/" not in file and file.lower().endswith((".yaml", ".yml"))]
    listing = [file for file in top if re.search(rb"(?m)^names *:", (folder / file).read_bytes())]
    return [file for file in top if file.lower() in CONFIGS] or (listing if len(listing) == 1 else [])


def swapped(place: Location, old: str, new: str) -> Location:
    """The same path with its last folder named `old` renamed, as YOLO gets from images/ to labels/."""
    before, found, after = f"{place.absolute()}/".rpartition(f"/{old}/")
    return Location(f"{before}/{new}/{after}".rstrip("/")) if found else place


def _first_there(places: list[Location]) -> Location | None:
    """An export may come without its photos."""
    return next((place for place in places if place.exists() or swapped(place, "images", "labels").exists()), None)


def _endings(folder: Location, path: str) -> list[Location]:
    """Ever shorter ends of a path, below a folder. An end that has lost the split's name would be every split's."""
    parts = [part for part in path.split("/") if part not in ("", ".", "..")]
    ends = (parts[start:] for start in range(len(parts)))
    return [folder / "/".join(end) for end in ends if splits_named_by(end) or not splits_named_by(parts[-2:])]


def _datasets_dir() -> Location:
    homes = (Path.home() / below for below in (".config", "Library/Application Support", "AppData/Roaming"))
    for folder in filter(None, (os.environ.get("YOLO_CONFIG_DIR"), os.environ.get("XDG_CONFIG_HOME"), *homes)):
        file = Location.of(Path(folder, "Ultralytics", "settings.json"))
        if file.is_file() and (place := JsonFile(file, None).decode(str | None, "datasets_dir")):
            return Location(place)
    return Location(os.path.abspath("datasets"))
