"""Runs that hold given detections, with no photos or model behind them."""

from densedet.boxes import Size
from densedet.evaluation.matching import match
from densedet.runs.folder import Run
from densedet.runs.results import PhotoResult, to_table
from densedet.runs.spec import Attempt, ModelIdentity, RunSpec, SetIdentity
from densedet.runs.tasks import Done
from densedet.storage.photos import Photo


def start_run(folder, photos, shards, classes=1):
    names = tuple(f"class {number}" for number in range(classes))
    identity = SetIdentity(
        sha256="", pixels_sha256=None, photos=photos, shards=shards, classes=names, labelled=True, generated=True
    )
    spec = RunSpec(set=identity, model=ModelIdentity(sha256="", classes=names), merger="em", precision="auto")
    return Run.drive(folder, spec, Attempt.now(folder, "none"))


def stored_run(folder, pairs, shard_size, classes, order):
    results = [
        PhotoResult(Photo(f"{number}.jpg", Size(500, 500), targets), detections, match(detections, targets))
        for number, (detections, targets) in enumerate(pairs)
    ]
    shards = list(enumerate(results[start : start + shard_size] for start in range(0, len(results), shard_size)))
    order.shuffle(shards)
    with start_run(folder, len(pairs), len(shards), classes) as run:
        for index, shard in shards:
            run.publish(index, Done(to_table(shard), {}), class_agnostic=False)
    return run
