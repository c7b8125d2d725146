"""A stored photo's size and rotation, without reading the rest of its file."""

import io
from contextlib import suppress

from densedet.errors import PhotoError
from densedet.media.images import Header, read_header
from densedet.storage.folders import MAX_FILE_BYTES, read_file
from densedet.storage.location import Location

_BLOCK_BYTES = 1 << 17
"""One request to S3 covers a JPEG's EXIF block and the header behind it."""


def header_of(path: Location) -> Header:
    """Raises `PhotoError`. Only a reading of the whole file tells a fault in it from one of the connection."""
    with suppress(OSError, PhotoError):
        if not path.is_local or path.is_file():  # opening a pipe would wait for ever
            with path.open() as file:
                if file.size() <= MAX_FILE_BYTES:
                    return read_header(io.BufferedReader(file, _BLOCK_BYTES))
    return read_header(read_file(path))
