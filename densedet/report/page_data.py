"""A scripted report's data: packed by column, and inside the page for as long as it fits, then in files beside it."""

import base64
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
import pyarrow as pa
from markupsafe import Markup

from densedet.report.templating import source_of
from densedet.storage.folders import REPORT_FILES
from densedet.storage.location import Location
from densedet.threads import in_threads

DATA = f"{REPORT_FILES}/data"
_SMALL = 0xFFFF
_SHARED_SCRIPTS = ("shared/loading", "shared/elements", "shared/scene", "shared/viewer")


class PageData:
    """The page's data. A file is named by its hash, so that a copy of an older page can never show a newer one's."""

    def __init__(self, page_folder: Location, room: Mapping[str, int]) -> None:
        """`room` is the bytes that the page itself may hold of each kind."""
        self._folder, self._room = page_folder / DATA, dict(room)
        self._present = {name for name in self._folder.names() if re.fullmatch(r"\w+-[0-9a-f]{16}\.js", name)}
        self.names: dict[str, list[str]] = {kind: [] for kind in self._room}
        self.embedded: dict[str, bytes] = {}

    def add(self, files: Iterator[tuple[str, bytes]]) -> None:
        """Each is a kind and its JSON. Once one does not fit in the page, the later ones of its kind go beside it."""

        def beside() -> Iterator[tuple[str, bytes]]:
            for kind, text in files:
                name = f"{kind}-{hashlib.sha256(text).hexdigest()[:16]}.js"
                self.names[kind].append(name)
                self._room[kind] -= len(text)
                if self._room[kind] >= 0:
                    self.embedded[name] = text
                elif name not in self._present:
                    yield name, b'loaded("%s", %s);\n' % (name.encode(), text)

        list(in_threads(lambda file: (self._folder / file[0]).publish(file[1]), beside()))

    def for_page(self, index: dict[str, Any], pictures: Mapping[str, bytes], scripts: Sequence[str]) -> dict[str, Any]:
        """What the template shared/scripted.html takes. `scripts` are the page's own, which follow the shared ones."""
        index = index | {"files": self.names, "data_folder": DATA}
        index["is_whole"] &= len(self.embedded) == sum(map(len, self.names.values()))
        code = "\n".join(source_of(f"{name}.js") for name in (*_SHARED_SCRIPTS, *scripts))
        return {
            "data": {name: Markup(text.decode()) for name, text in ({"index": as_json(index)} | self.embedded).items()},
            "pictures": {name: Markup(base64.b64encode(jpeg).decode()) for name, jpeg in pictures.items() if jpeg},
            "script": Markup(code),
            "script_hash": base64.b64encode(hashlib.sha256(code.encode()).digest()).decode(),
        }

    def remove_unused(self) -> None:
        used = {name for names in self.names.values() for name in names if name not in self.embedded}
        list(in_threads(lambda name: (self._folder / name).remove(), self._present - used))


def packed(table: pa.Table) -> dict[str, Any]:
    """By column. Small whole numbers are base64 of 16 bits each, and text is names with a code for each row."""
    columns = {name: table[name].combine_chunks() for name in table.column_names if not name.startswith("_")}
    return {"length": len(table), "columns": {name: _packed(values) for name, values in columns.items()}}


def as_json(value: object) -> bytes:
    """It can stand in a script element, whatever its text."""
    return msgspec.json.encode(value).replace(b"<", rb"\u003c")


def _packed(values: pa.Array) -> Any:
    if values.null_count == len(values):
        return None
    if pa.types.is_string(values.type) or pa.types.is_date(values.type):
        coded = values.dictionary_encode(null_encoding="encode")
        return {"names": coded.dictionary.to_pylist(), "codes": _packed(coded.indices)}
    if values.null_count:
        return values.to_pylist()
    numbers = values.to_numpy(zero_copy_only=False)
    if numbers.dtype.kind == "f" or numbers.min() < 0 or numbers.max() > _SMALL:
        return numbers.tolist()
    return base64.b64encode(numbers.astype("<u2").tobytes()).decode()
