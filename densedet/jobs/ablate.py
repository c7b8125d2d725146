"""The paper's ablation: each score with each merger, on the same candidates."""

from collections.abc import Iterator

from pydantic import PositiveInt

from densedet.data.documents import read_document, require_free, write_document
from densedet.data.location import Location
from densedet.data.sets import PhotoSet
from densedet.errors import InputError
from densedet.jobs.job import Job, Outcome
from densedet.merge import MERGERS, AnyMerger, Em, Merger
from densedet.metrics.classes import ClassMap
from densedet.metrics.scorer import Metrics
from densedet.models.devices import DeviceName, pick_device
from densedet.models.loading import BUNDLED_NAME, open_model
from densedet.progress import track
from densedet.settings import Settings
from densedet.training.tuning import LEAST_OBJECTNESS, tune
from densedet.training.validation import look_at, validate

SCORES = {"objectness": 0.0, "Soft-IoU": 1.0, "both": Em().soft_iou_share}
EM_WITHOUT: dict[str, dict[str, float]] = {
    "box averaging": {"sharpness": 200.0},
    "the EM round": {"rounds": 0},
    "support rescoring": {"half_support": 0.0},
    "the cover penalty": {"cover_penalty": 0.0},
}


class AblateJob(Job):
    set: Location
    """The photos to report on."""
    val: Location
    """The photos that choose settings and count thresholds."""
    out: Location
    model: str = BUNDLED_NAME
    max_detections: PositiveInt | None = None
    class_agnostic: bool = False
    device: DeviceName = "auto"


class Row(Settings):
    name: str
    merger: Merger
    count_threshold: float
    metrics: Metrics


class Ablated(Outcome):
    format_version: int = 1
    out: Location
    photos: int
    rows: list[Row]


def ablate(job: AblateJob) -> Ablated:
    require_free(job.out, overwrite=_is_ablation(job.out))
    model = open_model(job.model)
    photos, val = PhotoSet.open(job.set, labelled=True), PhotoSet.open(job.val, labelled=True)
    classes, val_classes = (
        ClassMap.between(model.classes, each.manifest.classes, agnostic=job.class_agnostic) for each in (photos, val)
    )
    predictor = model.predictor(pick_device(job.device))

    seen = list(look_at(val, predictor, LEAST_OBJECTNESS))
    pairs = track(_pairs(), "Tuning", len(SCORES) * len(MERGERS))
    methods = {name: tune(merger, seen, val_classes, job.max_detections) for name, merger in pairs}
    methods |= {f"em without {step}": methods["em, both"].model_copy(update=off) for step, off in EM_WITHOUT.items()}
    mergers = list(methods.values())
    thresholds = [result.threshold for result in validate(seen, mergers, val_classes)]

    results = validate(look_at(photos, predictor, LEAST_OBJECTNESS), mergers, classes, job.max_detections)
    rows = [
        Row(name=name, merger=merger, count_threshold=threshold, metrics=result.metrics_at(threshold))
        for (name, merger), threshold, result in zip(methods.items(), thresholds, results, strict=True)
    ]
    outcome = Ablated(out=job.out, photos=results[0].counts.photos, rows=rows)
    write_document(job.out, outcome)
    return outcome


def _pairs() -> Iterator[tuple[str, AnyMerger]]:
    for name, merger in MERGERS.items():
        for score, share in SCORES.items():
            yield f"{name}, {score}", merger.model_copy(update={"soft_iou_share": share})


def _is_ablation(file: Location) -> bool:
    try:
        return file.is_file() and bool(read_document(Ablated, file).rows)
    except InputError:
        return False
