"""An audit's corrections, put on its photos by their contents, so that they outlast the photos' names."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa

from densedet.formats.names import folded, path_of
from densedet.formats.retail.corrections import OF_PHOTOS, CorrectionRow
from densedet.pipeline.driver import FILE_COLUMNS
from densedet.pipeline.run import Run
from densedet.pipeline.sources import Entry, Source
from densedet.pipeline.store import DamagedPartError
from densedet.retail.model import Correction, lasting_id
from densedet.storage.folders import size_of

_REMEMBERED = {"content": pa.string()}


class Placed(NamedTuple):
    row: CorrectionRow
    correction: Correction | None
    fault: str | None
    """Why it is about no photo of the audit."""


class PhotoFinder:
    """The source's photos by name and by content. Only those that a correction may mean are read."""

    def __init__(self, run: Run, source: Source) -> None:
        self._run, self._source = run, source
        self._entries = [entry for entry in source.entries if not entry.error]
        stored = run.stored("files", FILE_COLUMNS, verify=True).select([entry.stamp for entry in self._entries])
        self._contents, self._unread = dict[str, str](), defaultdict[int, list[Entry]](list)
        self.by_content: dict[str, Entry] = {}
        for entry, content in zip(self._entries, stored.read(["content"])["content"].to_pylist(), strict=True):
            if known := entry.content or content:
                self._note(entry, known)
            else:
                self._unread[entry.size].append(entry)

    def has(self, content: str) -> bool:
        if content not in self.by_content:  # a data set's photos have no size until they are read
            self._read([*self._unread.pop(size_of(content), []), *self._unread.pop(0, [])])
        return content in self.by_content

    def named(self, name: str) -> list[Entry]:
        """The photo of that path. Failing that, those of that spelling, or of that file name."""
        return self._by_name.get(name) or self._by_name.get(f"/{folded(path_of(name))}", [])

    def content_named(self, name: str) -> str | None:
        """Of the one photo that has this name, or that had it at the run's last command."""
        if len(entries := self.named(name)) != 1:
            return self._earlier.get(name)
        self._read(entry for entry in entries if entry.id not in self._contents)
        return self._contents.get(entries[0].id)

    def _read(self, entries: Iterable[Entry]) -> None:
        ordered = sorted(entries, key=Entry.order)
        for entry, read in zip(ordered, self._source.read(ordered), strict=True):
            if content := read.identified(entry).content:
                self._note(entry, content)

    def _note(self, entry: Entry, content: str) -> None:
        self._contents[entry.id] = content
        self.by_content.setdefault(content, entry)

    @cached_property
    def _by_name(self) -> Mapping[str, list[Entry]]:
        by_name = defaultdict(list)
        for entry in self._entries:
            path = folded(path_of(entry.id))
            for key in {entry.id, f"/{path}", f"/{path.rpartition('/')[2]}"}:
                by_name[key].append(entry)
        return by_name

    @cached_property
    def _earlier(self) -> Mapping[str, str | None]:
        with suppress(DamagedPartError):  # a new run has had no photos
            return dict(zip(self._run.ids(), self._run.contents(), strict=True))
        return {}


def place(rows: Sequence[CorrectionRow], photos: PhotoFinder, run: Run, spelled: Mapping[str, str]) -> list[Placed]:
    """`spelled` gives each name as the audit spells it. The run remembers the photo of a row that gives no content."""
    table, new = run.stored("corrected", _REMEMBERED, verify=True), dict[str, str]()
    remembered = table.by_key("content")

    def find(key: str, name: str, given: str) -> tuple[str, str | None]:
        content = given or remembered.get(key) or photos.content_named(name)
        if content and not given:
            new[key] = content
        if content and photos.has(content):
            return content, None
        if len(photos.named(name)) > 1:
            return "", f"several photos are named {name}: give its whole path"
        return "", f"{name} is another picture now" if photos.named(name) else f"the audit has no photo {name}"

    def placed(row: CorrectionRow) -> Placed:
        (content, fault), value = find(row.key, row.image, row.content), spelled.get(row.product, "")
        if row.action in OF_PHOTOS and not fault:
            value, fault = find(f"{row.key} value", row.value, row.value_content)
            fault = "it names one photo twice" if value == content else fault
        correction = Correction(lasting_id(content, row.action, row.box, value), content, row.action, row.box, value)
        return Placed(row, None if fault else correction, fault)

    found = list(map(placed, rows))
    if unstored := [{"key": key, "content": content} for key, content in new.items() if key not in table]:
        table.add(pa.Table.from_pylist(unstored, table.schema))
    table.keep_only(new)
    return found


def in_force(placed: Iterable[Placed]) -> list[Correction]:
    """In order. One that is repeated stands where it was last said."""
    backwards = reversed([each.correction for each in placed if each.correction])
    return list(dict.fromkeys(backwards))[::-1]
