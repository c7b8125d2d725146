"""The text of a file: Unicode, unless the user names another encoding."""

import json
import re

from densedet.errors import InputError
from densedet.storage.location import Location

_LIKELY = ("windows-1252", "windows-1251")


def read_text(file: Location, encoding: str | None) -> str:
    """With every line ending as a newline."""
    return _decode(file.read_bytes(), file, encoding)


def read_lines(file: Location, encoding: str | None) -> list[str]:
    """Those that are not blank, stripped."""
    return [line.strip() for line in read_text(file, encoding).split("\n") if line.strip()]


def read_utf8(file: Location, encoding: str | None) -> bytes:
    """`read_text` for parsers that take bytes. A large file is mostly plain ASCII, and then is not copied."""
    data = file.read_bytes()
    plain = data.isascii() and b"\r" not in data and b"\0" not in data[:4]
    return data if plain else _decode(data, file, encoding).encode()


def _decode(data: bytes, file: Location, encoding: str | None) -> str:
    """Bytes do not tell one legacy encoding from another, so none is guessed."""
    # One command may read several files, so `encoding` is only for those that are not UTF-8, -16 or -32.
    for name in filter(None, (json.detect_encoding(data), encoding)):
        try:
            text = data.decode(name).replace("\ufeff", "")  # files that were joined keep their byte-order marks
            return re.sub(r"\r+\n?", "\n", text.replace("\r\n", "\n")) if "\r" in text else text
        except LookupError:
            raise InputError(f"--encoding {encoding} is unknown. Give one such as windows-1252.") from None
        except UnicodeDecodeError as error:
            fault = error.start
    # The sample is of the first letter beyond ASCII, so that it shows how an encoding would garble what is UTF-8.
    first = next((place for place, byte in enumerate(data) if byte > 127), fault)
    near, line = data[max(first - 8, 0) : first + 16], data.count(b"\n", 0, fault) + 1
    readings = ", or ".join(f"--encoding {name} if it reads {near.decode(name, 'replace')!r}" for name in _LIKELY)
    raise InputError(
        f"{file}, line {line}: the text is not {encoding or 'UTF-8'}. Pass {readings}. Otherwise name its encoding, "
        "correct that line, or save the file as UTF-8 (in Excel, as CSV UTF-8)."
    )
