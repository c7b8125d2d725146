"""Score anyone's predictions against labels. It needs no photos, Ray or torch."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from densedet.boxes import Detections, Targets
from densedet.errors import InputError
from densedet.evaluation.matching import Batch
from densedet.evaluation.reducer import Reducer, Reduction
from densedet.evaluation.scorer import Protocol
from densedet.formats.labels.classes import ClassMap
from densedet.formats.labels.pairing import pair_files
from densedet.formats.metadata import read_metadata
from densedet.jobs.scoring import Scored, protocol_of, publish, summarise, verify, with_tables
from densedet.options.files import ScoreJob
from densedet.storage.photos import Photo
from densedet.threads import map_on_cores

COUNT_THRESHOLD = 0.5
BATCH_PHOTOS = 512


def score(job: ScoreJob) -> Scored:
    started, protocol = time.monotonic(), protocol_of(job, lambda: COUNT_THRESHOLD)
    if job.images and not job.out:
        raise InputError("--images is for the pictures in the report. Give --out too.")
    paired = pair_files(job)
    if job.images:
        from densedet.report.scores.pictures import PhotoFolder

        PhotoFolder(job.images).require_any([photo.id for photo, _ in paired.photos])
    classes = ClassMap.between(paired.classes, paired.labelled_classes, agnostic=job.class_agnostic)
    metadata = read_metadata(job.metadata, [photo.id for photo, _ in paired.photos], job.encoding)
    understood = paired.understood | metadata.understood
    understood.warn()
    photos = [
        replace(photo, metadata=facts) if (facts := metadata.facts.get(photo.id)) else photo
        for photo, _ in paired.photos
    ]
    boxes = [(detections, photo.targets or Targets.of(())) for photo, detections in paired.photos]

    reduction = reduce_photos(photos, boxes, classes, protocol, sliced=job.out is not None)
    if job.verify:
        verify(reduction.scores, (classes.apply(*each) for each in boxes), protocol, paired.originals)
    scored = summarise(
        reduction, protocol, understood=understood, verified=job.verify, seconds=time.monotonic() - started
    )
    if job.out is None:
        return scored

    from densedet.pipeline.given import run_of
    from densedet.pipeline.outputs import require_inputs_elsewhere, writing_tables
    from densedet.pipeline.reducing import Finished
    from densedet.report.scores.tables import ALL_FILES

    require_inputs_elsewhere(job, job.out, ALL_FILES)
    detections = [detections for detections, _ in boxes]
    with run_of(
        job.out, photos, detections, paired.labelled_classes, paired.classes, job.labels, str(job.predictions)
    ) as run:
        places = {"report": run.report, "photo_folder": job.images and job.images.absolute()}
        with writing_tables(run.folder, ALL_FILES):
            scored = with_tables(scored.model_copy(update=places), run.folder, reduction)
        publish(Finished(run, scored, reduction))
    return scored


def reduce_photos(
    photos: Sequence[Photo],
    boxes: Sequence[tuple[Detections, Targets]],
    classes: ClassMap,
    protocol: Protocol,
    *,
    sliced: bool,
) -> Reduction:
    def reduced(first: int) -> Reducer:
        part, span = Reducer(classes, protocol, sliced=sliced), slice(first, first + BATCH_PHOTOS)
        part.add(photos[span], Batch.of(boxes[span]), first)
        return part

    total = Reducer(classes, protocol)
    for part in map_on_cores(reduced, range(0, len(photos), BATCH_PHOTOS), math.ceil(len(photos) / BATCH_PHOTOS)):
        total.merge(part)
    return total.result()
