"""The part that `eval` and `audit` share: running a model over the shards that have no result yet."""

from densedet.distributed.execute import execute
from densedet.errors import IncompleteError, some_of
from densedet.inference.base import DetectionModel
from densedet.options.runs import Detecting, Resources
from densedet.progress import bar, say
from densedet.runs.folder import Run
from densedet.runs.schedule import Schedule
from densedet.runs.spec import ModelIdentity, RunSpec, SetIdentity
from densedet.runs.tasks import Done
from densedet.runs.worker import WorkOrder
from densedet.storage.listing import Listing
from densedet.storage.sets import PhotoSet


def run_spec(
    job: Detecting, photos: PhotoSet | Listing, model: DetectionModel, audit_threshold: float | None = None
) -> RunSpec:
    return RunSpec(
        set=SetIdentity.of(photos),
        model=ModelIdentity(sha256=model.fingerprint(), classes=model.classes),
        merger=job.merger or model.default_merger,
        precision=job.precision,
        audit_threshold=audit_threshold,
    )


def detect(resources: Resources, run: Run, photos: PhotoSet, order: WorkOrder, *, class_agnostic: bool = False) -> None:
    finished = run.finished(check_contents=True)
    done = sum(footer.photos for footer in finished.values())
    if done:
        say(f"Resuming: {done:,} of {len(photos):,} photos are done.")
    with bar("Detecting", len(photos), done) as progress, run.publisher(class_agnostic=class_agnostic) as publisher:

        def publish(shard: int, result: Done) -> None:
            publisher(shard, result)
            progress.advance(len(result.table))

        missing = {index: shard for index, shard in enumerate(photos.manifest.shards) if index not in finished}
        schedule = Schedule(missing, publish)
        execute(order, schedule, resources)
    if causes := list(schedule.abandoned.values()):
        raise IncompleteError(
            f"{len(causes):,} of {run.spec.set.shards:,} shards are unfinished; the others are kept. {some_of(causes)}"
        )
