"""Finding the photos in a folder tree, and the one that a label file means."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence

from densedet.data.images import SUFFIXES
from densedet.data.location import Location
from densedet.errors import InputError

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def find_photos(folder: Location) -> list[str]:
    """The sorted relative paths of the photos below a folder. Hidden files are not photos."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the photos.")
    found = sorted(path for path in visible_files(folder) if os.path.splitext(path)[1].lower() in SUFFIXES)
    if not found:
        raise InputError(f"{folder} holds no photos ({', '.join(sorted(SUFFIXES))}). Check the path.")
    return found


def visible_files(folder: Location) -> Iterator[str]:
    for path in folder.walk():
        if not any(part.startswith(".") or part in _SYSTEM_FOLDERS for part in path.split("/")):
            yield path


class PhotoIndex:
    """Looks photos up by name, whatever the slashes, leading folders, letter case or Unicode form."""

    def __init__(self, ids: Sequence[str]) -> None:
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for photo in ids:
            name = _parts(photo)[-1]
            self._by_name[name].append(photo)
            self._by_name[name.rpartition(".")[0]].append(photo)

    def fits(self, name: str) -> list[str]:
        """The photos that fit a name best: none, one, or several where it is ambiguous."""
        *folders, file = _parts(name)
        photos = self._by_name.get(file, [])
        if (path := name.replace("\\", "/")) in photos:
            return [path]
        ranks = {photo: _agreement(folders, _parts(photo)[:-1]) for photo in photos}
        best = max(ranks.values(), default=None)
        return [photo for photo, rank in ranks.items() if rank == best and rank >= 0]


def _parts(name: str) -> list[str]:
    parts = unicodedata.normalize("NFC", name).casefold().replace("\\", "/").split("/")
    return [part for part in parts[:-1] if part not in ("", ".")] + parts[-1:]


def _agreement(named: list[str], actual: list[str]) -> int:
    """How many enclosing folders agree, or -1 where one differs: `store1/a.jpg` is never `store2/a.jpg`."""
    pairs = list(zip(reversed(named), reversed(actual), strict=False))
    return len(pairs) if all(first == second for first, second in pairs) else -1
