"""`densedet.merge` and `nets.decoding.classifying`, as ONNX operators. Tests hold the two forms to the same boxes."""

from typing import NamedTuple

import numpy as np

from densedet.inference.export.standalone.expressions import Value, loop, op
from densedet.merge import Em, Nms
from densedet.merge.base import BaseMerger
from densedet.merge.mixture import MIN_WEIGHT
from densedet.merge.naming import DOUBT_PENALTY
from densedet.nets.architecture import CLASSIFIER_STRIDE
from densedet.nets.decoding.classifying import SAME_BOX

Predictions = dict[str, Value]
_CLASS_SPACING = 16384.0
"""Boxes of two classes are moved this many pixels apart, so that one suppression serves them all."""


class Rows(NamedTuple):
    boxes: Value
    scores: Value
    labels: Value

    def where(self, mask: Value) -> "Rows":
        return Rows(*(column.where(mask) for column in self))

    def take(self, rows: Value) -> "Rows":
        return Rows(*(column[rows] for column in self))


def scored(candidates: Rows, soft_iou: Value | None, merger: BaseMerger) -> Rows:
    """The candidates that a merger uses, with its scores in place of their objectness."""
    objectness, share = candidates.scores, float(merger.soft_iou_share)
    scores = objectness ** (1 - share) * soft_iou**share if soft_iou else objectness
    usable = (objectness > float(merger.min_objectness)) & (_sides(candidates.boxes).reduce("Min") > 0.0)
    return candidates._replace(scores=scores).where(usable)


def suppressed(rows: Rows, nms: Nms, least: float) -> Rows:
    """Those that score over `least`, best first."""
    apart = rows.boxes + (rows.labels.floats() * _CLASS_SPACING).reshape(-1, 1)
    inputs = op("Unsqueeze", apart, [0]), op("Unsqueeze", rows.scores, [0, 1])
    return rows.take(op("NonMaxSuppression", *inputs, [2**31 - 1], [float(nms.iou)], [least]).columns(2))


def clustered(rows: Rows, em: Em, least: float) -> Rows:
    """A cluster never scores above its best candidate, so those that cannot reach `least` are not formed."""
    assert not em.rounds
    boxes, scores, labels = rows
    weights = op("Max", scores ** float(em.sharpness), MIN_WEIGHT)
    overlap = _Overlap(boxes)

    def has_leader(free: Value) -> Value:
        return free.reduce("Max") >= max(least, MIN_WEIGHT)

    def cluster(_: Value, free: Value, table: Value) -> tuple[Value, ...]:
        leader = free.argmax()
        joins = (overlap(boxes[leader]) > float(em.seed_iou)) & (free > 0.0) & op("Equal", labels, labels[leader])
        members = op("NonZero", joins)[0]
        support = (scores[members] ** 2.0).reduce("Sum")
        mean = weights[members] @ boxes[members] / weights[members].reduce("Sum")
        score = scores[leader] * support / (support + float(em.half_support))
        free = op("Where", joins, 0.0, free)
        return has_leader(free), free, _with_row(table, mean, score, labels[leader].floats())

    _, table = loop(scores.length(), has_leader(scores), (scores, np.empty((0, 6))), cluster)
    means, supported, classes = table.columns([0, 1, 2, 3]), table.columns(4), table.columns(5).integers()
    covers = (supported > supported.reshape(-1, 1)) & op("Equal", classes, classes.reshape(-1, 1))
    shared = _Overlap(means).shared(op("Unsqueeze", means, [1]))
    shares = shared / op("Max", areas(means).reshape(-1, 1), areas(means) / 2.0)
    covered = op("Min", op("Where", covers, shares, 0.0).reduce("Sum", 1), 1.0)
    return Rows(means, supported * (covered**2.0 * -float(em.cover_penalty) + 1.0), classes)


def named(rows: Rows, cut: Value, candidates: Rows, predictions: Predictions, bands: int) -> Rows:
    """Each box takes the class of its nearest candidate's group. `cut` are the candidates' boxes within the picture."""
    features, weights = predictions["features"], predictions["classifier"]
    leaders = suppressed(candidates, Nms(iou=SAME_BOX), 0.0).boxes
    to_candidates, to_leaders = _Overlap(cut), _Overlap(leaders)
    matrix = op("Flatten", weights)

    def name(turn: Value, table: Value) -> tuple[bool, Value]:
        nearest = candidates.boxes[to_candidates(rows.boxes[turn]).argmax()]
        leader = leaders[(to_leaders(nearest) > SAME_BOX).floats().argmax()]
        descriptor = op("Concat", _band_means(features, leader, bands).reshape(-1), [1.0], axis=0)
        logits = op("Reshape", descriptor @ matrix, op("Shape", weights, start=1)).reduce("Max")
        return True, _with_row(table, logits.argmax().floats(), op("Softmax", logits).reduce("Max"))

    [table] = loop(rows.boxes.length(), True, [np.empty((0, 2))], name)
    scores = rows.scores * ((table.columns(1) - 1.0) * DOUBT_PENALTY + 1.0)
    return Rows(rows.boxes, scores, table.columns(0).integers())


def areas(boxes: Value) -> Value:
    return _sides(boxes).columns(0) * _sides(boxes).columns(1)


def _sides(boxes: Value) -> Value:
    return boxes.columns([2, 3]) - boxes.columns([0, 1])


class _Overlap:
    """Of many boxes with others. It is made outside a loop, so that their columns are cut only once."""

    def __init__(self, boxes: Value) -> None:
        self._edges, self._areas = [boxes.columns(edge) for edge in range(4)], areas(boxes)

    def shared(self, other: Value) -> Value:
        width, height = (
            op("Min", self._edges[axis + 2], other.columns(axis + 2))
            - op("Max", self._edges[axis], other.columns(axis))
            for axis in range(2)
        )
        return op("Relu", width) * op("Relu", height)

    def __call__(self, other: Value) -> Value:
        """The IoU."""
        shared = self.shared(other)
        return shared / (self._areas + areas(other) - shared)


def _band_means(features: Value, box: Value, bands: int) -> Value:
    """Bands x channels. A cell counts by the share of it that lies in the band."""
    limits = op("Shape", features)[[1, 0, 1, 0]].floats()
    corners = op("Min", op("Relu", box / float(CLASSIFIER_STRIDE)), limits)
    across, down = _shares(corners[0], corners[2], 1), _shares(corners[1], corners[3], bands)
    start, stop = op("Floor", corners[[1, 0]]).integers(), op("Ceil", corners[[3, 2]]).integers()
    cells = op("Slice", features, start, stop)
    return down @ op("Squeeze", across @ cells, [1])


def _shares(start: Value, stop: Value, parts: int) -> Value:
    """Parts x cells: the share of each equal part of a span that lies in each cell that the span meets."""
    cells, size = op("Range", op("Floor", start), op("Ceil", stop), 1.0), (stop - start) / float(parts)
    starts = start + size * np.arange(parts, dtype=float)[:, None]
    return op("Relu", op("Min", starts + size, cells + 1.0) - op("Max", starts, cells)) / size


def _with_row(table: Value, *values: Value) -> Value:
    return op("Concat", table, op("Concat", *(each.reshape(1, -1) for each in values), axis=1), axis=0)
