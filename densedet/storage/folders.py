"""Finding the photos in a folder tree, and the one that a label file means."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence

from densedet.errors import InputError, PhotoError, some_of
from densedet.storage.location import Location

MAX_FILE_BYTES = 500 * 2**20
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".heic", ".heif", ".avif", ".tif", ".tiff", ".bmp"}
)
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")
_LAYOUT_FOLDERS = ("images", "jpegimages", "labels", "annotations")


def find_photos(folder: Location) -> dict[str, int]:
    """The photos below a folder: their relative paths, sorted, with their sizes in bytes."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the photos.")
    found = sorted((path, size) for path, size in folder.walk() if is_photo(path) and _is_visible(path))
    if not found:
        raise InputError(f"{folder} holds no photos ({', '.join(sorted(SUFFIXES))}). Check the path.")
    return dict(found)


def visible_files(folder: Location) -> Iterator[str]:
    return (path for path, _ in folder.walk() if _is_visible(path))


def _is_visible(path: str) -> bool:
    return not any(part.startswith(".") or part in _SYSTEM_FOLDERS for part in path.split("/"))


def legible(name: str) -> tuple[str, str | None]:
    """A file's name as a photo id, and the photo's fault if the two must differ."""
    photo = name.encode(errors="backslashreplace").decode()
    return photo, None if photo == name else "its name is not UTF-8; rename the file"


def read_file(path: Location) -> bytes:
    try:
        with path.open() as file:
            if file.size() > MAX_FILE_BYTES:
                raise PhotoError(f"the file is over the limit of {MAX_FILE_BYTES >> 20} MiB")
            return bytes(file.read())
    except (FileNotFoundError, PermissionError) as error:
        raise PhotoError("the file is gone" if isinstance(error, FileNotFoundError) else "permission denied") from None


def is_photo(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in SUFFIXES


def spelling(name: str) -> tuple[str, ...]:
    """A name's folders and file, without what varies between machines: slashes, letter case and Unicode form."""
    *folders, file = unicodedata.normalize("NFKC", name).casefold().replace("\\", "/").split("/")
    return (*(folder for folder in folders if folder not in ("", ".", "..")), file)


def stem(name: str) -> str:
    file = spelling(name)[-1]
    return file.rpartition(".")[0] if is_photo(file) else file


class PhotoIndex:
    """Looks photos up by name, however it is spelled, and with or without leading folders or the suffix."""

    def __init__(self, ids: Sequence[str]) -> None:
        self._whole: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._by_ending: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for photo in ids:
            key = _key(photo)
            self._whole[key].append(photo)
            for start in range(len(key)):
                self._by_ending[key[start:]].append(photo)

    def fits(self, name: str) -> list[str]:
        """The photos that fit a name best. One path must end the other: `store1/a.jpg` is never `store2/a.jpg`."""
        key = _key(name)
        shorter = (self._whole.get(key[start:], []) for start in range(1, len(key)))
        for photos in (self._whole.get(key, []), self._by_ending.get(key, []), *shorter):
            if alike := [photo for photo in photos if _same_suffix(name, photo)]:
                return [path] if (path := name.replace("\\", "/")) in alike else alike
        return []

    def only(self, name: str, origin: str) -> str | None:
        """The one photo that fits, if any does."""
        if len(photos := self.fits(name)) > 1:
            raise InputError(f"{origin}: '{name}' fits {some_of(photos)}. Give its folder and suffix too.")
        return photos[0] if photos else None


def _key(name: str) -> tuple[str, ...]:
    """Formats keep images/ and labels/ or Annotations/ side by side, so those folders do not tell photos apart."""
    return (*(folder for folder in spelling(name)[:-1] if folder not in _LAYOUT_FOLDERS), stem(name))


def _same_suffix(one: str, other: str) -> bool:
    return not (is_photo(one) and is_photo(other)) or spelling(one)[-1] == spelling(other)[-1]
