"""A JSON file, of which a reader decodes only the parts that it needs."""

import json
import re
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from densedet.errors import InputError
from densedet.formats.text import read_text
from densedet.storage.location import Location

_PEEK_BYTES = 1 << 16
_NOT_FINITE = re.compile(r'("(?:[^"\\]|\\.)*")|(NaN|-?Infinity)')


@dataclass(frozen=True)
class JsonFile:
    place: Location
    text: str
    parts: dict[str, msgspec.Raw] | None
    """The members of an object, or None for a list."""

    @classmethod
    def read(cls, place: Location, encoding: str | None) -> Self:
        text = read_text(place, encoding)
        if "NaN" in text or "Infinity" in text:  # Python writes them bare, which JSON forbids
            text = _NOT_FINITE.sub(lambda match: match[1] or f'"{match[2]}"', text)
        file = cls(place, text, None)
        return file if re.match(r"\s*\[", text) else cls(place, text, file.decode(dict[str, msgspec.Raw]))

    def decode(self, kind: Any, part: str | None = None, item: str = "item") -> Any:
        """The whole file, or one member, as that type. `item` is what messages call an element of a list."""
        try:
            return msgspec.json.decode(self._data(part), type=kind, strict=False)
        except msgspec.ValidationError as error:
            if at := re.fullmatch(r"(.*) - at `\$\[(\d+)\]\.?(.*)`", str(error)):
                fault = f"{at[3]}: {at[1]}" if at[3] else at[1]
                raise InputError(f"{self.place}, {item} {int(at[2]) + 1}: {fault}. Correct or remove it.") from None
            raise InputError(f"{self.place}: {f'`{part}`: ' if part else ''}{error}.") from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"{self.place} is not valid JSON: {error}.") from None

    def first_item(self, part: str | None = None) -> dict[str, Any]:
        """A list's first object, which shows the keys in use without the cost of decoding a million."""
        data = self._data(part)
        for length in (_PEEK_BYTES, len(data)):
            start = data[:length] if isinstance(data, str) else str(memoryview(data)[:length], "utf-8", "ignore")
            if not (opening := re.match(r"\s*\[\s*(?=\{)", start)):
                break
            try:
                return dict(json.JSONDecoder().raw_decode(start, opening.end())[0])
            except (ValueError, RecursionError):
                continue
        return {}

    def _data(self, part: str | None) -> Any:
        return self.text if part is None else (self.parts or {}).get(part, "null")
