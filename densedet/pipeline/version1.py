"""Converting a run as 0.3.0 stored it, with a file of results for each shard of a set, into today's format."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from densedet.pipeline.records import Attempt, Inputs, Progress, RunSpec
from densedet.pipeline.results import DETECTION_COLUMNS, write_inputs
from densedet.pipeline.sources import PHOTO_SCHEMA
from densedet.pipeline.store import DamagedPartError, StoredTable, reading_part
from densedet.progress import say
from densedet.storage.documents import read_document, write_document
from densedet.storage.folders import ATTEMPT, OVERLAYS, PROGRESS, RUN_SPEC, STORE
from densedet.storage.location import Location
from densedet.storage.sets import shard_name

ARCHIVE = "before-0.4"
"""It holds the two documents that converting replaces, and later all that new work would."""
_FOLDERS = ("predictions", "listing", OVERLAYS)


def convert(folder: Location, target: Location) -> None:
    """Into `target`, which may be the folder itself. The spec comes last, so an interrupted conversion starts again.

    These results say neither what precision nor what code made them. So their keys are their positions, which no stage
    takes for its own. A run with a missing or damaged shard becomes one that is unfinished.
    """
    _copy(folder, target / ARCHIVE, (RUN_SPEC, ATTEMPT))
    _copy(folder, target, folder.names())
    spec, identity = read_document(RunSpec, target / ARCHIVE / RUN_SPEC), _json(target / ARCHIVE / RUN_SPEC)["set"]
    with suppress(DamagedPartError, FileNotFoundError):
        old, inputs = _json(target / ARCHIVE / ATTEMPT), {key: identity[key] for key in Inputs.model_fields}
        told = {key: old[key] for key in ("densedet", "started", "model")}
        write_document(target / ATTEMPT, Attempt(**told, source=old["set"], inputs=Inputs(**inputs)))
        write_inputs(target, _photos(folder, target, identity["shards"], failures := dict[str, str]()))
        done = {"shards_done": identity["shards"], "photos_done": identity["photos"], "computed": 0}
        write_document(target / PROGRESS, Progress(**done, failed=len(failures), failures=failures))
    write_document(target / RUN_SPEC, spec.model_copy(update={"format_version": 2}))


def is_converted(folder: Location) -> bool:
    """Whether it was, and no command has worked on it since."""
    return (folder / _FOLDERS[0]).is_dir() and (folder / ARCHIVE / RUN_SPEC).is_file()


def set_aside(folder: Location) -> None:
    """Before new work in a converted run: move the rest of it into the archive, which is then the run as it was."""
    if is_converted(folder):
        say(f"This run is from an earlier densedet. It is kept in {folder / ARCHIVE}, and made again.")
        _copy(folder, folder / ARCHIVE, set(folder.names()) - {PROGRESS})
        for name in (name for name in reversed(_FOLDERS) if (folder / name).is_dir()):
            for file in list((folder / name).walk()):
                (folder / name / file.path).move_to(folder / ARCHIVE / name / file.path)
            (folder / name).remove_empty_folders()


def _photos(folder: Location, target: Location, shards: int, failures: dict[str, str]) -> Iterator[pa.Table]:
    """Each shard's photos with their keys, once its detections are in the store and its `failures` noted."""
    stored, first = StoredTable(target / STORE / "detect", DETECTION_COLUMNS), 0
    run = hashlib.sha256((target / ARCHIVE / RUN_SPEC).read_bytes()).hexdigest()
    for index in range(shards):
        with reading_part(folder / "predictions" / shard_name(index)) as file:
            table, footer = file.read(use_threads=False), json.loads((file.metadata.metadata or {})[b"densedet"])
            if (footer["run"], footer["shard"]) != (run, index):
                raise ValueError
        failures |= footer["failed"]
        keys = pa.array(map(str, range(first, first := first + len(table))), pa.string())
        stored.add(table.append_column("key", keys).select(stored.schema.names).cast(stored.schema))
        yield table.select(PHOTO_SCHEMA.names).cast(PHOTO_SCHEMA).append_column("content", keys)


def _copy(folder: Location, target: Location, names: Iterable[str]) -> None:
    """Those that are files, and that the target does not have yet."""
    for name in names:
        if not name.startswith(".") and (folder / name).is_file() and not (target / name).is_file():
            (target / name).publish((folder / name).read_bytes())


def _json(file: Location) -> Any:
    return json.loads(file.read_bytes())
