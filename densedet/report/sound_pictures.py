"""Finding the damaged pictures among a report's files. They are plain JPEGs, so their checksums lie beside them."""

import re
import zlib
from collections.abc import Container
from contextlib import suppress

import msgspec

from densedet.storage.location import File, Location
from densedet.threads import in_threads

_OWN = re.compile(r"[0-9a-f]{20}(-unrotated)?\.jpg")
"""Any other file there is the user's."""
_Checked = dict[str, tuple[str, int]]
"""By name, a file's stamp and its CRC. A file is read again only when its stamp has changed."""


def keep_sound(folder: Location, wanted: Container[str]) -> set[str]:
    """The names of the `wanted` pictures that are as they were first seen. The folder's other pictures are removed."""
    record, known = Location(f"{folder}.checksums"), _Checked()
    with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeError):
        known = msgspec.msgpack.decode(record.read_bytes(), type=_Checked)

    def check(file: File) -> tuple[str, int] | None:
        if file.path in wanted and not file.error:
            data = (folder / file.path).read_bytes()
            checksum, is_whole = zlib.crc32(data), data.startswith(b"\xff\xd8") and data.endswith(b"\xff\xd9")
            if is_whole and known.get(file.path, ("", checksum))[1] == checksum:
                return file.stamp, checksum
        (folder / file.path).remove()
        return None

    sound, others = _Checked(), []
    for file in (file for file in folder.walk() if _OWN.fullmatch(file.path)) if folder.is_dir() else ():
        if file.path in wanted and file.path in known and known[file.path][0] == file.stamp:
            sound[file.path] = known[file.path]
        else:
            others.append(file)
    sound |= {file.path: seen for file, seen in zip(others, in_threads(check, others), strict=True) if seen}
    if sound != known:
        record.publish(msgspec.msgpack.encode(sound))
    return set(sound)
