"""Scoring a training on its validation photos: before it, now and then during it, and at its end."""

import time
from collections.abc import Iterable, Sequence

from densedet.evaluation.scorer import Metrics
from densedet.formats.labels.classes import ClassMap
from densedet.inference.base import BasePredictor
from densedet.inference.file import Model
from densedet.inference.predictor import Predictor
from densedet.inference.runtimes.devices import Device, torch_runtime
from densedet.inference.scaling import Scaling
from densedet.merge import MERGERS, Em
from densedet.progress import say
from densedet.settings import Settings
from densedet.training.budget import Budget
from densedet.training.history import Validated
from densedet.training.sources import Examples
from densedet.training.trainer import Trainer
from densedet.training.validation import Objective, Proposed, Validation, propose_all, validate

_COST_SHARE = 0.04
"""Of the time, for the validations on the way."""
_LEAST_PROGRESS = 0.1
"""Between two of them."""
_FEW_PHOTOS = 8


class Figures(Settings):
    """A model's, with the default merger."""

    count_threshold: float
    one_class: Metrics
    by_class: Metrics | None
    """None for a model that has one class, or other classes than the training's."""


class Validator:
    def __init__(
        self,
        photos: Examples,
        classes: Sequence[str],
        scaling: Scaling,
        trainer: Trainer,
        budget: Budget,
        objective: Objective,
    ) -> None:
        self.photos = photos.at_most(budget.photos(budget.detecting))
        self.few_photos = self.photos.at_most(_FEW_PHOTOS)
        self._classes, self._scaling, self._trainer, self._objective = tuple(classes), scaling, trainer, objective
        self._device: Device = "cuda" if trainer.device.type == "cuda" else "cpu"
        self._due = time.monotonic() + 2 * budget.detecting * len(self.photos) / _COST_SHARE
        self._progress, self._earlier = trainer.progress, dict[str, float]()
        self.calibrated: Figures | None = None
        """After `begin`: the starting model's figures at the threshold that these photos choose, if that is another."""

    def begin(self, init: Model | None) -> Figures | None:
        """Score the model that the training starts from, at its own count threshold."""
        if init is None:
            return None
        self._earlier = init.count_thresholds
        proposals = self._proposals(init.predictor(init.runtime(self._device)))
        figures, best = self._figures(proposals, init.classes, init.count_thresholds.get(Em().key))
        if best.threshold != figures.count_threshold:
            chosen = {"count_threshold": best.threshold, "one_class": best.metrics_at(best.threshold)}
            self.calibrated = figures.model_copy(update=chosen)
        for merger in MERGERS.values():  # their first use compiles them, which must not come after the time is spent
            proposals[0].merged(merger)
        if not self._trainer.history.validations:
            self._record(0, best)
        say(f"Before: AP {figures.one_class.ap or 0:.3f}, MAE {figures.one_class.mae:.1f}")
        return figures

    def if_due(self, every: int | None) -> None:
        """`every` is in steps. By default, it goes by the clock."""
        began, trainer = time.monotonic(), self._trainer
        if every:
            due = trainer.done % every == 0 and trainer.progress < 1
        else:
            due = began > self._due and self._progress + _LEAST_PROGRESS <= trainer.progress < 1 - _LEAST_PROGRESS
        if due:
            result = self._as_one_class(propose_all(self.photos, self._in_torch(), Em().min_objectness), self._classes)
            self._record(trainer.done, result)
            say(f"Step {trainer.done:,}: validation AP {result.metrics.ap or 0:.3f}, MAE {result.metrics.mae:.1f}")
            self._due, self._progress = began + (time.monotonic() - began) / _COST_SHARE, trainer.progress

    def merit(self) -> float:
        """Of the trainer's weights as they are, on a few of the photos: AP, less half of the relative count error."""
        proposals = list(propose_all(self.few_photos, self._in_torch(), Em().min_objectness))
        metrics = self._as_one_class(proposals, self._classes).metrics
        mean_count = sum(photo.targets.count for photo in proposals) / len(proposals)
        return (metrics.ap or 0) - (metrics.mae or 0) / max(mean_count, 1) / 2

    def end(self, model: Model | None = None) -> tuple[Figures, dict[str, float]]:
        """With each merger's count threshold. Without the finished `model`, the trainer's weights run in torch."""
        proposals = self._proposals(model.predictor(model.runtime(self._device)) if model else self._in_torch())
        figures, best = self._figures(proposals, self._classes, None)
        self._record(self._trainer.done, best)
        others = [merger for merger in MERGERS.values() if merger != Em()]
        results = validate(proposals, others, self._one_class(self._classes), None, self._objective, self._earlier)
        thresholds = {merger.key: result.threshold for merger, result in zip(others, results, strict=True)}
        return figures, {Em().key: figures.count_threshold} | thresholds

    def _in_torch(self) -> BasePredictor:
        return Predictor.of(self._trainer.average, self._scaling, torch_runtime(self._device))

    def _proposals(self, predictor: BasePredictor) -> list[Proposed]:
        return list(propose_all(self.photos, predictor, min(merger.min_objectness for merger in MERGERS.values())))

    def _figures(
        self, proposals: list[Proposed], classes: tuple[str, ...], threshold: float | None
    ) -> tuple[Figures, Validation]:
        """Without a threshold, at the one that these photos choose."""
        result, by_class = self._as_one_class(proposals, classes), None
        threshold = threshold or result.threshold
        if len(classes) > 1 and classes == self._classes:
            by_class = validate(proposals, [Em()], ClassMap.between(classes, self.photos.classes))[0].metrics_at(
                threshold
            )
        return Figures(count_threshold=threshold, one_class=result.metrics_at(threshold), by_class=by_class), result

    def _as_one_class(self, proposals: Iterable[Proposed], classes: tuple[str, ...]) -> Validation:
        return validate(proposals, [Em()], self._one_class(classes), None, self._objective, self._earlier)[0]

    def _one_class(self, classes: tuple[str, ...]) -> ClassMap:
        return ClassMap.between(classes, self.photos.classes, agnostic=True)

    def _record(self, step: int, result: Validation) -> None:
        self._trainer.history.validations.append(Validated(step, result.metrics.ap, result.metrics.mae))
