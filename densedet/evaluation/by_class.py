"""AP, count errors and mistakes for each class, and the classes that are taken for one another."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from densedet.boxes import Flags, Ints
from densedet.compiled import compiled
from densedet.evaluation.matching import Batch
from densedet.evaluation.mistakes import KINDS, MISSED, WRONG_CLASS, Mistakes
from densedet.evaluation.scorer import Scores
from densedet.settings import Settings


class ClassScores(Settings):
    """From `found` on, the fields are those of `Outcomes`. A false detection belongs to the class that it claims."""

    ap: float | None
    """None without labels, as are the next two."""
    ap50: float | None
    ap75: float | None
    mae: float
    """Over all photos, as are the next two."""
    rmse: float
    bias: float
    photos: int
    """Those in which it is labelled or counted."""
    labelled: int
    counted: int
    found: int
    missed: int
    duplicate: int
    wrong_class: int
    badly_placed: int
    background: int
    taken_for: str | None
    """The class that its labels were most often given in error."""

    @property
    def mistakes(self) -> int:
        return self.missed + self.duplicate + self.wrong_class + self.badly_placed + self.background


class Confusion(Settings):
    labelled: str
    predicted: str
    boxes: int
    """Counted detections of the predicted class, on a label of the other."""


@dataclass(frozen=True)
class Confusions:
    """The confusion matrix off its diagonal, without the zeros."""

    names: Sequence[str]
    pairs: Ints
    """Each is `labelled * len(names) + predicted`. They rise."""
    boxes: Ints

    def commonest(self, count: int) -> list[Confusion]:
        order = np.argsort(-self.boxes, kind="stable")[:count]
        rows = zip(*np.divmod(self.pairs[order], len(self.names)), self.boxes[order], strict=True)
        return [Confusion(labelled=self.names[one], predicted=self.names[other], boxes=n) for one, other, n in rows]

    def between(self, labelled: str, predicted: str) -> int:
        if labelled not in self._numbers or predicted not in self._numbers:
            return 0
        return int(self.of(np.array([self._numbers[labelled] * len(self.names) + self._numbers[predicted]]))[0])

    def of(self, pairs: Ints) -> Ints:
        """The boxes of each."""
        places, boxes = self.pairs.searchsorted(pairs), np.zeros(len(pairs), np.int64)
        is_known = places < self.pairs.searchsorted(pairs, "right")
        boxes[is_known] = self.boxes[places[is_known]]
        return boxes

    def taken_for(self) -> dict[str, str]:
        """For each class that is confused, what it is most often taken for."""
        labelled, predicted = np.divmod(self.pairs[np.argsort(-self.boxes, kind="stable")], len(self.names))
        classes, first = np.unique(labelled, return_index=True)
        return {self.names[one]: self.names[other] for one, other in zip(classes, predicted[first], strict=True)}

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}


class ClassTally:
    """An aggregate. It grows with the classes and the pairs that were confused, not with the photos."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._counts = np.zeros((len(names), 5), np.int64)
        """Photos, labels, counted detections, and the absolute and the squared count error."""
        self._outcomes = np.zeros((len(names), len(KINDS)), np.int64)
        self._confused = [np.zeros((2, 0), np.int64)]
        """Parts of `Confusions.pairs` and `boxes`."""

    def add(self, batch: Batch, mistakes: Mistakes, threshold: float) -> None:
        detections, targets, counts = batch.detections, batch.targets, np.zeros_like(self._counts)
        counted = detections.scores >= threshold
        _count(
            batch.detection_starts,
            detections.labels,
            counted,
            batch.target_starts,
            targets.labels,
            ~targets.crowd,
            counts,
        )
        self._counts += counts
        predicted, labelled = mistakes.classes(batch)
        self._outcomes += mistakes.outcomes(np.where(mistakes.kinds == MISSED, labelled, predicted), counts[:, 1])
        pairs = (labelled * len(self._names) + predicted)[mistakes.kinds == WRONG_CLASS]
        self._confused.append(np.array(np.unique(pairs, return_counts=True)))

    def merge(self, other: "ClassTally") -> None:
        self._counts += other._counts
        self._outcomes += other._outcomes
        self._confused += other._confused
        if sum(part.size for part in self._confused) > 2 * self._confused[0].size:  # so it is sorted only as it doubles
            self._confused = [self._summed()]

    def result(self, scores: Scores) -> tuple[dict[str, ClassScores], Confusions]:
        confusions, photos = Confusions(self._names, *self._summed()), max(len(scores.count_errors), 1)
        ap = scores.precision[:, 0].mean(axis=-1)
        present, labelled, counted, absolute, squared = self._counts.T
        aps = {"ap": ap.mean(axis=-1), "ap50": ap[:, 0], "ap75": ap[:, 5]}
        columns = {name: np.where(np.isnan(values), np.array(None), values) for name, values in aps.items()}
        columns |= {"mae": absolute / photos, "rmse": np.sqrt(squared / photos), "bias": (counted - labelled) / photos}
        columns |= {"photos": present, "labelled": labelled, "counted": counted}
        columns |= dict(zip(KINDS, self._outcomes.T, strict=True))
        taken_for, rows = confusions.taken_for(), zip(*(column.tolist() for column in columns.values()), strict=True)
        classes = {
            name: ClassScores(**dict(zip(columns, row, strict=True)), taken_for=taken_for.get(name))
            for name, row in zip(self._names, rows, strict=True)
        }
        return classes, confusions

    def _summed(self) -> Ints:
        pairs, boxes = np.hstack(self._confused)
        distinct, places = np.unique(pairs, return_inverse=True)
        return np.array([distinct, np.bincount(places, boxes)], np.int64)


def most_mistaken(classes: dict[str, ClassScores]) -> list[tuple[str, ClassScores]]:
    """The classes that are labelled or counted, with the most mistakes first."""
    return sorted((item for item in classes.items() if item[1].photos), key=lambda item: -item[1].mistakes)


@compiled
def _count(
    starts: Ints, labels: Ints, counted: Flags, true_starts: Ints, true_labels: Ints, real: Flags, counts: Ints
) -> None:
    """Fill `ClassTally._counts`. Each photo touches only the classes that it holds."""
    errors, last_photo = np.zeros(len(counts), np.int64), np.full(len(counts), -1)
    for photo in range(len(starts) - 1):
        for bounds, classes, taken, sign in ((true_starts, true_labels, real, -1), (starts, labels, counted, 1)):
            for row in range(bounds[photo], bounds[photo + 1]):
                if taken[row]:
                    label = classes[row]
                    if last_photo[label] != photo:
                        last_photo[label], errors[label] = photo, 0
                        counts[label, 0] += 1
                    before = errors[label]
                    errors[label] = after = before + sign
                    counts[label, 1 + (sign > 0)] += 1
                    counts[label, 3] += abs(after) - abs(before)
                    counts[label, 4] += after**2 - before**2
