"""A JSON file, of which a reader decodes only the parts that it needs."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from densedet.errors import InputError
from densedet.formats.text import read_utf8
from densedet.storage.location import Location

_PIECE_BYTES = 1 << 16
"""So much of a list is decoded at a time. Its objects then stay in the CPU's cache, which halves the time."""
_LIST_OF_OBJECTS = re.compile(rb"\s*\[\s*(?=\{)")
_BETWEEN_OBJECTS = re.compile(rb"\}\s*(,)\s*\{")
_NOT_FINITE = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|(NaN|-?Infinity)')


class JsonFile:
    def __init__(self, place: Location, encoding: str | None) -> None:
        self.place, self._data = place, read_utf8(place, encoding)
        self.parts: dict[str, msgspec.Raw] | None = None
        """The members of an object, or None for a list."""
        if not re.match(rb"\s*\[", self._data):
            self.parts = self.decode(dict[str, msgspec.Raw])

    def decode(self, kind: Any, part: str | None = None, item: str = "item") -> Any:
        """The whole file, or one member, as that type. `item` is what messages call an element of a list."""
        try:
            return msgspec.json.decode(self._bytes(part), type=kind, strict=False)
        except msgspec.ValidationError as error:
            if at := re.fullmatch(r"(.*) - at `\$\[(\d+)\]\.?(.*)`", str(error)):
                fault = f"{at[3]}: {at[1]}" if at[3] else at[1]
                raise InputError(f"{self.place}, {item} {int(at[2]) + 1}: {fault}. Correct or remove it.") from None
            raise InputError(f"{self.place}: {f'`{part}`: ' if part else ''}{error}.") from None
        except RecursionError:
            raise InputError(f"{self.place} is not valid JSON: it is nested too deeply.") from None
        except msgspec.DecodeError as error:
            quoted = _NOT_FINITE.sub(lambda match: match[1] or b'"%b"' % match[2], self._data)
            if part or quoted == self._data:
                raise InputError(f"{self.place} is not valid JSON: {error}.") from None
        self._data = quoted  # Python writes NaN bare, which JSON forbids
        return self.decode(kind, part, item)

    def pieces(self, kind: Any, part: str | None, item: str) -> Iterator[list[Any]]:
        """A list of objects, as `decode` gives it, some hundreds at a time."""
        data, decode, done = self._bytes(part), msgspec.json.Decoder(list[kind], strict=False).decode, 0
        if opening := _LIST_OF_OBJECTS.match(data):
            start = opening.end()
            with suppress(msgspec.DecodeError, RecursionError):  # a fault, or a cut within an object
                while cut := _BETWEEN_OBJECTS.search(data, start + _PIECE_BYTES):
                    yield (piece := decode(b"[%b]" % bytes(data[start : cut.start(1)])))
                    start, done = cut.end(1), done + len(piece)
                yield decode(b"[%b" % bytes(data[start:]))
                return
        yield self.decode(list[kind], part, item)[done:]

    def first_item(self, part: str | None = None) -> dict[str, Any]:
        """A list's first object, which shows the keys in use without the cost of decoding a million."""
        data = self._bytes(part)
        if opening := _LIST_OF_OBJECTS.match(data):
            for end in (_PIECE_BYTES, len(data)):
                with suppress(ValueError, RecursionError):
                    return dict(json.JSONDecoder().raw_decode(str(data[opening.end() : end], "utf-8", "ignore"))[0])
        return {}

    def mentions(self, key: str) -> bool:
        return f'"{key}"'.encode() in self._data

    def _bytes(self, part: str | None) -> memoryview:
        return memoryview(self._data if part is None else (self.parts or {}).get(part, b"null"))
