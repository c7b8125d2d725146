"""Scoring several mergers on labelled photos, with one run of the network."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from densedet.boxes import Candidates, Detections, Size, Targets
from densedet.errors import InputError, PhotoError
from densedet.evaluation.counting import CountTally, F1Tally
from densedet.evaluation.matching import Batch, match
from densedet.evaluation.scorer import Metrics, Protocol, Scorer
from densedet.formats.classes import ClassMap
from densedet.inference.base import BasePredictor, in_photo
from densedet.merge import AnyMerger
from densedet.progress import say, track
from densedet.threads import in_threads
from densedet.training.sources import Examples

Objective = Literal["mae", "f1"]
"""What a count threshold is chosen for."""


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
        errors = self.counts.errors()[self.counts.thresholds.tolist().index(threshold)]
        return self.box_metrics.model_copy(update=errors._asdict())


def propose_all(examples: Examples, predictor: BasePredictor, min_objectness: float) -> Iterator[Proposed]:
    """An unreadable photo is named and left out: it says nothing about a setting."""
    readable = 0
    for example in track(examples, "Running the network", len(examples)):
        photo = example.sample.photo
        try:
            candidates = predictor.propose(example.sample.readable(), min_objectness).candidates
        except PhotoError as error:
            say(f"Left out {photo.id}: {error}.")
            continue
        readable += 1
        yield Proposed(candidates, photo.size, example.objects or Targets.of(()))
    if not readable:
        raise InputError(f"No photo in {examples.source.set} can be read. Mend them and pack again.")


def validate(
    photos: Iterable[Proposed],
    mergers: Sequence[AnyMerger],
    classes: ClassMap,
    max_detections: int | None = None,
    objective: Objective = "mae",
) -> list[Validation]:
    judges = [
        (Scorer(len(classes.names), Protocol(max_detections=max_detections)), CountTally(), F1Tally()) for _ in mergers
    ]
    for photo in photos:
        for merged, (scorer, counts, f1) in zip(in_threads(photo.merged, mergers), judges, strict=True):
            detections, targets = classes.apply(merged, photo.targets)
            scorer.add(detections, targets)
            counts.add(detections.scores, targets.count)
            if objective == "f1":
                f1.add(detections.scores, match(Batch.of([(detections, targets)])).hits & 1 == 1, targets.count)
    return [
        Validation(scorer.result().metrics, counts, (f1 if objective == "f1" else counts).best_threshold())
        for scorer, counts, f1 in judges
    ]
