"""Finding the photos in a folder tree."""

import os
from collections.abc import Iterator

from densedet.errors import InputError, PhotoError
from densedet.storage.location import Location

MAX_FILE_BYTES = 500 * 2**20
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".heic", ".heif", ".avif", ".tif", ".tiff", ".bmp"}
)
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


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
