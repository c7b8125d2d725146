"""What `ablate` and `leaderboard` share: settings are chosen on one set, and figures are reported on another."""

from typing import TypeVar

from pydantic import PositiveInt

from densedet.errors import InputError
from densedet.evaluation.scorer import Metrics
from densedet.formats.labels.classes import ClassMap, implied_class_map
from densedet.inference.base import DetectionModel
from densedet.inference.runtimes.devices import DeviceName, pick_device
from densedet.merge import AnyMerger, Merger
from densedet.options.base import Job, Outcome
from densedet.settings import Settings
from densedet.storage.documents import read_document, require_free
from densedet.storage.location import Location
from densedet.training.sources import Examples, Source
from densedet.training.tuning import LEAST_OBJECTNESS, tune
from densedet.training.validation import propose_all, validate

Earlier = TypeVar("Earlier", bound=Outcome)


class TrialJob(Job):
    set: Location
    """The photos to report on."""
    val: Location
    """The photos that choose settings and count thresholds."""
    out: Location
    max_detections: PositiveInt | None = None
    class_agnostic: bool = False
    device: DeviceName = "auto"

    def claim_out(self, kind: type[Earlier]) -> Earlier | None:
        """Only an earlier outcome of the same job is written over, and that is returned."""
        try:
            earlier = read_document(kind, self.out) if self.out.is_file() else None
        except InputError:
            earlier = None
        require_free(self.out, overwrite=earlier is not None)
        return earlier


class Row(Settings):
    name: str
    merger: Merger
    count_threshold: float
    metrics: Metrics


class Trial:
    """One model. Its network runs once on each photo, however many mergers are tried."""

    def __init__(self, job: TrialJob, model: DetectionModel) -> None:
        self._photos, val = (Examples(Source(set=folder)) for folder in (job.set, job.val))
        self._classes, self._val_classes = (
            ClassMap.between(
                model.classes,
                each.classes,
                agnostic=job.class_agnostic,
                class_map=implied_class_map(model.classes, each.classes, each.used_classes),
            )
            for each in (self._photos, val)
        )
        self._cap, self.predictor = job.max_detections, model.predictor(model.runtime(pick_device(job.device)))
        self.proposals = list(propose_all(val, self.predictor, LEAST_OBJECTNESS))

    def tuned(self, merger: AnyMerger) -> AnyMerger:
        return tune(merger, self.proposals, self._val_classes, self._cap)

    def rows(self, methods: dict[str, AnyMerger]) -> tuple[list[Row], int]:
        """With the number of photos that they are of."""
        mergers = list(methods.values())
        thresholds = [result.threshold for result in validate(self.proposals, mergers, self._val_classes)]
        results = validate(
            propose_all(self._photos, self.predictor, LEAST_OBJECTNESS), mergers, self._classes, self._cap
        )
        rows = [
            Row(name=name, merger=merger, count_threshold=threshold, metrics=result.metrics_at(threshold))
            for (name, merger), threshold, result in zip(methods.items(), thresholds, results, strict=True)
        ]
        return rows, results[0].counts.photos
