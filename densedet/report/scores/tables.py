"""An evaluation's tables."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from densedet.boxes import CORNERS
from densedet.evaluation.by_class import ClassScores
from densedet.evaluation.error_log import overlaps_of
from densedet.evaluation.label_issues import LabelIssue
from densedet.evaluation.mistakes import KINDS
from densedet.evaluation.reducer import Reduction
from densedet.evaluation.slices import Slice, slice_tables
from densedet.formats.csv_writing import write_csv
from densedet.storage.location import Location

FILES = {"photos": "photos.csv", "classes": "classes.csv", "errors": "errors.parquet"}
FILES |= {"slices": "slices.csv", "label_issues": "label_issues.csv"}
ALL_FILES = (*FILES.values(), *(f"{name}.parquet" for name in FILES if name != "errors"))
_TEXTS = ("image", "kind", "labelled_class", "predicted_class")
_NUMBERS = ("score", "iou", *CORNERS, *(f"label_{corner}" for corner in CORNERS))
_ERRORS = pa.schema(dict.fromkeys(_TEXTS, pa.string()) | dict.fromkeys(_NUMBERS, pa.float64()))
_TYPES: dict[object, pa.DataType] = {int: pa.int64(), str | None: pa.string()}
_CLASSES = pa.schema(
    {"class": pa.string()}
    | {name: _TYPES.get(field.annotation, pa.float64()) for name, field in ClassScores.model_fields.items()}
)
_ISSUES = pa.schema({"image": pa.string(), "kind": pa.string(), "score": pa.float64(), "detail": pa.string()})
_SLICES = pa.schema(
    {"slice": pa.string(), "value": pa.string(), "photos": pa.int64()} | dict.fromkeys(Slice._fields[2:], pa.float64())
)


def write_tables(folder: Location, reduction: Reduction, issues: Sequence[LabelIssue]) -> dict[str, Location]:
    """Returns the files by table. Photos without labels have only the first."""
    files = {name: folder / file for name, file in FILES.items()}
    _write_both(folder, "photos", _photos(reduction))
    if not reduction.outcomes:
        for file in (name for name in ALL_FILES if not name.startswith("photos.")):  # from when the run had labels
            (folder / file).remove()
        return {"photos": files["photos"]}
    rows = [{"class": name, **vars(scores)} for name, scores in reduction.classes.items()]
    _write_both(folder, "classes", pa.Table.from_pylist(rows, _CLASSES))
    _write_both(folder, "label_issues", pa.Table.from_pylist([each._asdict() for each in issues], _ISSUES))
    slices = slice_tables(reduction.slices, reduction.lines)
    rows = [{"slice": kind, **row._asdict()} for kind, own in slices.items() for row in own]
    _write_both(folder, "slices", pa.Table.from_pylist(rows, _SLICES))
    options = {"compression": "zstd", "use_dictionary": _TEXTS, "write_statistics": _TEXTS}
    with files["errors"].writing() as sink, pq.ParquetWriter(sink, _ERRORS, **options) as writer:
        for table in _errors(reduction):
            writer.write_table(table)
    return files


def _photos(reduction: Reduction) -> pa.Table:
    """A failed photo has no count, but its labels are missed, as in the metrics."""
    lines, reasons = reduction.lines, [reduction.failures.get(image) for image in reduction.ids]
    failed, unlabelled = np.array([bool(each) for each in reasons]), np.full(len(lines), not reduction.outcomes)
    scored = {"labelled": lines["labelled"], "count_error": lines["counted"] - lines["labelled"]}
    scored |= dict(zip(KINDS, lines["outcomes"].astype(np.int64).T, strict=True))
    return pa.table(
        {
            "image": reduction.ids,
            "status": ["failed" if reason else "ok" for reason in reasons],
            "count": _array(lines["counted"], failed),
            **{name: _array(values, unlabelled) for name, values in scored.items()},
            "reason": pa.array(reasons, pa.string()),
        }
    )


def _errors(reduction: Reduction) -> Iterator[pa.Table]:
    images, kinds, classes = (pa.array(each, pa.string()) for each in (reduction.ids, KINDS, list(reduction.classes)))
    for errors in reduction.errors:
        named = ((images, "photo"), (kinds, "kind"), (classes, "labelled"), (classes, "predicted"))
        texts = [names.take(_array(errors[field], errors[field] < 0)) for names, field in named]
        numbers = (errors["score"], overlaps_of(errors), *errors["box"].T, *errors["true_box"].T)
        yield pa.table([*texts, *(_array(each, np.isnan(each)) for each in numbers)], schema=_ERRORS)


def _array(values: np.ndarray, absent: np.ndarray) -> pa.Array:
    return pa.array(np.ascontiguousarray(values), mask=absent)


def _write_both(folder: Location, name: str, table: pa.Table) -> None:
    with (folder / f"{name}.parquet").writing() as file:
        pq.write_table(table, file, compression="zstd")
    write_csv(folder / FILES[name], table.column_names, zip(*table.to_pydict().values(), strict=True))
