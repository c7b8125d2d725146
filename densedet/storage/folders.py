"""Finding the photos in a folder tree, and reading them."""

import errno
import hashlib
import os
from typing import NamedTuple

from densedet.errors import InputError, PhotoError, UnavailableError, some_of
from densedet.storage.documents import is_document
from densedet.storage.location import File, Location, cause_of

MAX_FILE_BYTES = 500 * 2**20
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".heic", ".heif", ".avif", ".tif", ".tiff", ".bmp"}
)
RUN_SPEC, ATTEMPT, OVERLAYS, STORE, REPORT_FILES = "run.json", "attempt.json", "overlays", "store", "report_files"
"""In a run's folder, which may lie among the photos: the files that mark it, and its folders of pictures."""
_SIDE_FILES = tuple(
    f".{suffix}"
    for suffix in "aae cache csv data db html ini json log md names parquet toml tsv txt xlsx xml xmp yaml yml".split()  # noqa: SIM905
)
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")


class Listing(NamedTuple):
    photos: list[File]
    """By path."""
    unlisted: list[File]
    """The subfolders that cannot be listed."""
    skipped: list[str]
    """Files that may hold pictures, but in no format that is read: videos, GIFs, archives and the like."""


def list_photos(folder: Location) -> Listing:
    """What lies below a folder, without hidden files or the pictures that densedet drew in a run there."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the photos.")
    files = sorted(folder.walk(_is_visible))
    drawn = tuple(f"{run}{name}/" for run in _runs_among(folder, files) for name in (OVERLAYS, STORE, REPORT_FILES))
    listing = Listing([], [], [])
    for file in (file for file in files if not file.path.startswith(drawn)):
        if is_photo(file.path):
            listing.photos.append(file)
        elif file.path.endswith("/"):
            listing.unlisted.append(file)
        elif not file.path.lower().endswith(_SIDE_FILES):
            listing.skipped.append(photo_id(file.path)[0])
    if not listing.photos:
        others = f", only {some_of(listing.skipped)}" if listing.skipped else ""
        raise InputError(f"{folder} holds no photos ({', '.join(sorted(SUFFIXES))}){others}. Check the path.")
    return listing


def visible_files(folder: Location) -> list[str]:
    files = list(folder.walk(_is_visible))
    require_listed(folder, [file for file in files if file.path.endswith("/")])
    return [file.path for file in files]


def require_listed(folder: Location, unlisted: list[File]) -> None:
    if unlisted:
        raise InputError(f"{folder / unlisted[0].path} cannot be listed: {unlisted[0].error}. Check your access to it.")


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in _SYSTEM_FOLDERS


def _runs_among(folder: Location, files: list[File]) -> set[str]:
    """The runs' folders, as prefixes of paths. Either document marks one, in case the other is damaged."""
    return {
        file.path.removesuffix(name)
        for file in files
        if (name := file.path.rpartition("/")[2]) in (RUN_SPEC, ATTEMPT)
        and not file.error
        and is_document(folder / file.path, "model")
    }


def photo_id(name: str) -> tuple[str, str | None]:
    """A file's name as a photo id, and the photo's fault if the two must differ."""
    photo = name.encode(errors="backslashreplace").decode()
    return photo, None if photo == name else "its name is not UTF-8; rename the file"


def content_key(data: bytes) -> str:
    """What a photo's results are filed under: `SHA256-SIZE` of its bytes."""
    return f"{hashlib.sha256(data).hexdigest()}-{len(data)}"


def size_of(content: str) -> int:
    """The bytes of a file with this content key."""
    return int(content.rpartition("-")[2])


def read_file(path: Location) -> bytes:
    try:
        if path.is_local and path.exists() and not path.is_file():  # opening a pipe would wait for ever
            raise PhotoError("it is not a regular file")
        return path.read_bytes(MAX_FILE_BYTES)
    except OSError as error:
        if error.errno == errno.EFBIG:
            raise PhotoError(f"the file is over the limit of {MAX_FILE_BYTES >> 20} MiB") from None
        raise UnavailableError(cause_of(error)) from None


def is_photo(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in SUFFIXES
