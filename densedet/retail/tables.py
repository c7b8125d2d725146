"""An audit's tables, each written as Parquet and as CSV a batch at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, get_args

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from densedet.formats.csv_writing import FORMULA_START, as_text, csv_file
from densedet.storage.location import Location

Columns = Mapping[str, Mapping[str, pa.DataType]]
"""By table."""

_BATCH_ROWS = 50_000
_TEXT, _COUNT, _REAL, _DAY, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.date32(), pa.bool_()
CORNERS = ("x1", "y1", "x2", "y2")
_BOX = dict.fromkeys(CORNERS, _REAL)
_WHEN = {"store": _TEXT, "date": _DAY}
_WHERE = {"aisle": _TEXT, "bay": _TEXT, "section": _COUNT}
HOMOGRAPHY = tuple(f"h{row}{column}" for row in "123" for column in "123")
Status = Literal["newly_empty", "still_empty", "refilled", "not_seen"]
STATUSES: tuple[Status, ...] = get_args(Status)


def _counts(*names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names, _COUNT)


_VISIT = {
    **_WHEN,
    **_counts("photos", "duplicates", "failed", "assessed", "to_retake", "facings", "gaps", "missing_facings"),
    "empty_share": _REAL,
    **_counts("sections", "doubtful_links"),
    "previous_date": _DAY,
    **_counts("previous_photos", "compared_facings", "facings_not_seen", "facings_change", "gaps_change"),
    "empty_share_change": _REAL,
    "doubtful_comparison": _FLAG,
    **_counts(*STATUSES),
    "retake": _FLAG,
}
SHELF_ROW = {**_counts("row", "bay", "facings"), "occupancy": _REAL, **_BOX}
GAP = {**_counts("row", "missing_facings"), "confidence": _REAL, "at_row_end": _FLAG, **_BOX}
COLUMNS: Columns = {
    "photos": {
        "image": _TEXT,
        "status": _TEXT,
        **_counts("count", "rows", "gaps"),
        "reason": _TEXT,
        "missing_facings": _COUNT,
        **dict.fromkeys(("flags", "near_copy_of", "store", "aisle", "bay"), _TEXT),
        "date": _DAY,
        "date_source": _TEXT,
        "fits_pattern": _FLAG,
        **_counts("section", "counted_facings"),
        "may_overlap": _TEXT,
    },
    "detections": {
        "image": _TEXT,
        **_BOX,
        "class": _TEXT,
        "score": _REAL,
        "row": _COUNT,
        "product": _TEXT,
        "product_score": _REAL,
        **_WHEN,
        **_counts("section", "facing"),
        "counted": _FLAG,
    },
    "rows": {"image": _TEXT, **SHELF_ROW, **_WHEN, **_counts("section", "shelf")},
    "gaps": {
        "image": _TEXT,
        **GAP,
        **_WHEN,
        **_WHERE,
        **_counts("shelf", "gap", "sightings"),
        "status": _TEXT,
        "empty_since": _DAY,
        "product": _TEXT,
        "product_source": _TEXT,
    },
    "gap_sightings": {"image": _TEXT, **GAP, **_WHEN, **_counts("section", "gap"), "counted": _FLAG},
    "sections": {
        **_WHEN,
        "section": _COUNT,
        "image": _TEXT,
        **_counts("width", "height"),
        **dict.fromkeys(HOMOGRAPHY, _REAL),
    },
    "changes": {
        **_WHEN,
        "previous_date": _DAY,
        "status": _TEXT,
        "empty_since": _DAY,
        "missing_facings": _COUNT,
        "product": _TEXT,
        **_WHERE,
        "gap": _COUNT,
        "image": _TEXT,
        **_BOX,
        "before_image": _TEXT,
        **{f"before_{corner}": _REAL for corner in CORNERS},
        "before_gap": _COUNT,
    },
    "visits": {**_VISIT, "latest": _FLAG},
    "stores": {"rank": _COUNT, **_VISIT},
}


class TableWriter:
    """A value that is left out is null, and empty in the CSV."""

    def __init__(self, schema: pa.Schema, parquet: pq.ParquetWriter, csv: pyarrow.csv.CSVWriter) -> None:
        self._schema, self._parquet, self._csv = schema, parquet, csv
        self._waiting: list[pa.Table] = []
        self._rows = 0

    def add_rows(self, rows: Sequence[Mapping[str, Any]]) -> None:
        self.add(pa.Table.from_pylist(rows, self._schema))

    def add(self, table: pa.Table) -> None:
        """Text that repeats is quickest as a dictionary array."""
        self._waiting.append(table.select(self._schema.names))
        self._rows += len(table)
        if self._rows >= _BATCH_ROWS:
            self.flush()

    def flush(self) -> None:
        if not self._rows:
            return
        table, self._waiting, self._rows = pa.concat_tables(self._waiting), [], 0
        self._parquet.write_table(table.cast(self._schema))
        safe = [_as_text(column.combine_chunks()) for column in table.columns]
        self._csv.write_table(pa.table(safe, self._schema.names).cast(self._schema))


@contextmanager
def table_writers(folder: Location, more: Columns) -> Iterator[dict[str, TableWriter]]:
    """The files appear when the block ends without an error. `more` adds columns, or whole tables."""
    with ExitStack() as stack:
        writers = {}
        for name in {**COLUMNS, **more}:
            schema = pa.schema({**COLUMNS.get(name, {}), **more.get(name, {})})
            parquet = stack.enter_context((folder / f"{name}.parquet").writing())
            csv = stack.enter_context(csv_file(folder / f"{name}.csv"))
            csv.write(f"{','.join(map(_heading, schema.names))}\n".encode())
            rows_only = pyarrow.csv.WriteOptions(include_header=False)
            writers[name] = TableWriter(
                schema,
                stack.enter_context(pq.ParquetWriter(parquet, schema, compression="zstd")),
                stack.enter_context(pyarrow.csv.CSVWriter(csv, schema, write_options=rows_only)),
            )
        yield writers
        for writer in writers.values():
            writer.flush()


def remove_tables(folder: Location, names: Iterable[str]) -> None:
    """Those that an earlier command wrote. A CSV without its Parquet file is the user's own."""
    for name in names:
        if (folder / f"{name}.parquet").is_file():
            (folder / f"{name}.csv").remove()
            (folder / f"{name}.parquet").remove()


def _heading(name: str) -> str:
    """It may be the user's own."""
    return name if name.isidentifier() else '"' + as_text(name).replace('"', '""') + '"'


def _as_text(column: pa.Array) -> pa.Array:
    """`csv_writing.as_text` for a whole column."""
    if pa.types.is_dictionary(column.type):
        return _as_text(column.dictionary).take(column.indices)
    return pc.replace_substring_regex(column, f"^({FORMULA_START})", r"'\1") if column.type == _TEXT else column
