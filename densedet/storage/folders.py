"""Finding the photos in a folder tree, and reading them."""

import errno
import hashlib
import os
from collections.abc import Sequence
from typing import NamedTuple

from densedet.errors import InputError, PhotoError, UnavailableError, some_of
from densedet.storage.documents import is_document
from densedet.storage.location import File, Location, cause_of

MAX_FILE_BYTES = 500 * 2**20
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".heic", ".heif", ".avif", ".tif", ".tiff", ".bmp"}
)
VIDEO_SUFFIXES = frozenset({".mp4", ".mov", ".m4v"})
RUN_SPEC, ATTEMPT, PROGRESS = "run.json", "attempt.json", "progress.json"
OVERLAYS, STORE, REPORT_FILES = "overlays", "store", "report_files"
"""In a run's folder, which may lie among the photos: the files that mark it, and its folders of pictures."""
CORRECTIONS, CATALOG = "corrections.csv", "catalog"
"""In an audit's folder: what a person has put right, and the pictures of the products that they have named."""
PACK_SPEC = "pack.json"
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
    others: Sequence[File] = ()
    """All files that are no photos, but for those of a run or a set."""

    def with_videos(self) -> "Listing":
        """With those among its photos."""
        videos = [file for file in self.others if is_video(file.path)]
        taken = {photo_id(file.path)[0] for file in videos}
        skipped = [name for name in self.skipped if name not in taken]
        return self._replace(photos=sorted(self.photos + videos), skipped=skipped)


def list_photos(folder: Location) -> Listing:
    return require_photos(folder, list_files(folder))


def list_files(folder: Location, left_out: Location | None = None) -> Listing:
    """What lies below a folder, without hidden files, a subfolder that is `left_out`, or what a run there drew."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the photos.")
    files = sorted(folder.walk(is_visible))
    runs, sets = _marked(folder, files, (RUN_SPEC, ATTEMPT), "model"), _marked(folder, files, (PACK_SPEC,), "contents")
    unwanted = [f"{run}{name}/" for run in runs for name in (OVERLAYS, STORE, REPORT_FILES, CATALOG)]
    if left_out and (below := left_out.path_below(folder)):
        unwanted.append(f"{below}/")
    listing, others = Listing([], [], []), []
    for file in (file for file in files if not file.path.startswith(tuple(unwanted))):
        if is_photo(file.path):
            listing.photos.append(file)
        elif file.path.endswith("/"):
            listing.unlisted.append(file)
        else:
            if not file.path.startswith((*runs, *sets)):
                others.append(file)
            if not file.path.lower().endswith(_SIDE_FILES):
                listing.skipped.append(photo_id(file.path)[0])
    return listing._replace(others=others)


def require_photos(folder: Location, listing: Listing) -> Listing:
    if not listing.photos:
        others = f", only {some_of(listing.skipped)}" if listing.skipped else ""
        raise InputError(f"{folder} holds no photos ({', '.join(sorted(SUFFIXES))}){others}. Check the path.")
    return listing


def visible_files(folder: Location) -> list[str]:
    files = list(folder.walk(is_visible))
    require_listed(folder, [file for file in files if file.path.endswith("/")])
    return [file.path for file in files]


def require_listed(folder: Location, unlisted: list[File]) -> None:
    if unlisted:
        raise InputError(f"{folder / unlisted[0].path} cannot be listed: {unlisted[0].error}. Check your access to it.")


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in _SYSTEM_FOLDERS


def _marked(folder: Location, files: list[File], marks: tuple[str, ...], key: str) -> set[str]:
    """The folders that hold any of these documents of densedet's, as prefixes of paths."""
    return {
        file.path.removesuffix(name)
        for file in files
        if (name := file.path.rpartition("/")[2]) in marks and not file.error and is_document(folder / file.path, key)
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


def is_video(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in VIDEO_SUFFIXES
