"""An audit's tables, each written as Parquet and as CSV a batch at a time."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from densedet.formats.csv_writing import FORMULA_START, csv_file
from densedet.storage.location import Location

_TEXT, _COUNT, _REAL, _DAY = pa.string(), pa.int64(), pa.float64(), pa.date32()
_BOX = dict.fromkeys(("x1", "y1", "x2", "y2"), _REAL)
_PLACE = {"store": _TEXT, "aisle": _TEXT, "bay": _TEXT, "date": _DAY}
_BATCH = 20_000


def _counts(*names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names, _COUNT)


_TOTALS = _counts("photos", "duplicates", "failed", "assessed", "to_retake", "facings", "gaps", "missing_facings")
_VISIT = {"store": _TEXT, "date": _DAY, **_TOTALS, "empty_share": _REAL, "previous_date": _DAY}
_CHANGES = {**_counts("previous_photos", "facings_change", "gaps_change"), "empty_share_change": _REAL}
COLUMNS = {
    "photos": {
        "image": _TEXT,
        "status": _TEXT,
        **_counts("count", "rows", "gaps"),
        "reason": _TEXT,
        "missing_facings": _COUNT,
        "flags": _TEXT,
        "near_copy_of": _TEXT,
        **_PLACE,
    },
    "detections": {"image": _TEXT, **_BOX, "class": _TEXT, "score": _REAL, "row": _COUNT},
    "rows": {"image": _TEXT, **_counts("row", "bay", "facings"), "occupancy": _REAL, **_BOX},
    "gaps": {
        "image": _TEXT,
        **_counts("row", "missing_facings"),
        "confidence": _REAL,
        "at_row_end": pa.bool_(),
        **_BOX,
    },
    "visits": _VISIT | _CHANGES,
    "stores": {"rank": _COUNT, **_VISIT, **_CHANGES},
}


class TableWriter:
    """A value that is left out is null, and empty in the CSV."""

    def __init__(self, schema: pa.Schema, parquet: pq.ParquetWriter, csv: pyarrow.csv.CSVWriter) -> None:
        self._schema, self._parquet, self._csv = schema, parquet, csv
        self._rows: list[Mapping[str, Any]] = []
        self._blocks: list[Mapping[str, np.ndarray]] = []
        self._waiting = 0

    def add(self, row: Mapping[str, Any]) -> None:
        self._rows.append(row)
        self._grown(1)

    def add_columns(self, columns: Mapping[str, np.ndarray]) -> None:
        """Many rows at once. NaN is null."""
        self._blocks.append(columns)
        self._grown(len(columns["image"]))

    def flush(self) -> None:
        table = pa.Table.from_pylist(self._rows, self._schema)
        if self._blocks:
            joined = {name: np.concatenate([block[name] for block in self._blocks]) for name in self._schema.names}
            table = pa.table({name: pa.array(column, from_pandas=True) for name, column in joined.items()}).cast(
                self._schema
            )
        self._parquet.write_table(table)
        self._csv.write_table(pa.table([_as_text(column) for column in table.columns], self._schema.names))
        self._rows, self._blocks, self._waiting = [], [], 0

    def _grown(self, rows: int) -> None:
        self._waiting += rows
        if self._waiting >= _BATCH:
            self.flush()


@contextmanager
def table_writers(folder: Location) -> Iterator[dict[str, TableWriter]]:
    """The files appear when the block ends without an error."""
    with ExitStack() as stack:
        writers = {}
        for name, columns in COLUMNS.items():
            schema = pa.schema(columns)
            parquet = stack.enter_context((folder / f"{name}.parquet").writing())
            csv = stack.enter_context(csv_file(folder / f"{name}.csv"))
            csv.write(f"{','.join(columns)}\n".encode())
            rows_only = pyarrow.csv.WriteOptions(include_header=False)
            writers[name] = TableWriter(
                schema,
                stack.enter_context(pq.ParquetWriter(parquet, schema, compression="zstd")),
                stack.enter_context(pyarrow.csv.CSVWriter(csv, schema, write_options=rows_only)),
            )
        yield writers
        for writer in writers.values():
            writer.flush()


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """`table.as_text` for a whole column."""
    return pc.replace_substring_regex(column, f"^({FORMULA_START})", r"'\1") if column.type == _TEXT else column
