"""How far a run has come. It only reads, so it is safe during the run."""

import json
from datetime import UTC, datetime
from typing import Literal

from densedet.analytics.files import TABLES
from densedet.errors import DensedetError
from densedet.evaluation.summary import Coverage
from densedet.options.base import Outcome
from densedet.options.runs import StatusJob
from densedet.pipeline import version1
from densedet.pipeline.records import Progress
from densedet.pipeline.run import Run
from densedet.storage.documents import is_document
from densedet.storage.location import Location

State = Literal["finished", "running", "stopped", "unfinished"]


class Status(Outcome):
    state: State
    """On S3, where no lock shows a driver, `unfinished` stands for running or stopped."""
    shards: int
    shards_done: int
    images: Coverage
    failures: dict[str, str]
    photos_per_second: float | None
    """Since the latest start, start-up included."""
    seconds_left: float | None
    seconds_since_last_shard: float | None


def status(job: StatusJob) -> Status:
    run = Run.open(job.run)
    state = _state(run)
    photos, shards, progress = 0, 0, Progress(shards_done=0, photos_done=0, computed=0, failed=0, failures={})
    rate = None
    if run.has_begun():
        photos, shards, progress = run.attempt.inputs.photos, run.attempt.inputs.shards, run.progress() or progress
        if progress.computed and (seconds := (progress.updated - run.attempt.started).total_seconds()) > 0:
            rate = progress.computed / seconds
    done, failed, failures = progress.photos_done, progress.failed, progress.failures
    if state == "finished":
        failures = json.loads(run.summary.read_bytes())["failures"]
        done, failed = photos, len(failures)
    return Status(
        state=state,
        shards=shards,
        shards_done=shards if state == "finished" else progress.shards_done,
        images=Coverage(expected=photos, scored=done - failed, failed=failed),
        failures=failures,
        photos_per_second=rate,
        seconds_left=(photos - done) / rate if rate and done < photos else None,
        seconds_since_last_shard=(datetime.now(UTC) - progress.updated).total_seconds() if rate else None,
    )


def _state(run: Run) -> State:
    if run.has_driver():
        return "running"
    if _is_finished(run):
        return "finished"
    return "stopped" if run.folder.is_local else "unfinished"


def _is_finished(run: Run) -> bool:
    """Whether all that the command writes is there, and whole."""
    if not is_document(run.summary, "failures") or not run.report.is_file():
        return False
    try:
        run.chunks()
        tables = ["photos", "stores"] if version1.is_converted(run.folder) else TABLES  # it had fewer
        if run.spec.kind == "audit" and not all(_is_whole(run.folder, table) for table in tables):
            return False
    except (DensedetError, FileNotFoundError):
        return False
    return run.report.read_bytes().rstrip().endswith(b"</html>")


def _is_whole(folder: Location, table: str) -> bool:
    """Whether both files of an audit's table end as they should."""
    for suffix, end in (("csv", b"\n"), ("parquet", b"PAR1")):
        with (folder / f"{table}.{suffix}").open() as file:
            if file.read_at(len(end), max(file.size() - len(end), 0)) != end:
                return False
    return True
