"""The reducer: photos go in one at a time, and the metrics of them all come out."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveInt

from densedet.boxes import Detections, Flags, Floats, Ints, Targets
from densedet.compiled import compiled
from densedet.metrics.bootstrap import Bootstrap
from densedet.metrics.counting import CountTally
from densedet.metrics.matching import AREA_RANGES, IOU_THRESHOLDS, Matches, counted_in_ranges, match
from densedet.metrics.precision import interpolated_precision
from densedet.metrics.ranking import RECORD, Ranking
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
        records, ranks = np.empty(len(detections), RECORD), np.empty(len(detections), np.int64)
        _tally(targets.labels, counted_in_ranges(targets), positives, detections.labels, hits, ranks, self._recalled)
        self._positives += positives

        records["key"], records["label"] = -detections.scores, detections.labels
        records["hits"], records["ignored"] = hits, ignored
        if (cap := self._protocol.max_detections) and len(records) > cap:
            records = records[ranks < cap]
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
def _tally(
    true_labels: Ints, counted: Flags, positives: Ints, labels: Ints, hits: Ints, ranks: Ints, recalled: Ints
) -> None:
    """Count the labels into `positives`, give each detection its rank in its class, and add to `recalled`."""
    for place, label in enumerate(true_labels):
        for size in range(len(AREA_RANGES)):
            positives[label, size] += counted[size, place]
    seen = np.zeros(len(positives), np.int64)
    for place, label in enumerate(labels):
        ranks[place] = seen[label]
        seen[label] += 1
        if ranks[place] < RECALL_DETECTIONS:
            for threshold in range(len(IOU_THRESHOLDS)):
                recalled[label, threshold] += hits[place] >> threshold & 1


def _mean(values: Floats) -> float | None:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else None
