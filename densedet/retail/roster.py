"""Which photos count, and which visit each belongs to."""

import datetime
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from densedet.retail.copies import Copies
from densedet.retail.visits import Located, Place

MOST_LINKED = 2000
"""The photos of a visit that are linked at once. It bounds memory, and the work that one more photo causes."""


@dataclass(slots=True)
class Listed:
    """A file of the audit."""

    image: str
    content: str
    place: Place
    row: dict[str, Any]
    """What is known so far of its row in the photos table, apart from its place."""


@dataclass
class Call:
    """A visit's files."""

    store: str | None
    date: datetime.date | None
    files: list[Listed] = field(default_factory=list)

    def parts(self) -> list[list[Listed]]:
        """The photos that count. There is one part, unless they are more than `MOST_LINKED`."""
        return list(_parts([file for file in self.files if file.row["status"] == "ok"]))


@dataclass
class Roster:
    files: list[Listed]
    """In the run's order."""
    stores: list[list[Call]]
    """Each store's visits, the oldest first. Photos without a store are taken as one more store's."""


def roster(chunks: Iterable[pa.Table], located: Located) -> Roster:
    """Each chunk has a row for each photo. One that was given no date has its own, or else that of its folder."""
    files, copies = [], Copies()
    folders: dict[tuple[str | None, str], set[datetime.date]] = defaultdict(set)
    for chunk in chunks:
        for photo in chunk.select(["id", "error", "content", "likeness", "taken"]).to_pylist():
            place = located.places.get(photo["id"]) or Place()
            file = Listed(photo["id"], photo["content"], place, _status(photo, copies))
            if located.fitting is not None:
                file.row["fits_pattern"] = file.image in located.fitting
            if file.place.date:
                file.row["date_source"] = "given"
            elif photo["taken"]:
                file.place, file.row["date_source"] = replace(file.place, date=photo["taken"]), "photo"
                folders[_folder(file)].add(photo["taken"])
            files.append(file)

    calls: dict[str | None, dict[datetime.date | None, Call]] = defaultdict(dict)
    for file in files:
        if not file.place.date and len(days := folders.get(_folder(file), ())) == 1:
            file.place, file.row["date_source"] = replace(file.place, date=min(days)), "folder"
        store, date = file.place.store, file.place.date
        calls[store].setdefault(date, Call(store, date)).files.append(file)
    by_name = (calls[store].values() for store in sorted(calls, key=lambda store: store or ""))
    return Roster(files, [sorted(own, key=lambda call: call.date or datetime.date.min) for own in by_name])


def _status(photo: dict[str, Any], copies: Copies) -> dict[str, Any]:
    if photo["error"]:
        return {"status": "failed", "reason": photo["error"]}
    if original := copies.original_of(photo["id"], photo["content"]):
        return {"status": "duplicate", "reason": f"the same file as {original}"}
    return {"status": "ok", "near_copy_of": copies.near_copy_of(photo["id"], photo["likeness"])}


def _folder(file: Listed) -> tuple[str | None, str]:
    return file.place.store, file.image.rpartition("/")[0]


def _parts(files: list[Listed]) -> Iterator[list[Listed]]:
    """Cut between folders if possible, and where the photos' bytes say, so that new photos move few of the cuts."""
    if len(files) <= MOST_LINKED:
        yield files
        return
    middle = range(len(files) // 4, 3 * len(files) // 4)
    cut = min(middle, key=lambda at: (_folder(files[at]) == _folder(files[at - 1]), files[at].content))
    yield from _parts(files[:cut])
    yield from _parts(files[cut:])
