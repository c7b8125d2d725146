"""A DuckDB database that lasts for one command. It is fed through Arrow, and reads nothing outside its own folder."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import resources
from operator import methodcaller
from typing import Any

import duckdb
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from densedet.errors import IncompleteError
from densedet.threads import cores

_MOST_THREADS = 4
_THREAD_MIB, _PHOTOS_FOR_A_MIB = 64, 4000
"""Its memory at first. What does not fit is spilled to a temporary folder."""


class Database(ExitStack):
    """Threads may share one. It is gone when the `with` block ends."""

    def __init__(self, photos: int) -> None:
        super().__init__()
        self._folder = self.enter_context(tempfile.TemporaryDirectory())
        threads = min(cores(), _MOST_THREADS)
        self._mib = max(threads, 2) * _THREAD_MIB + photos // _PHOTOS_FOR_A_MIB
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "threads": threads,
            "memory_limit": f"{self._mib}MiB",
            "temp_directory": f"{self._folder}/spilled",
        }
        pa.default_memory_pool().release_unused()  # DuckDB could not use what Arrow has freed
        self._connection = self.enter_context(duckdb.connect(config=config))
        self._connection.execute("SET allowed_directories = ?", [[self._folder]])
        self.define("SET GLOBAL parquet_metadata_cache = true; SET enable_external_access = false")

    @contextmanager
    def adding(self, name: str, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
        """A function that takes a new relation's rows. Its name is plain, or `schema.table`.

        They go to a file, since ten million of them in a table would be spilled and fetched again and again.
        """
        file = f"{self._folder}/{name}"
        with pq.ParquetWriter(file, schema, compression="lz4", use_dictionary=False) as writer:
            yield writer.write_table
        self.define(f"CREATE SCHEMA IF NOT EXISTS {name.rpartition('.')[0] or 'main'}")
        self.define(
            f"CREATE VIEW {name} AS FROM read_parquet({duckdb.ConstantExpression(file)}, hive_partitioning = 0)"
        )

    def add(self, name: str, rows: pa.Table) -> None:
        with self.adding(name, rows.schema) as add:
            add(rows)

    def define(self, script: str) -> None:
        for statement in duckdb.extract_statements(script, connection=self._connection.cursor()):
            self._run(methodcaller("execute", statement))

    def table(self, query: str, *parameters: object) -> pa.Table:
        """The query's rows. Sums of whole numbers are `int64`."""
        table: pa.Table = self._run(lambda cursor: cursor.sql(query, params=parameters or None).to_arrow_table())
        fields = (each.with_type(pa.int64()) if pa.types.is_decimal(each.type) else each for each in table.schema)
        return table.cast(pa.schema(fields))

    def row(self, query: str, *parameters: object) -> dict[str, Any]:
        """Its only one."""
        [row] = self.table(query, *parameters).to_pylist()
        return dict(row)

    def pairs(self, query: str) -> dict[Any, Any]:
        """Its second column, by its first."""
        return dict(zip(*(column.to_pylist() for column in self.table(query).columns), strict=True))

    def column(self, query: str, *parameters: object) -> list[Any]:
        return list(self.table(query, *parameters)[0].to_pylist())

    def _run(self, statement: Callable[[duckdb.DuckDBPyConnection], Any]) -> Any:
        """Not every query can spill. One that does not fit raises the limit, as far as the machine's memory goes."""
        while True:
            with self._connection.cursor() as cursor:
                try:
                    return statement(cursor.execute("SET enable_progress_bar = false"))
                except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
                    if isinstance(error, duckdb.IOException) or self._mib > psutil.virtual_memory().total >> 20:
                        raise IncompleteError(f"The tables found no room in memory or in TMPDIR: {error}") from None
                    self._mib *= 2
                    cursor.execute(f"SET memory_limit = '{self._mib}MiB'")


def script(package: str, name: str) -> str:
    """The text of an SQL file in a package."""
    return (resources.files(package) / name).read_text("utf-8")
