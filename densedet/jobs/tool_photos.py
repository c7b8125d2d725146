"""A run's photos as files that labelling tools can open. They show what a browser does, which HEIC is not among."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from densedet.errors import InputError, PhotoError
from densedet.media.images import decode, encode_jpeg
from densedet.pipeline.results import PhotoResult
from densedet.pipeline.run import Run
from densedet.storage.location import Location

_SHOWN_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp")
_SHOWN_START = re.compile(rb"\xff\xd8|\x89PNG|RIFF|BM")
_QUALITY = 95


def shown_name(photo: str) -> str:
    """A JPEG copy keeps the old suffix too, since a phone exports IMG_1.HEIC beside IMG_1.JPG."""
    return photo if photo.lower().endswith(_SHOWN_SUFFIXES) else f"{photo}.jpg"


def file_names(photos: Iterable[str]) -> list[str]:
    """Their `shown_name`s, which must be paths within a folder and must differ. A key on S3 need be no path."""
    first: dict[str, str] = {}
    for name in photos:
        if {"", ".", ".."} & set(re.split(r"[/\\]", name.removesuffix("/"))):
            raise InputError(f"{name} cannot name a file for a labelling tool. Rename it, or choose another --format.")
        if (other := first.setdefault(shown_name(name), name)) != name:
            raise InputError(f"The JPEG copy of {other} would have the name of {name}. Rename or remove one of them.")
    return list(first)


def shown_in_place(source: Location, photo: str) -> bool:
    """Whether the photo is a file of its own that a tool can open. Its suffix may lie."""
    with suppress(OSError), (source / photo).open() as file:
        return shown_name(photo) == photo and bool(_SHOWN_START.match(file.read(4)))
    return False


def shown_file(run: Run, result: PhotoResult) -> Path | bytes | None:
    """A photo's local file or, where no link would show it as the model saw it, its bytes. None if it is gone."""
    source, photo = run.attempt.source, result.row["id"]
    if source.is_local and not run.attempt.ignore_exif_rotation and shown_in_place(source, photo):
        return Path((source / photo).uri)
    try:
        data = run.read_photo(result)
    except PhotoError:
        return None
    return data if _SHOWN_START.match(data) else encode_jpeg(decode(data), _QUALITY)
