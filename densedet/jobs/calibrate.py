"""Choose a model's count threshold for one merger on a user's labelled photos."""

from densedet.analytics.shown import GAP_CLASS
from densedet.errors import InputError
from densedet.formats.labels.classes import ClassMap
from densedet.inference.base import DetectionModel
from densedet.inference.file import Model
from densedet.inference.loading import open_model
from densedet.inference.runtimes.devices import pick_device
from densedet.jobs.corrected_photos import corrected_photos
from densedet.options.base import Outcome
from densedet.options.models import CalibrateJob
from densedet.settings import Settings
from densedet.storage.documents import require_free
from densedet.storage.location import Location
from densedet.training.photos import open_photos
from densedet.training.sources import Examples, Source
from densedet.training.validation import propose_all, validate


class Point(Settings):
    threshold: float
    mae: float
    rmse: float
    bias: float


class Calibrated(Outcome):
    out: Location | None
    merger: str
    photos: int
    before: Point | None
    after: Point
    curve: list[Point]


def calibrate(job: CalibrateJob) -> Calibrated:
    corrected = corrected_photos(job.set, job)
    photos = Examples(
        Source(set=job.set), GAP_CLASS if corrected else None, photos=corrected or open_photos(job.set, job)
    )
    model = open_model(job.model)
    if not photos.used_classes():
        raise InputError(f"{job.set} has no labelled box, so any high threshold would fit. Add photos with objects.")
    if job.out:
        model.require_storable(job.out)
        require_free(job.out, overwrite=_holds_weights_of(job.out, model))

    if isinstance(model, Model) and not model.exports:
        model = model.with_export(photos.files())

    # A count takes no notice of classes.
    classes = ClassMap.between(model.classes, photos.classes, agnostic=True)
    merger = job.merger or model.default_merger
    proposals = propose_all(photos, model.predictor(model.runtime(pick_device(job.device))), merger.min_objectness)
    [result] = validate(proposals, [merger], classes, objective="steady")
    if job.out:
        model.save(job.out, model.count_thresholds | {merger.key: result.threshold})

    points = zip(result.counts.thresholds.tolist(), result.counts.errors(), strict=True)
    curve = {threshold: Point(threshold=threshold, **errors._asdict()) for threshold, errors in points}
    return Calibrated(
        out=job.out,
        merger=merger.key,
        photos=result.counts.photos,
        before=curve.get(model.count_thresholds.get(merger.key, -1)),
        after=curve[result.threshold],
        curve=list(curve.values()),
    )


def _holds_weights_of(file: Location, model: DetectionModel) -> bool:
    try:
        return open_model(file.uri).fingerprint() == model.fingerprint()
    except InputError:
        return False
