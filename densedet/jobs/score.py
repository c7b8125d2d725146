"""Score anyone's predictions against labels. It needs no photos, Ray or torch."""

import hashlib
import math
import time
from dataclasses import replace

from densedet.evaluation.matching import match
from densedet.formats.classes import ClassMap
from densedet.formats.metadata import read_metadata
from densedet.formats.pairing import pair_files
from densedet.jobs.scoring import Scored, conclude, protocol_of
from densedet.options.files import ScoreJob
from densedet.runs.folder import Run
from densedet.runs.results import PhotoResult, to_table
from densedet.runs.spec import Attempt, ModelIdentity, RunSpec, SetIdentity
from densedet.runs.tasks import Done

SHARD = 256
COUNT_THRESHOLD = 0.5


def score(job: ScoreJob) -> Scored:
    started, protocol = time.monotonic(), protocol_of(job, lambda: COUNT_THRESHOLD)
    paired = pair_files(job)
    classes = ClassMap.between(paired.classes, paired.labelled_classes, agnostic=job.class_agnostic)
    metadata = read_metadata(job.metadata, [photo.id for photo, _ in paired.photos], job.encoding)
    understood = paired.understood | metadata.understood
    understood.warn()

    results = []
    for photo, detections in paired.photos:
        assert photo.targets is not None
        matches = match(*classes.apply(detections, photo.targets))
        results.append(PhotoResult(replace(photo, metadata=metadata.facts.get(photo.id, {})), detections, matches))
    spec = _spec(results, paired.labelled_classes, paired.classes)
    if job.out is None:
        return conclude(
            job, spec, lambda: results, protocol, None, started=started, understood=understood, paired=paired
        )

    with Run.drive(job.out, spec, Attempt.now(job.labels, str(job.predictions))) as run:
        for shard in range(spec.set.shards):
            table = to_table(results[shard * SHARD : (shard + 1) * SHARD])
            run.publish(shard, Done(table, {}), class_agnostic=job.class_agnostic)
        return conclude(
            job, spec, lambda: results, protocol, run, started=started, understood=understood, paired=paired
        )


def _spec(results: list[PhotoResult], labelled: tuple[str, ...], detected: tuple[str, ...]) -> RunSpec:
    truth, found = hashlib.sha256(), hashlib.sha256()
    for result in results:
        truth.update(result.photo.digest())
        found.update(result.photo.id.encode() + result.detections.tobytes())
    identity = SetIdentity(
        sha256=truth.hexdigest(),
        pixels_sha256=None,
        photos=len(results),
        shards=math.ceil(len(results) / SHARD),
        classes=labelled,
        labelled=True,
        generated=False,
    )
    return RunSpec(
        set=identity, model=ModelIdentity(sha256=found.hexdigest(), classes=detected), merger=None, precision=None
    )
