"""Opening a data set: its files, their rows, and the split that is wanted."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Self

import msgspec
import numpy as np
import pyarrow as pa

from densedet.errors import IncompleteError, InputError, OutageError, some_of
from densedet.formats.labels.datasets import files
from densedet.formats.labels.datasets.dataset import Dataset, Part
from densedet.formats.labels.datasets.rows import Rows, is_sidecar, jsonl_rows, parquet_rows, tar_rows
from densedet.formats.labels.readers.splits import NoSplitsError, choose_split
from densedet.options.files import LabelledPhotos
from densedet.storage.containers import tars
from densedet.storage.containers.damage import reading
from densedet.storage.folders import Listing, list_files, require_photos
from densedet.storage.location import File, Location
from densedet.threads import in_threads

Choice = Callable[[Sequence[str], Location], str | None]
"""Which of a data set's several splits to take where the user names none, or None for all."""


def one_split(splits: Sequence[str], location: Location) -> str:
    """The `Choice` that asks the user."""
    return choose_split(splits, None, location)


@dataclass
class Opening:
    """How a data set is to be read."""

    split: str | None = None
    image_column: str | None = None
    encoding: str | None = None
    depth: int = 0
    """How many folders the photos' names keep at least."""
    videos: bool = False
    """Whether those in a plain folder are taken as photos are."""
    choose: Choice = lambda splits, location: None
    known_tars: Mapping[str, bytes] = field(default_factory=dict)
    """A tar has no index, so the caller may keep `tar_listings`, and give them back here."""
    tar_listings: dict[str, bytes] = field(default_factory=dict)
    """Of the tars that have been opened, by a hash of each one's stamp."""

    @classmethod
    def of(cls, options: LabelledPhotos, choose: Choice) -> Self:
        """With `--labels`, those say which photos are taken, and the split may be theirs alone."""
        if not options.labels:
            return cls(options.split, options.image_column, options.encoding, choose=choose)

        def as_labels(splits: Sequence[str], location: Location) -> str | None:
            return options.split and choose_split(splits, options.split, location)

        return cls(None, options.image_column, options.encoding, choose=as_labels)

    def open(self, location: Location, left_out: Location | None = None) -> Dataset | Listing:
        """The data set there, or the listing of a plain folder of photos. A subfolder may be `left_out`."""
        if files.is_dataset_file(location.uri) and location.is_file():
            listed = location.described()._replace(path=location.name)
            return self._dataset(location, location.parent, [listed])
        listing = list_files(location, left_out)
        dataset = self._described(location, listing) or self._tables(location, listing)
        return dataset or require_photos(location, listing.with_videos() if self.videos else listing)

    def _described(self, folder: Location, listing: Listing) -> Dataset | None:
        """A folder of photos with tables that describe them, if it is one."""
        if not (listing.photos and (indexes := [file for file in files.indexes_among(listing) if file.size > 2])):
            return None
        dataset = self._dataset(folder, folder, indexes)
        if dataset.holds_bytes or not (names := [leaf for leaf in dataset.scalars if leaf.name == "file_name"]):
            return None
        taken = {part.listed.path for part in dataset.parts}
        # The photos of other splits are left out, but not those that no table describes.
        others = tuple(
            file.path[: file.path.rfind("/") + 1] for file in indexes if file.path not in {*taken, *dataset.faults}
        )
        dataset.loose = [file for file in listing.photos + listing.unlisted if not file.path.startswith(others)]
        dataset.name_leaf, dataset.skipped = names[0], sorted(set(listing.skipped) - {file.path for file in indexes})
        return dataset

    def _tables(self, folder: Location, listing: Listing) -> Dataset | None:
        if not (tables := files.tables_among(folder, listing)):
            return None
        dataset = self._dataset(folder, folder, tables)
        if listing.photos and not dataset.holds_bytes:
            return None
        others = {*listing.skipped, *(file.path for file in listing.photos)} - {file.path for file in tables}
        dataset.skipped += sorted(path for path in others if not PurePath(path).name.startswith("_"))  # Spark's marks
        dataset.faults |= {file.path[:-1]: f"{folder / file.path}: {file.error}" for file in listing.unlisted}
        return dataset

    def _dataset(self, location: Location, folder: Location, listed: list[File]) -> Dataset:
        splits = files.splits_of([file.path for file in listed], self.split)
        if split := self._chosen(splits, location):
            listed = [file for file, own in zip(listed, splits, strict=True) if own == split]
        read = list(in_threads(lambda file: self._part(folder.absolute() / file.path, file), listed))
        faults = {file.path: each.rstrip(".") for file, each in zip(listed, read, strict=True) if isinstance(each, str)}
        parts = [each for each in read if isinstance(each, Part) and len(each.numbers)]
        if not splits:
            split, parts = self._of_split(parts, location)
        if not parts:
            raise InputError(
                f"{some_of(list(faults.values()), 2)}." if faults else f"{location} holds no photos. Check the path."
            )
        holding = [part for part in parts if part.rows.addresses is not None] or parts
        dataset = Dataset(location, holding, self.image_column, self.depth)
        dataset.split, dataset.faults = split, faults
        dataset.skipped = [f"{part.listed.path}/{name}" for part in holding for name in part.rows.skipped]
        dataset.skipped += [
            part.listed.path for part in parts if part.rows.addresses is None and len(holding) < len(parts)
        ]
        return dataset

    def _chosen(self, splits: Sequence[str], location: Location) -> str | None:
        offered = list(dict.fromkeys(splits))
        if offered and self.split:
            return choose_split(offered, self.split, location)
        return self.choose(offered, location) if len(offered) > 1 else None

    def _of_split(self, parts: list[Part], location: Location) -> tuple[str | None, list[Part]]:
        """The split that is chosen by a column of that name, if any, and the parts with only its rows."""
        columns = [
            [str(each) for each in part.rows.table["split"].to_pylist()]
            for part in parts
            if "split" in part.rows.table.column_names
        ]
        if len(columns) < len(parts):
            if self.split:
                raise NoSplitsError(f"{location} has no splits. Leave out --split.")
            return None, parts
        if not (split := self._chosen([each for column in columns for each in column], location)):
            return None, parts
        taken = (np.flatnonzero(np.array(column) == split) for column in columns)
        return split, [replace(part, numbers=rows) for part, rows in zip(parts, taken, strict=True) if len(rows)]

    def _part(self, file: Location, listed: File) -> Part | str:
        """Or why the file cannot be read."""
        try:
            rows = self._rows(file, listed)
        except OutageError:
            raise
        except IncompleteError as error:
            return str(error)
        table, count = rows.table, len(rows.table if rows.addresses is None else rows.addresses)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        columns = {key: pa.repeat(value, count) for key, value in files.partitions(listed.path).items()} | columns
        table = pa.table(columns or {"": pa.nulls(count)})  # without a column, a table has no rows
        return Part(file, listed, replace(rows, table=table), np.arange(count))

    def _rows(self, file: Location, listed: File) -> Rows:
        if listed.error:
            raise IncompleteError(f"{file} cannot be read: {listed.error}.")
        if listed.path.lower().endswith(files.PARQUET):
            return parquet_rows(file, self.image_column)
        if listed.path.lower().endswith(files.JSONL):
            return jsonl_rows(file, self.encoding)
        if (key := hashlib.sha256(f"{file} {listed.stamp}".encode()).hexdigest()) in self.known_tars:
            self.tar_listings[key] = self.known_tars[key]
        else:
            with reading(file), file.open() as source:
                self.tar_listings[key] = msgspec.msgpack.encode(tars.members(source, is_sidecar))
        return tar_rows(file, msgspec.msgpack.decode(self.tar_listings[key], type=list[tars.Member]), self.image_column)
