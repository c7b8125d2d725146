"""One pass over a run's results gives its metrics, and the few photos that a report shows."""

import heapq
import math
from dataclasses import dataclass
from typing import NamedTuple

from densedet.metrics.classes import ClassMap
from densedet.metrics.scorer import Protocol, Scorer, Scores
from densedet.progress import track
from densedet.runs.folder import Run
from densedet.runs.results import PhotoResult
from densedet.runs.spec import RunSpec

GALLERY = 8
PLOTTED = 3000


class Counts(NamedTuple):
    predicted: int
    true: int | None


class Example(NamedTuple):
    position: int
    """In manifest order."""
    result: PhotoResult
    counts: Counts


@dataclass(frozen=True)
class Reduction:
    scores: Scores
    failed: dict[str, str]
    objects: int
    """Counted, over all photos."""
    counts: list[Counts]
    """Of an even sample of the photos."""
    examples: list[Example]
    """The largest count errors first; without labels, the largest counts."""


def scored_classes(spec: RunSpec, protocol: Protocol) -> ClassMap | None:
    if not spec.set.labelled:
        return None
    return ClassMap.between(spec.model.classes, spec.set.classes, agnostic=protocol.class_agnostic)


def reduce(run: Run, protocol: Protocol) -> Reduction:
    """A failed photo has no detections, so its labels count as missed."""
    classes, photos = scored_classes(run.spec, protocol), run.spec.set.photos
    scorer = Scorer(len(classes.names) if classes else 0, protocol)
    failed, objects, sampled = {}, 0, []
    notable: list[tuple[int, int, Example]] = []
    for position, result in enumerate(track(run.results(class_agnostic=protocol.class_agnostic), "Scoring", photos)):
        photo = result.photo
        if classes and photo.targets is not None:
            scorer.add(*classes.apply(result.detections, photo.targets), result.matches)
        if photo.error:
            failed[photo.id] = photo.error
            continue
        predicted = int((result.detections.scores >= protocol.count_threshold).sum())
        counts = Counts(predicted, None if photo.targets is None else photo.targets.count)
        objects += predicted
        if position % math.ceil(photos / PLOTTED) == 0:
            sampled.append(counts)
        push = heapq.heappush if len(notable) < GALLERY else heapq.heappushpop
        push(notable, (abs(predicted - (counts.true or 0)), -position, Example(position, result, counts)))
    return Reduction(
        scorer.finish(), failed, objects, sampled, [example for *_, example in sorted(notable, reverse=True)]
    )
