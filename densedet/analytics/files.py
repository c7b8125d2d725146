"""An audit's tables as files: which there are, and writing each as Parquet and as CSV."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from densedet.formats.csv_writing import FORMULA_START, as_text, csv_file
from densedet.storage.location import Location
from densedet.threads import map_on_cores

TABLES = ("photos", "detections", "rows", "gaps", "gap_sightings", "sections", "changes", "visits", "stores")
"""Those of every audit."""
PLAN_TABLES = ("compliance", "unplanned", "planograms")
PRODUCT_TABLES = ("products", "availability", "brands", *PLAN_TABLES)
DECISIONS = "decisions"
CORRECTED_TABLES = (DECISIONS, "ignored")
OPTIONAL_TABLES = (*PRODUCT_TABLES, *CORRECTED_TABLES)
_MOST_THREADS = 4


def files_of(tables: Iterable[str]) -> list[str]:
    return [f"{name}.{suffix}" for name in tables for suffix in ("csv", "parquet")]


def write_table(folder: Location, name: str, slices: Sequence[Callable[[], pa.Table]]) -> None:
    """Both files appear whole or not at all. A null is an empty cell in the CSV."""
    encoded = map_on_cores(lambda read: (table := read(), _as_csv(table)), slices, min(len(slices), _MOST_THREADS))
    first, _ = head = next(encoded)
    with (
        (folder / f"{name}.parquet").writing() as sink,
        csv_file(folder / f"{name}.csv") as csv,
        pq.ParquetWriter(sink, first.schema, compression="zstd") as parquet,
    ):
        csv.write(f"{','.join(map(_heading, first.column_names))}\n".encode())
        for table, text in chain([head], encoded):
            parquet.write_table(table)
            csv.write(text)


def remove_tables(folder: Location, kept: Collection[str]) -> None:
    """The optional ones that an earlier command wrote. A CSV without its Parquet file is the user's own."""
    for name in OPTIONAL_TABLES:
        if name not in kept and (folder / f"{name}.parquet").is_file():
            (folder / f"{name}.csv").remove()
            (folder / f"{name}.parquet").remove()


def _as_csv(table: pa.Table) -> pa.Buffer:
    safe = [_as_text(column) if column.type == pa.string() else column for column in table.columns]
    sink, rows_only = pa.BufferOutputStream(), pyarrow.csv.WriteOptions(include_header=False, batch_size=8192)
    pyarrow.csv.write_csv(pa.table(safe, table.column_names), sink, rows_only)
    return sink.getvalue()


def _heading(name: str) -> str:
    """It may be the user's own."""
    return name if name.isidentifier() else '"' + as_text(name).replace('"', '""') + '"'


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """`csv_writing.as_text` for a whole column. Text repeats, and hardly any needs it."""
    needs_it = pc.any(pc.match_substring_regex(column.unique(), f"^{FORMULA_START}")).as_py()
    return pc.replace_substring_regex(column, f"^({FORMULA_START})", r"'\1") if needs_it else column
