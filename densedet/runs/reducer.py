"""One pass over a run's results gives its metrics, a line for each photo, and the few photos that a report shows."""

import heapq
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from densedet.boxes import Floats, Targets
from densedet.evaluation.bootstrap import Bootstrap
from densedet.evaluation.matching import match
from densedet.evaluation.mistakes import Outcomes, outcomes
from densedet.evaluation.scorer import Protocol, Scorer, Scores
from densedet.formats.classes import ClassMap
from densedet.progress import track
from densedet.runs.results import PhotoResult
from densedet.runs.slices import Slices
from densedet.runs.spec import RunSpec

GALLERY = 6

LINE = np.dtype([("counted", "f8"), ("labelled", "f8"), ("mistakes", "f8"), ("covered", "f8"), ("digest", "f8", 5)])
"""`covered`: it has a result, which is not empty if it has labels. `digest`: sums that change when its labels do."""


class Example(NamedTuple):
    position: int
    """In manifest order."""
    result: PhotoResult


@dataclass(frozen=True)
class Reduction:
    scores: Scores
    deviations: dict[str, Floats]
    """The bootstrap's, by metric."""
    ids: list[str]
    lines: np.ndarray
    failed: dict[str, str]
    outcomes: Outcomes | None
    slices: Slices
    examples: list[Example]
    """The most mistakes first; without labels, the largest counts."""


def scored_classes(spec: RunSpec, protocol: Protocol) -> ClassMap | None:
    if not spec.set.labelled:
        return None
    return ClassMap.between(spec.model.classes, spec.set.classes, agnostic=protocol.class_agnostic)


def reduce(spec: RunSpec, results: Iterable[PhotoResult], protocol: Protocol) -> Reduction:
    """A failed photo has no detections, so its labels count as missed."""
    classes = scored_classes(spec, protocol)
    names = [name.casefold() for name in classes.names] if classes else []
    by_name = np.argsort(np.argsort(names))
    bootstrap = Bootstrap(spec.set.photos, len(names))
    scorer, slices, totals = Scorer(len(names), protocol, bootstrap=bootstrap), Slices(), np.zeros(6, np.int64)
    ids, lines, failed = [], array("d"), {}
    notable: list[tuple[int, int, Example]] = []

    for position, result in enumerate(track(results, "Scoring", spec.set.photos)):
        photo, counted = result.photo, int(np.count_nonzero(result.detections.scores >= protocol.count_threshold))
        targets, mistakes = _NO_LABELS, counted
        if classes and photo.targets is not None:
            detections, targets = classes.apply(result.detections, photo.targets)
            matches = result.matches or match(detections, targets)
            scorer.add(detections, targets, matches)
            kinds = outcomes(detections, targets, matches, counted)
            slices.add(photo, counted, kinds)
            totals += kinds
            mistakes = kinds.mistakes

        covered = not photo.error and (len(result.detections) > 0 or not targets.count)
        ids.append(photo.id)
        lines.extend(
            (counted, targets.count, mistakes, covered, *targets.boxes.sum(axis=0), by_name[targets.labels].sum())
        )
        if photo.error:
            failed[photo.id] = photo.error
        else:
            push = heapq.heappush if len(notable) < GALLERY else heapq.heappushpop
            push(notable, (mistakes, -position, Example(position, result)))

    return Reduction(
        scorer.finish(),
        bootstrap.deviations() if classes else {},
        ids,
        np.frombuffer(lines, LINE),
        failed,
        Outcomes(*totals.tolist()) if classes else None,
        slices,
        [example for *_, example in sorted(notable, reverse=True)],
    )


_NO_LABELS = Targets.of(())
