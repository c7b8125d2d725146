"""All that an evaluation learns from its photos: the metrics, a line for each photo, and the errors by kind."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from densedet.boxes import Floats
from densedet.evaluation.bootstrap import deviations
from densedet.evaluation.matching import Batch
from densedet.evaluation.mistakes import Outcomes, outcomes
from densedet.evaluation.precision import Mapper
from densedet.evaluation.scorer import Protocol, Scorer, Scores
from densedet.evaluation.slices import Slice, Slices
from densedet.formats.classes import ClassMap
from densedet.storage.photos import Photo
from densedet.threads import map_on_cores

LINE = np.dtype([("counted", "i8"), ("labelled", "i8"), ("mistakes", "i8"), ("covered", "?"), ("checksum", "f8", 5)])
"""One photo's figures. It is `covered` unless it failed, or has labels and no detection.

`checksum` holds the sums of its labels' x1, y1, x2, y2 and class codes, by which the gate notices other labels.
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
    slices: dict[str, list[tuple[str, Slice]]]


class Reducer:
    """An aggregate. A failed photo has no detections, so its labels count as missed."""

    def __init__(self, classes: ClassMap | None, protocol: Protocol, *, sliced: bool = True) -> None:
        """`classes` is None for photos without labels. Only a report needs the errors to be `sliced`."""
        self._classes, self._threshold, self._sliced = classes, protocol.count_threshold, sliced
        self._scorer, self._slices = Scorer(len(classes.names) if classes else 0, protocol), Slices()
        self._outcomes = np.zeros(len(Outcomes._fields), np.int64)
        self._batches: dict[int, tuple[list[str], np.ndarray, dict[str, str]]] = {}

    def add(self, photos: Sequence[Photo], batch: Batch, first_photo: int) -> None:
        """Add consecutive photos. `batch` has their boxes, with each side's own class numbers."""
        lines = np.zeros(len(photos), LINE)
        lines["counted"] = lines["mistakes"] = batch.counted(self._threshold)
        lines["labelled"] = batch.labelled()
        lines["covered"] = [not photo.error for photo in photos]
        lines["covered"] &= (np.diff(batch.detection_starts) > 0) | (lines["labelled"] == 0)
        if self._classes:
            detections, targets = self._classes.apply(batch.detections, batch.targets)
            batch = batch._replace(detections=detections, targets=targets)
            kinds = outcomes(batch, self._scorer.add_batch(batch, first_photo), self._threshold)
            self._outcomes += kinds.sum(axis=0)
            lines["mistakes"] = kinds[:, 1:].sum(axis=1)
            lines["checksum"][:, :4] = batch.sum_by_photo(targets.boxes, batch.target_starts)
            # By name, since two label files may number their classes differently.
            codes = np.array([zlib.crc32(name.encode()) for name in self._classes.names], np.int64)
            lines["checksum"][:, 4] = batch.sum_by_photo(codes[targets.labels], batch.target_starts)
            if self._sliced:
                self._slices.add(photos, batch, lines["counted"], kinds[:, 0])
        failures = {photo.id: photo.error for photo in photos if photo.error}
        self._batches[first_photo] = [photo.id for photo in photos], lines, failures

    def merge(self, other: "Reducer") -> None:
        self._scorer.merge(other._scorer)
        self._slices.merge(other._slices)
        self._outcomes += other._outcomes
        self._batches |= other._batches

    def result(self, mapper: Mapper = map_on_cores) -> Reduction:
        scores = self._scorer.result(mapper)
        ids, lines, failures = zip(*(self._batches[first] for first in sorted(self._batches)), strict=True)
        return Reduction(
            scores,
            deviations(scores) if self._classes else {},
            [photo for batch in ids for photo in batch],
            np.concatenate(lines),
            {photo: cause for batch in failures for photo, cause in batch.items()},
            Outcomes(*self._outcomes.tolist()) if self._classes else None,
            self._slices.result(),
        )
