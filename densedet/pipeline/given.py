"""A run of detections that were made elsewhere."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

from densedet.boxes import Detections
from densedet.evaluation.scorer import BATCH_PHOTOS
from densedet.pipeline.records import Attempt, Inputs, ModelIdentity, RunSpec
from densedet.pipeline.results import DETECTION_COLUMNS, detection_row
from densedet.pipeline.run import Run
from densedet.pipeline.sources import photo_tables
from densedet.storage.location import Location
from densedet.storage.photos import Photo


@contextmanager
def run_of(
    folder: Location,
    photos: Sequence[Photo],
    detections: Sequence[Detections],
    labelled_classes: tuple[str, ...],
    detected_classes: tuple[str, ...],
    labels: Location,
    predictions: str,
) -> Iterator[Run]:
    """Store labelled photos with their detections. The run stays locked until the block ends.

    The detections stand for the model, so a run of others is refused. Without pixels, a photo's key is its position.
    """
    digest = hashlib.sha256()
    for photo, own in zip(photos, detections, strict=True):
        digest.update(photo.id.encode() + own.tobytes())
    spec = RunSpec(kind="score", model=ModelIdentity(sha256=digest.hexdigest(), classes=detected_classes))
    shards = math.ceil(len(photos) / BATCH_PHOTOS)
    inputs = Inputs(photos=len(photos), shards=shards, classes=labelled_classes, labelled=True)
    with Run.locked(folder, spec) as earlier:
        run = earlier.begin(Attempt(source=labels.absolute(), model=predictions, inputs=inputs))
        stored, keys = run.stored("detect", DETECTION_COLUMNS, verify=True), list(map(str, range(len(photos))))
        for first in range(0, len(photos), BATCH_PHOTOS):
            members = zip(keys[first : first + BATCH_PHOTOS], detections[first : first + BATCH_PHOTOS], strict=True)
            if rows := [detection_row(own) | {"key": key} for key, own in members if key not in stored]:
                stored.add(pa.Table.from_pylist(rows, stored.schema))
        run.write_inputs(photo_tables(photos), keys, [photo.error for photo in photos])
        yield run
