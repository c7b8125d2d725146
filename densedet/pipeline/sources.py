"""Where a job's photos come from: a folder or a set, on a disk or S3."""

import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from densedet.boxes import Size
from densedet.errors import IncompleteError, OutageError, PhotoError
from densedet.formats.parse_report import ParseReport
from densedet.media.images import Header, read_header
from densedet.pipeline.store import StoredTable
from densedet.storage.containers import Address, PhotoReader
from densedet.storage.folders import Listing, content_key, photo_id
from densedet.storage.location import File, Location
from densedet.storage.photos import Photo
from densedet.storage.sets import PhotoSet, checked_samples, damaged, default_shard_size, hash_names, unusable
from densedet.storage.shards import PHOTO_FIELDS, read_columns, read_images
from densedet.threads import THREADS, in_threads

PHOTO_SCHEMA = pa.schema(PHOTO_FIELDS)
_TABLE_PHOTOS = 256


@dataclass(slots=True)
class Entry:
    """One photo of a source. `content` or `error` is filled in once its bytes have been asked for."""

    id: str
    shard: int
    """A folder's photos are numbered into shards too, as `pack` would, to report progress."""
    row: int = 0
    size: int = 0
    stamp: str = ""
    """For a file: it changes with the name or the bytes, so a known stamp spares reading them."""
    content: str | None = None
    error: str | None = None
    """Why it has no result in this command."""
    address: Address | None = None
    header: Header | None = None
    """A data set's photos have these two. The header comes with `content`."""
    video: str | None = None
    """The id of the one that it is a frame of."""

    def order(self) -> tuple[int, int]:
        return self.shard, self.row

    @property
    def file(self) -> str:
        return self.video or self.id

    @property
    def is_contained(self) -> bool:
        """Whether its bytes lie in a data set's Parquet file or tar."""
        return self.address is not None and self.address.kind != "file"


class Read(NamedTuple):
    """A photo's bytes, or why they cannot be had."""

    data: bytes = b""
    content: str | None = None
    error: str | None = None
    header: Header | None = None

    def identified(self, entry: Entry) -> "Read":
        """With its content key and, where the entry is a data set's, its header."""
        if self.error or self.content:
            return self
        header = None
        with suppress(PhotoError):  # the stages will say what is wrong with it
            header = read_header(self.data) if entry.address else None
        return self._replace(content=content_key(self.data), header=header)


@dataclass(frozen=True)
class Reader:
    """How a worker gets at photos: by their addresses, or by their names in a folder."""

    place: Location

    def read(self, entries: Sequence[Entry], photos: PhotoReader, ahead: int = THREADS) -> Iterator[Read]:
        """In order. So many plain files are read ahead."""
        addresses = [entry.address or Address(self.place / entry.id) for entry in entries]
        return (
            Read(error=str(data)) if isinstance(data, PhotoError) else Read(data)
            for data in photos.read_all(addresses, ahead)
        )

    def portable(self, entries: Sequence[Entry]) -> "Reader":
        """For a worker that cannot see the run's folder."""
        return self


@dataclass(frozen=True)
class RunReader(Reader):
    """For photos that lie in the run's own folder."""

    loaded: Mapping[str, Read] | None = None

    def read(self, entries: Sequence[Entry], photos: PhotoReader, ahead: int = THREADS) -> Iterator[Read]:
        return (self.loaded[entry.id] for entry in entries) if self.loaded else super().read(entries, photos, ahead)

    def portable(self, entries: Sequence[Entry]) -> Reader:
        with PhotoReader() as photos:
            reads = zip(entries, self.read(entries, photos), strict=True)
            return RunReader(self.place, {entry.id: read for entry, read in reads})


class ShardReader(Reader):
    """For the rows of one shard of a set."""

    def read(self, entries: Sequence[Entry], photos: PhotoReader, ahead: int = THREADS) -> Iterator[Read]:
        try:
            for entry, data in zip(entries, read_images(self.place, [entry.row for entry in entries]), strict=True):
                if content_key(data) != entry.content:
                    raise damaged(self.place)
                yield Read(data, entry.content)
        except (OSError, pa.ArrowException) as error:
            raise unusable(self.place, error) from None


class Source(ABC):
    location: Location
    entries: list[Entry]
    """In the run's order."""
    photos: int
    shards: int
    classes: tuple[str, ...] = ()
    labelled = generated = False
    fingerprint: str | None = None
    """A set's."""
    skipped: Sequence[str] = ()
    """Files that are no photos, though they may hold pictures."""
    faults: Sequence[str] = ()
    """Why photos are missing from `entries`, which leaves a run incomplete."""
    understood = ParseReport()

    @abstractmethod
    def reader(self, entry: Entry) -> Reader: ...

    @abstractmethod
    def tables(self) -> Iterator[pa.Table]:
        """The photos' names, sizes, metadata and labels, in order and a few at a time, as `PHOTO_SCHEMA`."""

    def used_classes(self) -> set[int]:
        """The numbers of the classes that have a box."""
        chunks = (chunk for table in self.tables() for chunk in table["true_labels"].chunks)
        return {number for chunk in chunks for number in chunk.flatten().unique().to_pylist()}

    def metadata(self) -> dict[str, dict[str, str]]:
        """What the source itself holds of each photo, by id."""
        return {entry.id: {} for entry in self.entries}

    def keep_listing(self, stored: Callable[..., StoredTable]) -> None:  # noqa: B027
        """Keep what was slow to list, for the next command. `stored` is `Run.stored`."""

    def read(self, entries: Iterable[Entry]) -> Iterator[Read]:
        """In this process, and in order. That of `Entry.order` is the quickest."""
        with PhotoReader() as photos:
            for reader, own in itertools.groupby(entries, self.reader):
                yield from reader.read(list(own), photos)


