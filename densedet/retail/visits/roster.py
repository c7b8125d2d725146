"""Which photos count, and which visit each belongs to."""

import datetime
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from densedet.boxes import Floats
from densedet.errors import some_of
from densedet.formats.dates import dates_in_names
from densedet.formats.understood import Understood
from densedet.options.files import DateOrder
from densedet.retail.shelves.reading import TURNED
from densedet.retail.visits.copies import NearCopies, turned_copies
from densedet.retail.visits.places import Located, Place

READ = ("id", "error", "content", "likeness", "faults", "taken")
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
    likeness: str
    is_turned: bool
    taken: datetime.date | None
    """By its EXIF."""


@dataclass
class Call:
    """A visit's files."""

    store: str | None
    date: datetime.date | None
    files: list[Listed] = field(default_factory=list)

    def parts(self) -> list[list[Listed]]:
        """The photos that count. There is one part, unless they are more than `MOST_LINKED`."""
        return list(_parts(_counting(self.files)))


@dataclass
class Roster:
    files: list[Listed]
    """In the run's order."""
    stores: list[list[Call]]
    """Each store's visits, the oldest first. Photos without a store are taken as one more store's."""
    understood: Understood


def roster(photos: Iterable[Mapping[str, Any]], located: Located, scores_of: Callable[[str], Floats]) -> Roster:
    """`photos` are rows with the `READ` columns. `scores_of` gives the detections' scores for a photo's content."""
    files = [_listed(photo, located) for photo in photos]
    _fill_in_dates(files, located.date_order)
    calls: dict[str | None, dict[datetime.date | None, Call]] = defaultdict(dict)
    for file in files:
        store, date = file.place.store, file.place.date
        calls[store].setdefault(date, Call(store, date)).files.append(file)
    by_name = (calls[store].values() for store in sorted(calls, key=lambda store: store or ""))
    stores = [sorted(own, key=lambda call: call.date or datetime.date.min) for own in by_name]

    shared = _mark_same_files(_counting(files))
    for part in (part for own in stores for call in own for part in call.parts()):
        _mark_turned_copies(part, scores_of)
    copies = NearCopies()
    for file in _counting(files):
        file.row["near_copy_of"] = copies.near_copy_of(file.image, file.likeness)
    warning = f"Some files lie in two stores, and count in both. Remove the misplaced ones: {some_of(shared)}."
    return Roster(files, stores, Understood(warnings=(warning,) if shared else ()))


def _listed(photo: Mapping[str, Any], located: Located) -> Listed:
    place = located.places.get(photo["id"]) or Place()
    row: dict[str, Any] = {"status": "failed", "reason": photo["error"]} if photo["error"] else {"status": "ok"}
    if located.fitting is not None:
        row["fits_pattern"] = photo["id"] in located.fitting
    is_turned = TURNED in (photo["faults"] or ())
    file = Listed(photo["id"], photo["content"], place, row, photo["likeness"], is_turned, photo["taken"])
    if place.date:
        row["date_source"] = "given"
    elif file.taken:
        _date(file, file.taken, "photo")
    return file


def _fill_in_dates(files: list[Listed], order: DateOrder | None) -> None:
    """A photo with neither a given date nor one in its EXIF has that in its name, or else that of its folder."""
    named = dates_in_names((file.image for file in files if not file.place.date), order)
    folders: dict[tuple[str | None, str], set[datetime.date]] = defaultdict(set)
    for file in files:
        if file.image in named:
            _date(file, named[file.image], "name")
        if file.place.date and file.row["date_source"] != "given":
            folders[_folder(file)].add(file.place.date)
    for file in files:
        if not file.place.date and len(days := folders.get(_folder(file), ())) == 1:
            _date(file, min(days), "folder")


def _date(file: Listed, day: datetime.date, source: str) -> None:
    file.place, file.row["date_source"] = replace(file.place, date=day), source


def _mark_same_files(files: list[Listed]) -> list[str]:
    """Of a store's files with the same bytes one counts: in the visit that took it, or else in the earliest.

    Nothing tells which of two stores a file was copied from, so it counts in both. One without a store yields.
    Returns the pairs that so count twice, in words.
    """

    def claim(file: Listed) -> tuple[bool, bool, datetime.date]:
        day = file.place.date or datetime.date.max
        return not file.place.store, day != file.taken, day

    first: dict[tuple[str | None, str], Listed] = {}
    shared = []
    for file in sorted(files, key=claim):
        anywhere = first.setdefault((None, file.content), file)
        if (original := first.setdefault((file.place.store, file.content), file)) is not file:
            file.row |= {"status": "duplicate", "reason": f"the same file as {original.image}"}
        elif anywhere is not file:
            shared.append(f"{file.image} is {anywhere.image}")
    return shared


def _mark_turned_copies(files: list[Listed], scores_of: Callable[[str], Floats]) -> None:
    """Linking takes photos to be upright, so it would count each of them."""
    for members in turned_copies([file.likeness for file in files]):
        # Not every photo that is upside down is flagged, but the detector is surer of the upright one.
        upright, *others = sorted(
            (files[at] for at in members), key=lambda file: (file.is_turned, -(scores_of(file.content) ** 2).sum())
        )
        for file in others:
            file.row |= {"status": "duplicate", "reason": f"a turned copy of {upright.image}"}


def _counting(files: list[Listed]) -> list[Listed]:
    return [file for file in files if file.row["status"] == "ok"]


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
