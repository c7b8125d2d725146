"""Which photos count, and which visit each belongs to."""

import datetime
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from densedet.boxes import Floats
from densedet.errors import some_of
from densedet.formats.dates import dates_in_names, time_in_name
from densedet.formats.parse_report import ParseReport
from densedet.options.files import DateOrder
from densedet.retail.visits.copies import near_copies, turned_copies
from densedet.retail.visits.places import Place

MOST_LINKED = 2000
"""The photos of a visit that are linked at once. It bounds memory, and the work that one more photo causes."""


@dataclass(slots=True)
class Listed:
    """A photo of the audit, or a frame of one of its videos."""

    image: str
    file: str
    content: str
    place: Place
    status: Literal["ok", "duplicate", "failed"]
    reason: str | None
    perceptual_hash: bytes
    is_turned: bool
    taken: datetime.datetime | None
    """By its EXIF, or its video's metadata."""
    fits_pattern: bool | None
    seconds: float | None = None
    """From the start of its video."""
    cut: str | None = None
    """Why some of its video is missing."""
    date_source: str | None = None
    near_copy_of: str | None = None

    @property
    def moment(self) -> float | None:
        """When it was taken, in seconds by the camera's clock. Midnight is what tools write that know only a date."""
        when = self.taken if self.taken and self.taken.time() != datetime.time.min else time_in_name(self.file)
        return (when - datetime.datetime.min).total_seconds() + (self.seconds or 0) if when else None


@dataclass
class StoreVisit:
    """One store's files of one date."""

    store: str | None
    date: datetime.date | None
    files: list[Listed] = field(default_factory=list)

    def parts(self) -> list[list[Listed]]:
        """The photos that count. There is one part, unless they are more than `MOST_LINKED`."""
        return list(_parts(_counting(self.files)))


class Roster(NamedTuple):
    files: list[Listed]
    """In the run's order."""
    stores: list[list[StoreVisit]]
    """Each store's visits, the oldest first. Photos without a store are taken as one more store's."""
    understood: ParseReport


def roster(files: list[Listed], order: DateOrder | None, scores_of: Callable[[str], Floats]) -> Roster:
    """The files in visits, with their dates and copies filled in. `scores_of` gives a content's detections' scores."""
    _fill_in_dates(files, order)
    visits: dict[str | None, dict[datetime.date | None, StoreVisit]] = defaultdict(dict)
    for file in files:
        store, date = file.place.store, file.place.date
        visits[store].setdefault(date, StoreVisit(store, date)).files.append(file)
    by_name = (visits[store].values() for store in sorted(visits, key=lambda store: store or ""))
    stores = [sorted(own, key=lambda visit: visit.date or datetime.date.min) for own in by_name]

    shared = _mark_same_files(_counting(files))
    for part in (part for own in stores for visit in own for part in visit.parts()):
        _mark_turned_copies(part, scores_of)
    counting = _counting(files)
    for file, original in zip(counting, near_copies([file.perceptual_hash for file in counting]).tolist(), strict=True):
        file.near_copy_of = counting[original].image if original >= 0 else None
    warning = f"Some files lie in two stores, and count in both. Remove the misplaced ones: {some_of(shared)}."
    return Roster(files, stores, ParseReport(warnings=(warning,) if shared else ()))


def _fill_in_dates(files: list[Listed], order: DateOrder | None) -> None:
    """A photo with neither a given date nor one in its EXIF has that in its name, or else that of its folder."""
    for file in files:
        if file.place.date:
            file.date_source = "given"
        elif file.taken:
            _date(file, file.taken.date(), "photo")
    named = dates_in_names((file.file for file in files if not file.place.date), order)
    folders: dict[tuple[str | None, str], set[datetime.date]] = defaultdict(set)
    for file in files:
        if file.file in named and not file.place.date:
            _date(file, named[file.file], "name")
        if file.place.date and file.date_source != "given":
            folders[_folder(file)].add(file.place.date)
    for file in files:
        if not file.place.date and len(days := folders.get(_folder(file), ())) == 1:
            _date(file, min(days), "folder")


def _date(file: Listed, day: datetime.date, source: str) -> None:
    file.place, file.date_source = replace(file.place, date=day), source


def _mark_same_files(files: list[Listed]) -> list[str]:
    """Of a store's files with the same bytes one counts: in the visit that took it, or else in the earliest.

    Nothing tells which of two stores a file was copied from, so it counts in both. One without a store yields.
    Returns the pairs that so count twice, in words.
    """

    def claim(file: Listed) -> tuple[bool, bool, datetime.date]:
        day = file.place.date or datetime.date.max
        return not file.place.store, not file.taken or day != file.taken.date(), day

    first: dict[tuple[str | None, str], Listed] = {}
    shared = []
    for file in sorted(files, key=claim):
        anywhere = first.setdefault((None, file.content), file)
        if (original := first.setdefault((file.place.store, file.content), file)) is not file:
            file.status, file.reason = "duplicate", f"the same file as {original.file}"
        elif anywhere is not file:
            shared.append(f"{file.file} is {anywhere.file}")
    return list(dict.fromkeys(shared))


def _mark_turned_copies(files: list[Listed], scores_of: Callable[[str], Floats]) -> None:
    """Linking takes photos to be upright, so it would count each of them."""
    for members in turned_copies([file.perceptual_hash for file in files]):
        # Not every photo that is upside down is flagged, but the detector is surer of the upright one.
        upright, *others = sorted(
            (files[at] for at in members), key=lambda file: (file.is_turned, -(scores_of(file.content) ** 2).sum())
        )
        for file in others:
            file.status, file.reason = "duplicate", f"a turned copy of {upright.image}"


def _counting(files: list[Listed]) -> list[Listed]:
    return [file for file in files if file.status == "ok"]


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
