"""The options of an audit's latest command, with which a review runs it again."""

import os
from typing import Any

from densedet.errors import InputError
from densedet.options.audits import AuditJob
from densedet.pipeline.detect import Detect
from densedet.pipeline.run import Run
from densedet.settings import Settings
from densedet.storage.documents import read_document, write_document
from densedet.storage.folders import STORE
from densedet.storage.location import Location

_FILE = f"{STORE}/job.json"
_HERE = {"workers": 0, "address": None, "gpus_per_worker": None, "threads_per_worker": None}


class _Record(Settings):
    format_version: int = 2
    directory: str
    """Where the command ran, for a model that is given by a relative path."""
    options: dict[str, Any]


def record_job(job: AuditJob) -> None:
    places = {name: str(place.absolute()) for name, place in job if isinstance(place, Location)}
    options = {name: value for name, value in job if name not in _HERE} | places
    options["merger"] = job.merger and job.merger.model_dump(mode="json")
    write_document(job.out / _FILE, _Record(directory=os.getcwd(), options=options))


def recorded_job(folder: Location) -> tuple[AuditJob, str]:
    """The job, to run in this process, and the directory to run it in."""
    if Run.open(folder).spec.kind != "audit":
        raise InputError(f"{folder} is no audit. Give the --out of `audit`.")
    if not (folder / _FILE).is_file():
        raise InputError(
            f"{folder} is of an earlier release. Run its `densedet audit` command once more, then review it."
        )
    record = read_document(_Record, folder / _FILE)
    return AuditJob.model_validate(record.options | _HERE | {"out": folder.absolute()}), record.directory


def require_same_runtime(run: Run, detect: Detect) -> None:
    """Another would send every photo through the network again."""
    if run.has_begun() and run.attempt.runtime != detect.runtime.model_dump():
        raise InputError(f"{run.folder} was made on other hardware. Review it there, or first run its `audit` here.")