class FolderSource(Source):
    def __init__(self, folder: Location, listing: Listing) -> None:
        self.location, self.skipped, self._reader = folder, listing.skipped, Reader(folder.absolute())
        self.files = {photo_id(file.path)[0]: file for file in sorted(listing.photos + listing.unlisted)}
        self.keep([Photo(name, Size(0, 0)) for name in self.files])
        wait_until_settled(max(listing.photos, key=lambda file: file.changed_ns))

    def keep(self, photos: list[Photo], classes: tuple[str, ...] | None = None) -> None:
        """Take only these photos, with their labels and metadata. Without `classes` they are unlabelled."""
        self._photos, self.classes, self.labelled = photos, classes or (), classes is not None
        shard_size, self.entries = default_shard_size(len(photos)), []
        for number, photo in enumerate(photos):
            file = self.files[photo.id]
            error = photo.error or file.error or photo_id(file.path)[1]
            self.entries.append(
                Entry(photo.id, number // shard_size, 0, file.size, f"{photo.id} {file.stamp}", None, error)
            )
        self.photos, self.shards = len(photos), self.entries[-1].shard + 1

    def reader(self, entry: Entry) -> Reader:
        return self._reader

    def tables(self) -> Iterator[pa.Table]:
        return photo_tables(self._photos)


class SetSource(Source):
    def __init__(self, photos: PhotoSet) -> None:
        manifest = photos.manifest
        self._set, self.location, self.fingerprint = photos, photos.folder, manifest.fingerprint()
        self.photos, self.shards = manifest.photos, len(manifest.shards)
        self.classes, self.labelled, self.generated = manifest.classes, manifest.labelled, manifest.generated
        self._readers = [ShardReader(photos.folder.absolute() / shard.name) for shard in manifest.shards]
        listed = list(in_threads(self._entries_of, range(self.shards)))
        self.entries = [entry for entries in listed if isinstance(entries, list) for entry in entries]
        self.faults = [fault for fault in listed if isinstance(fault, str)]

    def reader(self, entry: Entry) -> Reader:
        return self._readers[entry.shard]

    def tables(self) -> Iterator[pa.Table]:
        shards = in_threads(lambda reader: _columns(reader.place, PHOTO_SCHEMA.names), self._readers)
        return (table.cast(PHOTO_SCHEMA) for table in shards)

    def metadata(self) -> dict[str, dict[str, str]]:
        readers = (self._readers[shard] for shard in sorted({entry.shard for entry in self.entries}))
        shards = in_threads(lambda reader: _columns(reader.place, ["id", "metadata"]), readers)
        return {row["id"]: dict(row["metadata"]) for table in shards for row in table.to_pylist()}

    def _entries_of(self, index: int) -> list[Entry] | str:
        """A shard's photos, or why they cannot be had."""
        shard, place = self._set.manifest.shards[index], self._readers[index].place
        try:
            rows = _columns(place, ["id", "error", "content"]).to_pylist()
            if hash_names([row["id"] for row in rows]) != shard.ids_sha256:
                raise damaged(place)
            if "content" not in rows[0]:
                for row, sample in zip(rows, checked_samples(self._set.folder, shard), strict=True):
                    row["content"] = None if row["error"] else content_key(sample.data)
        except OutageError:
            raise
        except IncompleteError as error:
            return str(error)
        return [Entry(shard=index, row=number, **row) for number, row in enumerate(rows)]


def photo_tables(photos: Sequence[Photo]) -> Iterator[pa.Table]:
    for start in range(0, len(photos), _TABLE_PHOTOS):
        yield pa.Table.from_pylist([photo.to_row() for photo in photos[start : start + _TABLE_PHOTOS]], PHOTO_SCHEMA)


def _columns(shard: Location, names: list[str]) -> pa.Table:
    try:
        return read_columns(shard, names)
    except (OSError, pa.ArrowException) as error:
        raise unusable(shard, error) from None


def wait_until_settled(newest: File) -> None:
    """A file that changes twice within one tick of its file system's clock keeps its stamp, so read none that early."""
    tick_s = 0.02 if newest.changed_ns % 10**9 else 2.0
    time.sleep(min(max(tick_s - (time.time_ns() - newest.changed_ns) / 1e9, 0), tick_s))
