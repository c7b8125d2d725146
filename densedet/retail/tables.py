"""An audit's tables, each written as Parquet and as CSV a batch at a time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from densedet.formats.csv_writing import FORMULA_START, csv_file
from densedet.storage.location import Location

_TEXT, _COUNT, _REAL, _DAY = pa.string(), pa.int64(), pa.float64(), pa.date32()
CORNERS = ("x1", "y1", "x2", "y2")
_BOX = dict.fromkeys(CORNERS, _REAL)
_PLACE = {"store": _TEXT, "aisle": _TEXT, "bay": _TEXT, "date": _DAY}


def _counts(*names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names, _COUNT)


_TOTALS = _counts("photos", "duplicates", "failed", "assessed", "to_retake", "facings", "gaps", "missing_facings")
_VISIT = {"store": _TEXT, "date": _DAY, **_TOTALS, "empty_share": _REAL, "previous_date": _DAY}
_CHANGES = {**_counts("previous_photos", "facings_change", "gaps_change"), "empty_share_change": _REAL}
SHELF_ROW = {**_counts("row", "bay", "facings"), "occupancy": _REAL, **_BOX}
GAP = {**_counts("row", "missing_facings"), "confidence": _REAL, "at_row_end": pa.bool_(), **_BOX}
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
    "rows": {"image": _TEXT, **SHELF_ROW},
    "gaps": {"image": _TEXT, **GAP},
    "visits": _VISIT | _CHANGES | {"retake": pa.bool_()},
    "stores": {"rank": _COUNT, **_VISIT, **_CHANGES, "retake": pa.bool_()},
}


class TableWriter:
    """A value that is left out is null, and empty in the CSV."""

    def __init__(self, schema: pa.Schema, parquet: pq.ParquetWriter, csv: pyarrow.csv.CSVWriter) -> None:
        self._schema, self._parquet, self._csv = schema, parquet, csv

    def add_rows(self, rows: Sequence[Mapping[str, Any]]) -> None:
        self._write(pa.Table.from_pylist(rows, self._schema))

    def add(self, columns: Mapping[str, Any]) -> None:
        """Arrays of Arrow or NumPy. Text that repeats is quickest as a dictionary array."""
        self._write(pa.table(columns).select(self._schema.names))

    def _write(self, table: pa.Table) -> None:
        self._parquet.write_table(table.cast(self._schema))
        as_text = [_as_text(column.combine_chunks()) for column in table.columns]
        self._csv.write_table(pa.table(as_text, self._schema.names).cast(self._schema))


@contextmanager
def table_writers(folder: Location, reported: Mapping[str, pa.DataType]) -> Iterator[dict[str, TableWriter]]:
    """The files appear when the block ends without an error. The photos table gains the `reported` columns."""
    with ExitStack() as stack:
        writers = {}
        for name, columns in (COLUMNS | {"photos": COLUMNS["photos"] | dict(reported)}).items():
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


def _as_text(column: pa.Array) -> pa.Array:
    """`csv_writing.as_text` for a whole column."""
    if pa.types.is_dictionary(column.type):
        return _as_text(column.dictionary).take(column.indices)
    return pc.replace_substring_regex(column, f"^({FORMULA_START})", r"'\1") if column.type == _TEXT else column
