"""Finding the photos in a folder tree, and reading them."""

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
RUN_SPEC, OVERLAYS, STORE = "run.json", "overlays", "store"
"""In a run's folder, which may lie among the photos: what marks it, and the subfolders that hold pictures."""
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
    files = sorted(file for file in folder.walk() if _is_visible(file.path))
    specs = (file.path for file in files if file.path.endswith(f"/{RUN_SPEC}"))
    runs = [spec.removesuffix(RUN_SPEC) for spec in specs if is_document(folder / spec, "model")]
    drawn = tuple(f"{run}{name}/" for run in runs for name in (OVERLAYS, STORE))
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
    files = [file for file in folder.walk() if _is_visible(file.path)]
    require_listed(folder, [file for file in files if file.path.endswith("/")])
    return [file.path for file in files]


def require_listed(folder: Location, unlisted: list[File]) -> None:
    if unlisted:
        raise InputError(f"{folder / unlisted[0].path} cannot be listed: {unlisted[0].error}. Check your access to it.")


def _is_visible(path: str) -> bool:
    return not any(part.startswith(".") or part in _SYSTEM_FOLDERS for part in path.split("/"))


def photo_id(name: str) -> tuple[str, str | None]:
    """A file's name as a photo id, and the photo's fault if the two must differ."""
    photo = name.encode(errors="backslashreplace").decode()
    return photo, None if photo == name else "its name is not UTF-8; rename the file"


def content_key(data: bytes) -> str:
    """What a photo's results are filed under: `SHA256-SIZE` of its bytes."""
    return f"{hashlib.sha256(data).hexdigest()}-{len(data)}"


def read_file(path: Location) -> bytes:
    try:
        if path.is_local and path.exists() and not path.is_file():  # opening a pipe would wait for ever
            raise PhotoError("it is not a regular file")
        with path.open() as file:
            if file.size() > MAX_FILE_BYTES:
                raise PhotoError(f"the file is over the limit of {MAX_FILE_BYTES >> 20} MiB")
            return bytes(file.read())
    except OSError as error:
        raise UnavailableError(cause_of(error)) from None


def is_photo(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in SUFFIXES
