"""A job's photos in another tool's layout. The driver reads their rows, and only the workers read their bytes."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Mapping

import pyarrow as pa

from densedet.boxes import Size
from densedet.formats.labels.datasets.photos import DatasetPhotos, Listed
from densedet.pipeline.sources import Entry, Reader, Source, photo_tables, wait_until_settled
from densedet.pipeline.store import StoredTable
from densedet.storage.folders import STORE
from densedet.storage.location import Location
from densedet.storage.photos import Photo
from densedet.storage.sets import default_shard_size

TARS, TAR_COLUMNS = "tars", {"members": pa.large_binary()}
"""A run's table of the tars that it has listed."""
_TRIED = 4


def tar_listings(run: Location) -> dict[str, bytes]:
    """As `Opening.tar_listings`, from a run's folder, which need not exist."""
    table = StoredTable(run / STORE / TARS, TAR_COLUMNS, verify=True)
    return dict(zip(table.places, table.select(list(table.places)).read()["members"].to_pylist(), strict=True))


class DatasetSource(Source):
    """Labels are put on its photos once they have been run, since that takes each one's size and rotation."""

    def __init__(self, photos: DatasetPhotos, tars: Mapping[str, bytes]) -> None:
        dataset, self._photos, self._tars = photos.dataset, photos, tars
        self.location, self.skipped, self.understood = dataset.location, dataset.skipped, photos.understood
        self.classes, self.labelled = photos.labelling.classes, bool(photos.labelling.classes)
        shards = _shards(photos)
        self.entries = [
            Entry(each.id, shard, each.address.at, _size(each), _stamp(each), None, each.file.error, each.address)
            for each, shard in zip(photos.listed, shards, strict=True)
        ]
        # As a folder that cannot be listed, such a file hides any number of photos.
        self.entries += (Entry(f"{path}/", 0, error=cause) for path, cause in dataset.faults.items())
        self.photos, self.shards = len(self.entries), max(shards) + 1
        wait_until_settled(max((each.file for each in photos.listed), key=lambda file: file.changed_ns))

    def try_labels(self) -> None:
        """On a few photos, so that labels of another scale are refused before the run and not after it."""
        first = sorted(self._photos.listed, key=lambda each: each.address.order())[: _TRIED * self.labelled]
        self._photos.labelled(self._photos.headers(first))

    def read_headers(self) -> None:
        """For a job that runs no workers, which would bring them."""
        headers = self._photos.headers(self._photos.listed)
        for entry in self.entries:
            if isinstance(header := headers.get(entry.id, entry.error), str):
                entry.error = header
            else:
                entry.header = header

    def reader(self, entry: Entry) -> Reader:
        return Reader(self.location)

    def tables(self) -> Iterator[pa.Table]:
        photos, understood = self._photos.labelled({entry.id: entry.header or "" for entry in self.entries})
        self.understood = self._photos.understood | understood
        unlisted = [Photo(entry.id, Size(0, 0)) for entry in self.entries[len(photos) :]]
        return photo_tables(photos + unlisted)

    def used_classes(self) -> set[int]:
        return self._photos.labelling.used_classes()

    def metadata(self) -> dict[str, dict[str, str]]:
        return super().metadata() | {each.id: dict(each.metadata) for each in self._photos.listed}

    def keep_listing(self, stored: Callable[..., StoredTable]) -> None:
        table = stored(TARS, TAR_COLUMNS, verify=True)
        if new := [{"key": key, "members": members} for key, members in self._tars.items() if key not in table]:
            table.add(pa.Table.from_pylist(new, table.schema))
        table.keep_only(self._tars)


def _shards(photos: DatasetPhotos) -> list[int]:
    """The number of each photo's row group or tar, in the order of their files. Plain files go as a folder's."""
    if not photos.dataset.holds_bytes:
        return [number // default_shard_size(len(photos.listed)) for number in range(len(photos.listed))]
    starts = {part.file: part.rows.group_starts for part in photos.dataset.parts}
    addresses = (each.address for each in photos.listed)
    groups = [(each.file.uri, bisect.bisect_right(starts[each.file], each.at)) for each in addresses]
    numbers = dict(zip(sorted(set(groups)), itertools.count()))
    return [numbers[group] for group in groups]


def _size(photo: Listed) -> int:
    return photo.file.size if photo.address.kind == "file" else photo.address.size


def _stamp(photo: Listed) -> str:
    return f"{photo.file.path} {photo.address.column} {photo.address.at} {photo.file.stamp}"
