"""Scoring several mergers on labelled photos, with one run of the network."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from densedet.boxes import Candidates, Detections, Size, Targets
from densedet.errors import InputError, PhotoError
from densedet.evaluation.counting import CountTally, F1Tally
from densedet.evaluation.matching import Batch, match
from densedet.evaluation.scorer import Metrics, Protocol, Scorer
from densedet.formats.labels.classes import ClassMap
from densedet.inference.base import BasePredictor, in_photo
from densedet.media.pixels import Pixels
from densedet.merge import AnyMerger
from densedet.progress import say, track
from densedet.threads import in_threads
from densedet.training.sources import Examples

Objective = Literal["steady", "mae", "f1"]
"""What a count threshold is chosen for. `steady` goes from F1's choice to MAE's as the photos get more."""

_PHOTOS_LIKE_F1 = 3
"""A photo gives one count but many boxes, so F1's threshold varies less. It weighs as much as this many counts."""


@dataclass(frozen=True)
class Proposed:
    """What the network made of one labelled photo."""

    candidates: Candidates
    size: Size
    targets: Targets

    def merged(self, merger: AnyMerger) -> Detections:
        return in_photo(merger(self.candidates), self.candidates.frame, self.size)


@dataclass(frozen=True)
class Validation:
    box_metrics: Metrics
    counts: CountTally
    threshold: float
    """The count threshold that suits these photos best."""

    @property
    def metrics(self) -> Metrics:
        return self.metrics_at(self.threshold)

    def metrics_at(self, threshold: float) -> Metrics:
        errors = self.counts.errors()[np.abs(self.counts.thresholds - threshold).argmin()]
        return self.box_metrics.model_copy(update=errors._asdict())


def propose_all(examples: Examples, predictor: BasePredictor, min_objectness: float) -> Iterator[Proposed]:
    """An unreadable photo is named and left out: it says nothing about a setting."""
    readable = 0
    for example in track(examples, "Running the network", len(examples)):
        photo = example.sample.photo
        try:
            candidates = predictor.propose(Pixels(example.sample.readable()), min_objectness).candidates
        except PhotoError as error:
            say(f"Left out {photo.id}: {error}.")
            continue
        readable += 1
        yield Proposed(candidates, photo.size, example.objects or Targets.of(()))
    if not readable:
        raise InputError(f"No photo in {examples.source.set} can be read. Mend them, and pack any set again.")


def validate(
    photos: Iterable[Proposed],
    mergers: Sequence[AnyMerger],
    classes: ClassMap,
    max_detections: int | None = None,
    objective: Objective = "mae",
    earlier: Mapping[str, float] | None = None,
) -> list[Validation]:
    """A result for each merger. `earlier` holds the count thresholds of the model that a training started from."""
    judges = [
        (Scorer(len(classes.names), Protocol(max_detections=max_detections)), CountTally(), F1Tally()) for _ in mergers
    ]
    for photo in photos:
        for merged, (scorer, counts, f1) in zip(in_threads(photo.merged, mergers), judges, strict=True):
            scorer.add(*classes.apply(merged, photo.targets))
            counts.add(merged.scores, photo.targets.count)
            if objective != "mae":  # a count takes no notice of classes
                pair = (
                    replace(merged, labels=0 * merged.labels),
                    replace(photo.targets, labels=0 * photo.targets.labels),
                )
                f1.add(merged.scores, match(Batch.of([pair])).hits & 1 == 1, photo.targets.count)
    return [
        Validation(scorer.result().metrics, counts, _threshold(counts, f1, objective, (earlier or {}).get(merger.key)))
        for merger, (scorer, counts, f1) in zip(mergers, judges, strict=True)
    ]


def _threshold(counts: CountTally, f1: F1Tally, objective: Objective, earlier: float | None) -> float:
    if objective != "steady":
        return (f1 if objective == "f1" else counts).best_threshold()
    # A few photos of the visit that it trained on ask for a threshold that is too high for any other.
    choices = [counts.best_threshold(), f1.best_threshold(), earlier or 0]
    mean = np.average(choices, weights=[counts.photos, _PHOTOS_LIKE_F1, _PHOTOS_LIKE_F1 * bool(earlier)])
    return float(counts.thresholds[np.abs(counts.thresholds - mean).argmin()])
