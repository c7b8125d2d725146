"""A DuckDB database that lasts for one command. It is fed through Arrow, and reads no file and no network."""

import tempfile
from contextlib import ExitStack
from importlib import resources
from typing import Any

import duckdb
import pyarrow as pa

from densedet.threads import cores

_MOST_THREADS = 4
_THREAD_MIB, _PHOTOS_FOR_A_MIB = 64, 4000
"""Its memory. What does not fit is spilled to a temporary folder."""


class Database(ExitStack):
    """Threads may share one. It is gone when the `with` block ends."""

    def __init__(self, photos: int) -> None:
        super().__init__()
        threads = min(cores(), _MOST_THREADS)
        self._config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "threads": threads,
            "memory_limit": f"{max(threads, 2) * _THREAD_MIB + photos // _PHOTOS_FOR_A_MIB}MiB",
            "temp_directory": self.enter_context(tempfile.TemporaryDirectory()),
        }

    def empty(self) -> None:
        """Start with no tables. Call it before any other method."""
        pa.default_memory_pool().release_unused()  # DuckDB could not use what Arrow has freed
        self._tables: set[str] = set()
        self._connection = self.enter_context(duckdb.connect(config=self._config))
        self._connection.execute("SET enable_progress_bar = false; SET enable_external_access = false")

    def add(self, name: str, rows: pa.Table) -> None:
        """Append to a table, which the first call makes. Its name is plain, or `schema.table`."""
        with self._connection.cursor() as cursor:
            if name in self._tables:
                cursor.from_arrow(rows).insert_into(name)
            else:
                cursor.execute(f"CREATE SCHEMA IF NOT EXISTS {name.rpartition('.')[0] or 'main'}")
                cursor.from_arrow(rows).create(name)
        self._tables.add(name)

    def define(self, script: str) -> None:
        with self._connection.cursor() as cursor:
            cursor.execute(script)

    def table(self, query: str, *parameters: object) -> pa.Table:
        """The query's rows. Sums of whole numbers are `int64`."""
        with self._connection.cursor() as cursor:
            table: pa.Table = cursor.sql(query, params=parameters or None).to_arrow_table()
        return table.cast(
            pa.schema(each.with_type(pa.int64()) if pa.types.is_decimal(each.type) else each for each in table.schema)
        )

    def row(self, query: str, *parameters: object) -> dict[str, Any]:
        """Its only one."""
        [row] = self.table(query, *parameters).to_pylist()
        return dict(row)

    def pairs(self, query: str) -> dict[Any, Any]:
        """Its second column, by its first."""
        return dict(zip(*(column.to_pylist() for column in self.table(query).columns), strict=True))

    def column(self, query: str, *parameters: object) -> list[Any]:
        return list(self.table(query, *parameters)[0].to_pylist())


def script(package: str, name: str) -> str:
    """The text of an SQL file in a package."""
    return (resources.files(package) / name).read_text("utf-8")
