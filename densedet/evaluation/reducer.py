"""What an evaluation learns from its photos: the metrics, a line for each photo, and the errors by kind and class."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from densedet.boxes import Floats, Ints
from densedet.evaluation.bootstrap import deviations
from densedet.evaluation.by_class import ClassScores, ClassTally, Confusions
from densedet.evaluation.error_log import ErrorLog
from densedet.evaluation.matching import IOU_THRESHOLDS, ONE_RANGE, Batch
from densedet.evaluation.misplaced import MOVE, moves
from densedet.evaluation.mistakes import BACKGROUND, KINDS, MISSED, Mistakes, Outcomes, list_mistakes
from densedet.evaluation.precision import Mapper
from densedet.evaluation.scorer import Protocol, Scorer, Scores
from densedet.evaluation.slices import Members, Slices
from densedet.formats.labels.classes import ClassMap
from densedet.storage.photos import Photo
from densedet.threads import map_on_cores

LINE = np.dtype(
    [
        ("counted", "i8"),
        ("labelled", "i8"),
        ("mistakes", "i8"),
        ("outcomes", "i4", len(KINDS)),
        ("recalled", "f8"),
        ("pixels", "i8"),
        ("covered", "?"),
        ("checksum", "f8", 5),
        ("overlooked", "i4"),
        ("unlabelled_share", "f8"),
        ("move", MOVE),
    ]
)
"""One photo's figures. It is `covered` unless it failed, or has labels and no detection.

`recalled` is the number of labels that the counted detections found, as a mean over the IoU thresholds.
`checksum` holds the sums of its labels' x1, y1, x2, y2 and class codes, by which the gate notices other labels.
`overlooked` are the surer half of the counted detections that are near no label. `unlabelled_share` is that of the
photo's objects which are near none, where each detection weighs as its rank does.
"""


@dataclass(frozen=True)
class Reduction:
    scores: Scores
    deviations: dict[str, Floats]
    """The bootstrap's, by metric."""
    ids: list[str]
    lines: np.ndarray
    """A `LINE` for each of `ids`. Without labels, every counted detection is a mistake."""
    failures: dict[str, str]
    outcomes: Outcomes | None
    classes: dict[str, ClassScores]
    confusions: Confusions
    slices: Members
    errors: ErrorLog

    def labels_of(self, photos: Ints, classes: Ints) -> Ints:
        """How many labels each of these photos has of the class beside it, which must be one or more."""
        keys, counts = self._labels
        return counts[keys.searchsorted(photos * len(self.classes) + classes)]

    @cached_property
    def _labels(self) -> tuple[Ints, Ints]:
        photos, classes, counts = np.hstack(self.scores.labels).astype(np.int64)
        order = np.argsort(keys := photos * len(self.classes) + classes)
        return keys[order], counts[order]


class Reducer:
    """An aggregate. A failed photo has no detections, so its labels count as missed."""

    def __init__(self, classes: ClassMap | None, protocol: Protocol, *, sliced: bool = True) -> None:
        """`classes` is None for photos without labels. Only a run's folder needs the errors `sliced` and logged."""
        self._classes, self._threshold, self._sliced = classes, protocol.count_threshold, sliced
        names = classes.names if classes else ()
        self._scorer, self._by_class = Scorer(len(names), protocol, costs=True), ClassTally(names)
        self._slices, self._errors = Slices(), ErrorLog()
        self._batches: dict[int, tuple[list[str], np.ndarray, dict[str, str]]] = {}

    def add(self, photos: Sequence[Photo], batch: Batch, first_photo: int) -> None:
        """Add consecutive photos. `batch` has their boxes, with each side's own class numbers."""
        lines = np.zeros(len(photos), LINE)
        lines["counted"] = lines["mistakes"] = batch.counted(self._threshold)
        lines["labelled"] = batch.labelled()
        lines["pixels"] = [photo.size.width * photo.size.height for photo in photos]
        lines["covered"] = [not photo.error for photo in photos]
        lines["covered"] &= (np.diff(batch.detection_starts) > 0) | (lines["labelled"] == 0)
        if self._classes:
            detections, targets = self._classes.apply(batch.detections, batch.targets)
            batch = batch._replace(detections=detections, targets=targets)
            matches, nearest = self._scorer.add_batch(batch, first_photo)
            assert nearest
            mistakes = list_mistakes(batch, matches, nearest, self._threshold)
            self._by_class.add(batch, mistakes, self._threshold)
            lines["outcomes"] = mistakes.outcomes(mistakes.photos, lines["labelled"])
            lines["mistakes"] = lines["outcomes"][:, MISSED:].sum(axis=1)
            hits = np.bitwise_count(matches.hits & ONE_RANGE) * (detections.scores >= self._threshold)
            lines["recalled"] = batch.sum_by_photo(hits, batch.detection_starts) / len(IOU_THRESHOLDS)
            lines["checksum"][:, :4] = batch.sum_by_photo(targets.boxes, batch.target_starts)
            # By name, since two label files may number their classes differently.
            codes = np.array([zlib.crc32(name.encode()) for name in self._classes.names], np.int64)
            lines["checksum"][:, 4] = batch.sum_by_photo(codes[targets.labels], batch.target_starts)
            if self._sliced:
                self._slices.add(photos, batch, first_photo)
                self._errors.add(batch, mistakes, first_photo)
                _doubt_labels(batch, mistakes, lines)
        failures = {photo.id: photo.error for photo in photos if photo.error}
        self._batches[first_photo] = [photo.id for photo in photos], lines, failures

    def merge(self, other: "Reducer") -> None:
        self._scorer.merge(other._scorer)
        self._slices.merge(other._slices)
        self._by_class.merge(other._by_class)
        self._errors.merge(other._errors)
        self._batches |= other._batches

    def result(self, mapper: Mapper = map_on_cores) -> Reduction:
        scores = self._scorer.result(mapper)
        ids, lines, failures = zip(*(self._batches[first] for first in sorted(self._batches)), strict=True)
        joined = np.concatenate(lines)
        return Reduction(
            scores,
            deviations(scores) if self._classes else {},
            [photo for batch in ids for photo in batch],
            joined,
            {photo: cause for batch in failures for photo, cause in batch.items()},
            Outcomes(*joined["outcomes"].sum(axis=0).tolist()) if self._classes else None,
            *self._by_class.result(scores),
            self._slices.result(),
            self._errors,
        )


def _doubt_labels(batch: Batch, mistakes: Mistakes, lines: np.ndarray) -> None:
    """Fill in what `label_issues` needs of each photo's line. Ranks stand for scores, whose scale is a model's own."""
    photos, rows = (each[mistakes.kinds == BACKGROUND] for each in (mistakes.photos, mistakes.detections))
    counted = lines["counted"]
    weights = 1 - (rows - batch.detection_starts[photos] + 0.5) / counted[photos]
    lines["overlooked"] = np.bincount(photos[weights >= 0.5], minlength=len(lines))
    objects = np.maximum(counted, lines["labelled"])  # where the model finds little, its few strays say little
    lines["unlabelled_share"] = np.bincount(photos, weights, len(lines)) / (objects / 2 + 1)
    lines["move"] = moves(batch, counted, lines["recalled"] / np.minimum(lines["labelled"], counted).clip(1))
