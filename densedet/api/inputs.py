"""What the API takes as a photo or a path, and what it raises for a bad one."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageOps

from densedet.errors import InputError, PhotoError, of_os_error
from densedet.storage.folders import read_file
from densedet.storage.location import Location

Path = str | os.PathLike[str]
Photo = Path | bytes | Image.Image | np.ndarray


@contextmanager
def as_input_errors() -> Iterator[None]:
    """A fault of the storage is raised as the command line reports it."""
    try:
        yield
    except OSError as error:
        raise of_os_error(error) from error


def location(path: Path) -> Location:
    try:
        return Location.of(os.fspath(path))
    except ValueError as error:
        raise InputError(f"{error}.") from None


def encoded(photo: Photo | Location) -> bytes:
    """A photo as a file's bytes. Raises `PhotoError` for what is no photo."""
    if isinstance(photo, bytes):
        return photo
    if isinstance(photo, str | os.PathLike | Location):
        place = photo if isinstance(photo, Location) else location(photo)
        if not place.exists():
            raise PhotoError("there is no such file")
        return read_file(place)
    if isinstance(photo, np.ndarray):
        if photo.dtype not in (np.uint8, np.uint16) or photo.shape[2:] not in ((), (3,), (4,)) or photo.ndim < 2:
            raise PhotoError(f"an array must be uint8 and height x width x 3, not {photo.dtype} and {photo.shape}")
    elif not isinstance(photo, Image.Image):
        raise PhotoError(f"a {type(photo).__name__} is no path, bytes, Pillow image or NumPy array")
    buffer = io.BytesIO()
    try:
        picture = Image.fromarray(photo) if isinstance(photo, np.ndarray) else ImageOps.exif_transpose(photo)
        picture.save(buffer, "TIFF", compression="raw")
    except (OSError, TypeError, ValueError, SystemError) as error:  # Pillow decodes only now
        raise PhotoError(f"the picture cannot be used ({error})") from None
    return buffer.getvalue()
