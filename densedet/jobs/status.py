"""How far a run has come. It only reads, so it is safe during the run."""

from datetime import UTC, datetime
from typing import Literal

from densedet.options.base import Outcome
from densedet.options.runs import StatusJob
from densedet.runs.folder import Run
from densedet.runs.summary import Coverage


class Status(Outcome):
    state: Literal["finished", "running", "stopped", "unfinished"]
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
    footers, attempt = list(run.finished().values()), run.attempt()
    failures = {photo: cause for footer in footers for photo, cause in footer.failed.items()}
    done, last = sum(footer.photos for footer in footers), max((footer.finished for footer in footers), default=None)

    rate = None
    if attempt and last and last > attempt.started:
        recent = sum(footer.photos for footer in footers if footer.finished > attempt.started)
        rate = recent / (last - attempt.started).total_seconds()
    left = run.spec.set.photos - done
    return Status(
        state=_state(run, left),
        shards=run.spec.set.shards,
        shards_done=len(footers),
        images=Coverage(expected=run.spec.set.photos, scored=done - len(failures), failed=len(failures)),
        failures=failures,
        photos_per_second=rate,
        seconds_left=left / rate if rate and left else None,
        seconds_since_last_shard=(datetime.now(UTC) - last).total_seconds() if last else None,
    )


def _state(run: Run, photos_left: int) -> Literal["finished", "running", "stopped", "unfinished"]:
    if run.has_driver():
        return "running"
    if not photos_left and run.summary.is_file():
        return "finished"
    return "stopped" if run.folder.is_local else "unfinished"
