"""Results by key, in Parquet parts that are never changed: only added, or replaced by a part with fewer rows.

A part that is cut or damaged counts as absent, so its rows are computed again. Of two rows with one key, that in the
later part holds.
"""

import errno
import itertools
import sys
import uuid
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from densedet.boxes import Ints
from densedet.errors import IncompleteError
from densedet.storage.containers.parquet import opened
from densedet.storage.location import Location
from densedet.threads import in_threads

ROW_GROUP = 32
"""The fewest rows that can be read from a part."""


class DamagedPartError(IncompleteError):
    """A stored file cannot be read back. The argument names it."""

    def __str__(self) -> str:
        return f"{self.args[0]} is missing or damaged. Run the same command again to finish the run."


def stored_schema(columns: Mapping[str, pa.DataType]) -> pa.Schema:
    """Where `error` says why a photo has no result, the other columns are null."""
    return pa.schema({"key": pa.string(), "error": pa.string(), **columns})


@dataclass(frozen=True)
class Selection:
    """Where the rows of some keys lie. It is small, so that a worker can be sent it and read them itself."""

    folder: Location
    schema: pa.Schema
    keys: Sequence[str | None]
    places: list[tuple[str, int] | None]
    """For each key, a part's name and a row in it."""
    table: pa.Table | None = None
    """The rows themselves, for a worker that cannot see the run's folder."""

    def read(self, columns: list[str] | None = None) -> pa.Table:
        """A row for each key, in order. That of a key which the store lacks is null."""
        if self.table is not None:
            return self.table.select(columns or self.schema.names)
        wanted = defaultdict(list)
        for at, place in enumerate(self.places):
            if place:
                wanted[place[0]].append((at, place[1]))
        tables = [self.schema.empty_table().select(columns or self.schema.names)]
        order, total = np.full(len(self.places), -1), 0
        for part, own in wanted.items():
            ats, rows = np.array(own).T
            groups, group_of = np.unique(rows // ROW_GROUP, return_inverse=True)
            table = _read(self.folder / part, self.schema, columns, groups.tolist())
            tables.append(_taken(table, group_of * ROW_GROUP + rows % ROW_GROUP))
            order[ats] = np.arange(total, total := total + len(own))
        return _taken(pa.concat_tables(tables), order)

    def loaded(self) -> Self:
        return replace(self, table=self.read())

    def joined(self, other: Self, keys: Container[str | None]) -> Self:
        """With those of the other's rows that have these keys."""
        more = [at for at, key in enumerate(other.keys) if key in keys]
        keys, places = [other.keys[at] for at in more], [other.places[at] for at in more]
        return replace(self, keys=[*self.keys, *keys], places=self.places + places)


def _taken(table: pa.Table, rows: Ints) -> pa.Table:
    """-1 gives a null row. Rows that lie in order already, as most do, are not copied."""
    if len(rows) and rows[0] >= 0 and (np.diff(rows) == 1).all():
        return table.slice(rows[0], len(rows))
    return table.take(pa.array(rows, mask=rows < 0))


class StoredTable:
    """One stage's results under one fingerprint. Only a run's driver adds to it."""

    def __init__(self, folder: Location, columns: Mapping[str, pa.DataType], *, verify: bool = False) -> None:
        """With `verify`, every part is read whole, which finds damage beyond its keys."""
        self.folder, self.schema = folder, stored_schema(columns)
        self.places: dict[str, tuple[str, int]] = {}
        self.errors: dict[str, str] = {}
        """By key, why there is no result."""
        self._sizes: dict[str, int] = {}
        """Each part's rows. A damaged one has none."""
        parts = sorted(name for name in folder.names() if name.endswith(".parquet") and name[:8].isdecimal())
        self._numbers = itertools.count(int(parts[-1][:8]) + 1 if parts else 0)
        for part, rows in zip(parts, in_threads(partial(self._outcomes, verify=verify), parts), strict=True):
            self._enter(part, rows)

    def __contains__(self, key: object) -> bool:
        return key in self.places

    def add(self, rows: pa.Table) -> None:
        """Publish a part. Threads may call this at once."""
        part, sink = f"{next(self._numbers):08d}-{uuid.uuid4().hex[:8]}.parquet", pa.BufferOutputStream()
        options = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}
        pq.write_table(rows, sink, ROW_GROUP, write_page_checksum=True, **options)
        (self.folder / part).publish(memoryview(sink.getvalue()))
        self._enter(part, rows)

    def select(self, keys: Sequence[str | None]) -> Selection:
        return Selection(self.folder, self.schema, keys, [self.places.get(key or "") for key in keys])

    def by_key(self, column: str) -> dict[str, Any]:
        """The column's value in every row."""
        keys = list(self.places)
        return dict(zip(keys, self.select(keys).read([column])[column].to_pylist(), strict=True))

    def keep_only(self, keys: Container[str]) -> None:
        """Remove all other rows, and the damaged parts. An interruption loses none of these keys' rows."""
        self.places = {key: place for key, place in self.places.items() if key in keys}
        kept = Counter(part for part, _ in self.places.values())
        outdated: dict[str, list[str]] = {part: [] for part, size in self._sizes.items() if not 0 < kept[part] == size}
        for key, (part, _) in self.places.items() if outdated else ():
            outdated.get(part, []).append(key)
        for part, own in outdated.items():
            if own:
                self.add(self.select(own).read())
            (self.folder / part).remove()
            del self._sizes[part]

    def _enter(self, part: str, rows: pa.Table) -> None:
        keys = list(map(sys.intern, rows["key"].to_pylist()))  # most tables have the same ones
        self.places.update({key: (part, row) for row, key in enumerate(keys)})
        for key in self.errors.keys() & keys:
            del self.errors[key]
        self.errors.update({key: error for key, error in zip(keys, rows["error"].to_pylist(), strict=True) if error})
        self._sizes[part] = len(keys)

    def _outcomes(self, part: str, *, verify: bool) -> pa.Table:
        """Its rows' keys and errors, or no rows if it is damaged. To `verify` it, all columns are read."""
        columns = ["key", "error"]
        try:
            return _read(self.folder / part, self.schema, None if verify else columns, None).select(columns)
        except DamagedPartError:
            return self.schema.empty_table()


@contextmanager
def reading_part(part: Location) -> Iterator[pq.ParquetFile]:
    """Raises `DamagedPartError` if it is damaged, gone or archived. A fault of the disk or of S3 is raised as it is."""
    try:
        with part.open() as source:
            yield opened(source)
    except MemoryError:
        raise
    except (OSError, ValueError, LookupError, pa.ArrowException) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.ENOENT, errno.ENODATA):
            raise
        raise DamagedPartError(part) from None


def _read(part: Location, schema: pa.Schema, columns: list[str] | None, groups: list[int] | None) -> pa.Table:
    """Pages have checksums but the footer has none, so what it says is compared with what was written."""
    with reading_part(part) as file:
        rows, groups = file.metadata.num_rows, groups or list(range(file.num_row_groups))
        if file.schema_arrow != schema or file.num_row_groups != -(-rows // ROW_GROUP):
            raise ValueError
        table = file.read_row_groups(groups, columns, use_threads=False)
        table.validate(full=True)
        if len(table) != sum(min(rows - group * ROW_GROUP, ROW_GROUP) for group in groups):
            raise ValueError
        return table
