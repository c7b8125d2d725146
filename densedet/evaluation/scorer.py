"""The reducer: photos go in one at a time, and the metrics of them all come out."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveInt

from densedet.boxes import Detections, Flags, Floats, Ints, Targets
from densedet.compiled import compiled
from densedet.evaluation.bootstrap import Bootstrap
from densedet.evaluation.counting import CountTally
from densedet.evaluation.matching import AREA_RANGES, IOU_THRESHOLDS, Matches, curves_of_size, match
from densedet.evaluation.precision import interpolated_precision
from densedet.evaluation.ranking import RECORD, Ranking
from densedet.settings import Settings, Share

RECALL_DETECTIONS = 300


class Protocol(Settings):
    """How detections are scored. Changing it needs no new inference."""

    max_detections: PositiveInt | None = None
    """For AP, for each photo and class, as in COCO. Counts are never cut."""
    count_threshold: Share = 0.5
    class_agnostic: bool = False


class Metrics(Settings):
    ap: float | None = None
    ap50: float | None = None
    ap75: float | None = None
    ar300: float | None = None
    precision_at_recall_50: float | None = None
    """On the IoU 0.75 curve, as in the paper."""
    ap_small: float | None = None
    ap_medium: float | None = None
    ap_large: float | None = None
    mae: float | None = None
    rmse: float | None = None
    bias: float | None = None

    def undefined(self) -> dict[str, str]:
        """Why each null metric is null."""
        if self.mae is None:
            reason = "the photos are not labelled"
        elif self.ap is None:
            reason = "the labels hold no boxes"
        else:
            reason = "no labelled box is known to be of this size"
        return {name: reason for name, value in self if value is None}


@dataclass(frozen=True)
class Scores:
    metrics: Metrics
    precision: Floats
    """Classes x area ranges x IoU thresholds x recalls; NaN where there is no label."""


class Scorer:
    """Equal scores rank in the order in which their photos were added."""

    def __init__(
        self, classes: int, protocol: Protocol, ranking: Ranking | None = None, bootstrap: Bootstrap | None = None
    ) -> None:
        self._protocol, self._bootstrap = protocol, bootstrap
        self._ranking = ranking or Ranking()
        self._counts = CountTally(np.array([protocol.count_threshold]))
        self._positives = np.zeros((classes, len(AREA_RANGES)), np.int64)
        self._recalled = np.zeros((classes, len(IOU_THRESHOLDS)), np.int64)

    def add(self, detections: Detections, targets: Targets, matches: Matches | None = None) -> None:
        """Add a photo. Both sides number their classes alike; `matches` saves matching them again."""
        hits, ignored = matches or match(detections, targets)
        [count_error] = self._counts.add(detections.scores, targets.count)
        positives = np.zeros_like(self._positives)
        _count_labels(targets.labels, targets.areas, targets.crowd, positives)
        self._positives += positives

        cap = self._protocol.max_detections or len(detections)
        records = _tally(detections.scores, detections.labels, hits, ignored, cap, self._recalled).view(RECORD)[:, 0]
        self._ranking.add(records)
        if self._bootstrap:
            self._bootstrap.add(records, positives[:, 0], count_error)

    def finish(self) -> Scores:
        precision = interpolated_precision(self._ranking.drain(), self._positives)
        if not self._counts.photos:
            return Scores(Metrics(), precision)
        labelled = self._positives[:, 0] > 0
        metrics = Metrics(
            ap=_mean(precision[:, 0]),
            ap50=_mean(precision[:, 0, 0]),
            ap75=_mean(precision[:, 0, 5]),
            ar300=_mean(self._recalled[labelled] / self._positives[labelled, :1]),
            precision_at_recall_50=_mean(precision[:, 0, 5, 50]),
            ap_small=_mean(precision[:, 1]),
            ap_medium=_mean(precision[:, 2]),
            ap_large=_mean(precision[:, 3]),
            **self._counts.errors()[0]._asdict(),
        )
        return Scores(metrics, precision)


@compiled
def _count_labels(labels: Ints, areas: Floats, crowd: Flags, positives: Ints) -> None:
    for place, label in enumerate(labels):
        curves = 0 if crowd[place] else curves_of_size(areas[place])
        for size in range(len(AREA_RANGES)):
            positives[label, size] += curves >> size * len(IOU_THRESHOLDS) & 1


@compiled
def _tally(scores: Floats, labels: Ints, hits: Ints, ignored: Ints, cap: int, recalled: Ints) -> Ints:
    """Add to `recalled`, and return the words of a `RECORD` for the first `cap` detections of each class."""
    words, keys = np.empty((len(scores), 4), np.int64), (-scores).view(np.int64)
    seen, kept = np.zeros(len(recalled), np.int64), 0
    for place, label in enumerate(labels):
        if seen[label] < RECALL_DETECTIONS and hits[place]:
            for threshold in range(len(IOU_THRESHOLDS)):
                recalled[label, threshold] += hits[place] >> threshold & 1
        if seen[label] < cap:
            words[kept, 0], words[kept, 1], words[kept, 2], words[kept, 3] = (
                keys[place],
                hits[place],
                ignored[place],
                label,
            )
            kept += 1
        seen[label] += 1
    return words[:kept]


def _mean(values: Floats) -> float | None:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else None
