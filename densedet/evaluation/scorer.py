"""COCO AP and count errors, as an aggregate: workers `add` photos, and the driver `merge`s what they made."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field, PositiveInt

from densedet.boxes import Detections, Floats, Ints, Targets
from densedet.compiled import compiled
from densedet.evaluation.costs import FIXES, costs_of, with_fixes
from densedet.evaluation.matching import AREA_RANGES, CURVES, IOU_THRESHOLDS, ONE_RANGE, Batch, Matches, match
from densedet.evaluation.mistakes import Nearest, nearest_labels
from densedet.evaluation.precision import (
    BITS,
    COCO_GRID,
    Curves,
    Grid,
    Labels,
    Mapper,
    count_outcomes,
    precision_curves,
)
from densedet.evaluation.ranking import Ranking, fields
from densedet.settings import Settings, Share
from densedet.threads import map_on_cores

RECALL_DETECTIONS = 300
BATCH_PHOTOS = 1024


class Protocol(Settings):
    """How detections are scored. Changing it needs no new inference."""

    max_detections: PositiveInt | None = None
    """For AP, for each photo and class, as in COCO. Counts are never cut."""
    count_threshold: Share = 0.5
    class_agnostic: bool = False
    class_map: str | None = Field(default=None, exclude_if=lambda pairs: pairs is None)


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
    count_errors: Ints
    """For each photo, the predicted minus the true count."""
    influence: Floats
    """For each photo, how much AP would rise, to first order, if the photo were there once more."""
    recall: Floats
    """Classes x area ranges x IoU thresholds, of the detections that AP takes; NaN where there is no label."""
    capped_recall: dict[int, float | None]
    """AR, by the number of detections that are taken of each photo and class."""
    costs: dict[str, float] | None
    """The AP50 that each of `FIXES` would gain, if the scorer was asked for it and there are labels."""
    labels: Sequence[np.ndarray] = ()
    """Arrays of 3 x N: a photo, a class, and how many labels of it the photo has."""

    def mean_recall(self, area_range: int) -> float | None:
        return _mean(self.recall[:, area_range])


class Scorer:
    """Photos are numbered from 0, without gaps. Of equal scores, the one in the earlier photo ranks first."""

    def __init__(
        self,
        classes: int,
        protocol: Protocol,
        ranking: Ranking | None = None,
        *,
        costs: bool = False,
        grid: Grid = COCO_GRID,
        recall_caps: Sequence[int] = (RECALL_DETECTIONS,),
    ) -> None:
        self._protocol, self._ranking, self._grid = protocol, ranking or Ranking(), grid
        self._caps = np.array(recall_caps, np.int64)
        self._positives = np.zeros((classes, len(AREA_RANGES)), np.int64)
        self._dropped = np.zeros((classes, len(FIXES) if costs else 0), np.int64)
        self._recalled = np.zeros((classes, len(recall_caps)), np.int64)
        """Hits under each cap, summed over the IoU thresholds."""
        self._counts = np.zeros((classes, 2, BITS), np.int64)
        self._count_errors: dict[int, Ints] = {}
        """Of each batch, by the number of its first photo."""
        self._labels: list[np.ndarray] = []
        """As `Scores.labels`."""
        self._waiting: list[tuple[Detections, Targets]] = []

    def add(self, detections: Detections, targets: Targets) -> None:
        """Add the next photo. Both sides number their classes alike."""
        self._waiting.append((detections, targets))
        if len(self._waiting) == BATCH_PHOTOS:
            self._add_waiting()

    def add_batch(self, batch: Batch, first_photo: int) -> tuple[Matches, Nearest | None]:
        """Returns what it learnt of each box. The nearest labels are looked for only where `costs` need them."""
        matches, nearest, protocol = match(batch, self._grid.ious), None, self._protocol
        self._count_errors[first_photo] = batch.counted(protocol.count_threshold) - batch.labelled()
        self._add_labels(batch, first_photo)

        detections, starts = batch.detections, batch.detection_starts
        ranks = np.zeros(len(detections), np.int64)
        _rank_in_class(
            starts, detections.labels, np.bitwise_count(matches.hits & ONE_RANGE), self._caps, ranks, self._recalled
        )
        records = np.column_stack([ranks, detections.scores.view(np.int64), matches.hits, matches.ignored])
        fields(records)["label"] = detections.labels
        fields(records)["photo"] = np.repeat(np.arange(batch.photos) + first_photo, np.diff(starts))
        kept = ranks < (protocol.max_detections or len(ranks))
        if self._dropped.shape[1]:
            nearest = nearest_labels(batch, matches)
            records, dropped = with_fixes(records, kept, batch, matches, nearest, len(self._dropped))
            self._dropped += dropped
        elif not kept.all():
            records = records.compress(kept, axis=0)
        self._counts += count_outcomes(records, len(self._counts))
        self._ranking.add(records[::-1], first_photo)
        return matches, nearest

    def merge(self, other: "Scorer") -> None:
        """Take in the batches of another scorer, in any order."""
        self._positives += other._positives
        self._dropped += other._dropped
        self._recalled += other._recalled
        self._counts += other._counts
        self._count_errors |= other._count_errors
        self._labels += other._labels
        self._ranking.merge(other._ranking)

    def result(self, mapper: Mapper = map_on_cores) -> Scores:
        """Call it once. `mapper` does the sorting and most of the rest."""
        self._add_waiting()
        errors = np.concatenate([np.zeros(0, np.int64), *(each for _, each in sorted(self._count_errors.items()))])
        labels = Labels(self._positives, self._positives[:, :1] - self._dropped)
        curves = precision_curves(self._ranking, labels, self._counts, len(errors), self._grid.recalls, mapper)
        ap, totals = curves.precision.mean(axis=-1), np.where(self._positives, self._positives, np.nan)
        recall = self._counts[:, 0, :CURVES].reshape(ap.shape) / totals[..., None]
        recalled = self._recalled / totals[:, :1] / len(IOU_THRESHOLDS)
        capped = dict(zip(self._caps.tolist(), map(_mean, recalled.T), strict=True))
        if not len(errors):
            return Scores(Metrics(), curves.precision, errors, curves.photo_influence, recall, capped, None)
        metrics = Metrics(
            ap=_mean(ap[:, 0]),
            ap50=_mean(ap[:, 0, 0]),
            ap75=_mean(ap[:, 0, 5]),
            ar300=capped.get(RECALL_DETECTIONS),
            precision_at_recall_50=_mean(curves.precision[:, 0, 5, 50]),
            ap_small=_mean(ap[:, 1]),
            ap_medium=_mean(ap[:, 2]),
            ap_large=_mean(ap[:, 3]),
            **count_metrics(errors),
        )
        costs = None
        if self._dropped.size and metrics.ap is not None:
            costs = costs_of(ap[:, 0, 0], curves.fixed_ap50, labels.by_fix, self._counts[:, 1, CURVES:])
        return Scores(metrics, curves.precision, errors, self._influence(curves), recall, capped, costs, self._labels)

    def _add_waiting(self) -> None:
        if self._waiting:
            self.add_batch(Batch.of(self._waiting), sum(map(len, self._count_errors.values())))
            self._waiting = []

    def _add_labels(self, batch: Batch, first_photo: int) -> None:
        targets, classes = batch.targets, len(self._positives)
        for size, (least, most) in enumerate(AREA_RANGES):
            inside = (least <= targets.areas) & (targets.areas <= most)
            inside |= np.isnan(targets.areas) & (size == 0)
            self._positives[:, size] += np.bincount(targets.labels[inside & ~targets.crowd], minlength=classes)
        photos = np.repeat(np.arange(batch.photos) + first_photo, np.diff(batch.target_starts))
        pairs, counts = np.unique((photos * classes + targets.labels)[~targets.crowd], return_counts=True)
        self._labels.append(np.array([*np.divmod(pairs, max(classes, 1)), counts], np.int32))

    def _influence(self, curves: Curves) -> Floats:
        """A photo's labels dilute their classes' recall, which balances what its detections add."""
        positives, ap, influence = self._positives[:, 0], curves.class_influence, curves.photo_influence
        classes = int(np.count_nonzero(positives)) or 1
        for photos, labels, counts in self._labels:
            dilution = ap[labels] * counts / positives[labels]
            # A class that one photo holds leaves the mean with that photo, which no derivative shows.
            presence = (ap[labels] - ap.sum() / classes) * (counts == positives[labels])
            np.add.at(influence, photos, presence - dilution)
        return influence / classes


def count_metrics(errors: Ints) -> dict[str, float]:
    """MAE, RMSE and bias by their names in `Metrics`, from each photo's count error."""
    return {"mae": np.abs(errors).mean(), "rmse": np.square(errors).mean() ** 0.5, "bias": errors.mean()}


@compiled
def _rank_in_class(starts: Ints, labels: Ints, hits: np.ndarray, caps: Ints, ranks: Ints, recalled: Ints) -> None:
    """Number each photo's detections within their class, and add the numbers of hits under each cap to `recalled`."""
    seen = np.zeros(len(recalled), np.int64)
    for photo in range(len(starts) - 1):
        for row in range(starts[photo], starts[photo + 1]):
            label = labels[row]
            ranks[row] = seen[label]
            seen[label] += 1
            for cap in range(len(caps)):
                recalled[label, cap] += hits[row] * (ranks[row] < caps[cap])
        for row in range(starts[photo], starts[photo + 1]):
            seen[labels[row]] = 0


def _mean(values: Floats) -> float | None:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else None
