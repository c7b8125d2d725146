"""An evaluation's tables: photos.csv, classes.csv and errors.parquet."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from densedet.evaluation.by_class import ClassScores
from densedet.evaluation.error_log import overlaps_of
from densedet.evaluation.mistakes import KINDS
from densedet.evaluation.reducer import Reduction
from densedet.formats.csv_writing import as_text, csv_file
from densedet.storage.location import Location

FILES = {"photos": "photos.csv", "classes": "classes.csv", "errors": "errors.parquet"}
_CORNERS = ("x1", "y1", "x2", "y2")
_TEXTS = ("image", "kind", "labelled_class", "predicted_class")
_NUMBERS = ("score", "iou", *_CORNERS, *(f"label_{corner}" for corner in _CORNERS))
_ERRORS = pa.schema(dict.fromkeys(_TEXTS, pa.string()) | dict.fromkeys(_NUMBERS, pa.float64()))


def write_tables(folder: Location, reduction: Reduction) -> dict[str, Location]:
    """Returns the files by table. Photos without labels have only the first."""
    files = {name: folder / file for name, file in FILES.items()}
    _write_csv(
        files["photos"], ("image", "status", "count", "labelled", "count_error", *KINDS, "reason"), _photos(reduction)
    )
    if not reduction.outcomes:
        for name in ("classes", "errors"):  # from when the run had labels
            files.pop(name).remove()
        return files
    rows = ((name, *vars(scores).values()) for name, scores in reduction.classes.items())
    _write_csv(files["classes"], ("class", *ClassScores.model_fields), rows)
    options = {"compression": "zstd", "use_dictionary": _TEXTS, "write_statistics": _TEXTS}
    with files["errors"].writing() as file, pq.ParquetWriter(file, _ERRORS, **options) as writer:
        for table in _errors(reduction):
            writer.write_table(table)
    return files


def _photos(reduction: Reduction) -> Iterator[Sequence[object]]:
    """A failed photo has no count, but its labels are missed, as in the metrics."""
    lines = reduction.lines
    figures = np.column_stack(
        [lines["counted"], lines["labelled"], lines["counted"] - lines["labelled"], lines["outcomes"]]
    )
    for image, row in zip(reduction.ids, figures, strict=True):
        (count, *scored), reason = row.tolist(), reduction.failures.get(image)
        scored = scored if reduction.outcomes else [None] * len(scored)
        yield image, "failed" if reason else "ok", None if reason else count, *scored, reason


def _errors(reduction: Reduction) -> Iterator[pa.Table]:
    images, kinds, classes = (pa.array(each, pa.string()) for each in (reduction.ids, KINDS, list(reduction.classes)))
    for errors in reduction.errors:
        named = ((images, "photo"), (kinds, "kind"), (classes, "labelled"), (classes, "predicted"))
        texts = [names.take(_array(errors[field], errors[field] < 0)) for names, field in named]
        numbers = (errors["score"], overlaps_of(errors), *errors["box"].T, *errors["true_box"].T)
        yield pa.table([*texts, *(_array(each, np.isnan(each)) for each in numbers)], schema=_ERRORS)


def _array(values: np.ndarray, absent: np.ndarray) -> pa.Array:
    return pa.array(np.ascontiguousarray(values), mask=absent)


def _write_csv(place: Location, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(headings)
    writer.writerows([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    with csv_file(place) as file:
        file.write(text.getvalue().encode())
