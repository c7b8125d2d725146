"""Keeping a run's tables from replacing the user's files, which may lie in its folder under the same names."""

import hashlib
import itertools
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from densedet.errors import DensedetError, InputError
from densedet.pipeline.run import REPORT, SUMMARY, VERDICTS
from densedet.progress import say
from densedet.settings import Settings
from densedet.storage.documents import read_document, write_document
from densedet.storage.folders import ATTEMPT, OVERLAYS, PROGRESS, REPORT_FILES, RUN_SPEC, STORE
from densedet.storage.location import Location

_RUNS_OWN = (RUN_SPEC, ATTEMPT, PROGRESS, SUMMARY, REPORT, *VERDICTS, STORE, REPORT_FILES, OVERLAYS)
_LEDGER = f"{STORE}/written.json"
_HASHED_BYTES = 1 << 20
"""A table is known by its size and its start, since it may have gigabytes and lie on S3."""


class _Ledger(Settings):
    format_version: int = 1
    files: dict[str, str | None]
    """What each table was when the last command ended. None while one is writing it."""


def require_inputs_elsewhere(job: Settings, folder: Location, tables: Collection[str]) -> None:
    """Refuse a job that reads a file which its run, in `folder`, writes or removes."""
    taken = {name.casefold() for name in (*_RUNS_OWN, *tables)}  # as a Mac's or Windows' disk compares them
    for option, place in job:
        if isinstance(place, Location) and (place.path_below(folder) or "").casefold().partition("/")[0] in taken:
            raise InputError(
                f"--{option.replace('_', '-')} {place} would be replaced by the results in {folder}. Move or rename it."
            )


@contextmanager
def writing_tables(folder: Location, tables: Collection[str]) -> Iterator[None]:
    """For a locked run. A file under one of these names that is not as a command left it gets another name first."""
    present = set(folder.names())
    try:
        written = read_document(_Ledger, folder / _LEDGER).files
    except (InputError, OSError):  # 0.4.0 kept none, but wrote a Parquet file beside each CSV file
        written = {name: None for name in tables if not name.endswith(".csv") or f"{name[:-4]}.parquet" in present}
    for name in sorted(present & {*tables, *written}):
        if name not in written or _has_changed(folder / name, written[name]):
            keep_as_yours(folder, name)
    names = sorted({*tables, *written})
    write_document(folder / _LEDGER, _Ledger(files=dict.fromkeys(names)))
    try:
        yield
    finally:
        with suppress(OSError, DensedetError):  # a full disk, which the block has told of
            marks = {name: _mark(folder / name) for name in set(folder.names()).intersection(names)}
            write_document(folder / _LEDGER, _Ledger(files=dict(sorted(marks.items()))))


def keep_as_yours(folder: Location, name: str) -> None:
    """Move a file of the user's out of the way of one that is to be written."""
    (stem, suffix), present = os.path.splitext(name), folder.names()
    other = next(each for n in itertools.count(1) if (each := f"{stem}.yours-{n}{suffix}") not in present)
    (folder / name).move_to(folder / other)
    say(f"Warning: densedet did not write {folder / name} as it is now. It is kept as {other}.")


def _has_changed(file: Location, mark: str | None) -> bool:
    with suppress(OSError):  # archived on S3
        return mark is not None and mark != _mark(file)
    return False


def _mark(file: Location) -> str:
    with file.open() as source:
        return f"{source.size()} {hashlib.sha256(source.read(_HASHED_BYTES)).hexdigest()}"
