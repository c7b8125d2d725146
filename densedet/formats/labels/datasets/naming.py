"""Which photo each row of a data set means, and what it is called."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Sequence

from densedet.errors import InputError
from densedet.formats.names import path_of
from densedet.storage.location import Location

_SCHEME = re.compile(r"file:(//)?(/(?=[A-Za-z]:))?")
_ABSOLUTE = re.compile(r"[/\\]|[A-Za-z]:[/\\]|\w+:/")


def names_of(paths: Sequence[str], depth: int) -> list[str]:
    """Names that lead nowhere outside a folder. Whole paths lose the folders that they share, but keep `depth`."""
    parts = [
        [part for part in path_of(re.sub(r"^\w+:(?=[/\\])", "", path)).split("/") if part != ".."] for path in paths
    ]
    whole = [own for own, path in zip(parts, paths, strict=True) if _ABSOLUTE.match(path)]
    shared = min(len(os.path.commonprefix(whole)), min(map(len, whole), default=0) - 1 - depth)  # noqa: RUF071
    return [
        "/".join(own[max(shared, 0) :] if _ABSOLUTE.match(path) else own)
        for own, path in zip(parts, paths, strict=True)
    ]


def distinct(names: Sequence[str], places: Sequence[str]) -> list[str]:
    """A name that is empty or repeated gets its row's place, as in `train-00003/17/a.jpg`."""
    uses = Counter(names)
    return [
        name if name and uses[name] == 1 else posixpath.join(place, name).rstrip("/")
        for name, place in zip(names, places, strict=True)
    ]


def located(paths: Sequence[str], table: Location) -> list[Location]:
    """The files that a table's paths mean. Relative ones start at its folder, at one above that, or here."""
    paths = [
        re.sub("^s3[an]://", "s3://", _SCHEME.sub("", path) if path.startswith("file:") else path) for path in paths
    ]
    if foreign := next((path for path in paths if "://" in path and not path.startswith("s3://")), None):
        raise InputError(f"{table} names {foreign}, but photos are read only from disks and S3. Fetch them first.")
    folder = table.absolute().parent
    starts = [
        folder,
        folder.parent,
        folder.parent.parent,
        Location(".").absolute() if table.is_local else Location("s3://"),
    ]
    sample = [path for path in paths[:: len(paths) // 8 + 1] if path and not _ABSOLUTE.match(path)]
    start = next((start for start in starts if any(_at(start, path).is_file() for path in sample)), folder)
    return [_at(start, path) for path in paths]


def _at(start: Location, path: str) -> Location:
    if _ABSOLUTE.match(path):
        return Location(path)
    return Location(start.uri + path) if start.uri == "s3://" else start.joined(path.replace("\\", "/"))
