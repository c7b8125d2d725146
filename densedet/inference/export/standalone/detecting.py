"""`Predictor.detect` without its tiles, as ONNX operators. Sizes are a width and a height, in floats."""

from collections.abc import Callable

import numpy as np

from densedet.inference.export.standalone.expressions import Value, best_first, loop, op
from densedet.inference.export.standalone.merging import Predictions, Rows, areas, clustered, named, scored, suppressed
from densedet.inference.file import Card
from densedet.inference.predictor import MAX_PASSES, SIZING_BOXES, SIZING_NMS, SIZING_SCORE
from densedet.inference.scaling import (
    MAX_ENLARGEMENT,
    MAX_SWEEP,
    MAX_VIEW_PIXELS,
    NARROWEST,
    PANORAMA,
    STRIP,
    STRIP_HEIGHT,
    Scaling,
)
from densedet.inference.tiles import SIDE_STEP
from densedet.merge import Em
from densedet.nets.decoding import ANCHOR_FLOOR


def counted_boxes(photo: Value, network: Callable[[Value], Predictions], card: Card, threshold: float) -> Rows:
    size, em, classifier = op("Shape", photo)[[1, 0]].floats(), Em(), card.architecture.classifier
    floor = ANCHOR_FLOOR if getattr(card.architecture.head, "anchors", False) else em.min_objectness

    def one_pass(_: Value, view: Value, earlier: Value, *__: Value) -> tuple[Value, ...]:
        predictions = {name: batch[0] for name, batch in network(_pixels(photo, view)).items()}
        uncut, soft_iou = _candidates(predictions, floor)
        candidates = uncut._replace(boxes=_within(view, uncut.boxes))

        def counted(rows: Rows, least: float) -> Rows:
            if classifier:
                rows = named(rows, candidates.boxes, uncut, predictions, classifier.bands)
            return rows.where(rows.scores >= least)

        sure = counted(suppressed(scored(candidates, soft_iou, SIZING_NMS), SIZING_NMS, SIZING_SCORE), SIZING_SCORE)
        found = counted(clustered(scored(candidates, soft_iou, em), em, threshold), threshold)
        boxes = op("Min", found.boxes * _twice(size / view), _twice(size))
        following = _refit(size, view, sure.boxes, card.scaling)
        again = _differ(following, view) & _differ(following, earlier)
        return again, following, view, boxes, found.scores, found.labels

    short, long = size.reduce("Min"), size.reduce("Max")
    width, height = size[0], size[1]
    strip = op("Max", op("Div", STRIP_HEIGHT, height), op("Div", NARROWEST, width))
    other = op("Clip", long / short / PANORAMA, 1.0, MAX_SWEEP) / short
    first = _scaled(size, op("Where", height > width * STRIP, strip, other) * float(card.scaling.short_side))
    nothing = np.empty((0, 4)), np.empty(0), np.empty(0, np.int64)
    rows = Rows(*loop(MAX_PASSES, True, (first, first, *nothing), one_pass)[2:])
    return rows.take(best_first(rows.scores))


def _pixels(photo: Value, view: Value) -> Value:
    """The network's input."""
    shape = op("Concat", [1.0], view[[1, 0]], [3.0], axis=0).integers().reshape(4)  # Resize must know its length
    batch = op("Unsqueeze", photo, [0])
    picture = op("Resize", batch, None, None, shape, mode="linear", antialias=1, exclude_outside=1)
    padding = op("Mod", shape * [0, -1, -1, 0], SIDE_STEP)
    return op("Pad", picture, op("Concat", [0] * 4, padding, axis=0))


def _candidates(predictions: Predictions, floor: float) -> tuple[Rows, Value | None]:
    """With their objectness for a score, and their Soft-IoU if the head has one."""
    places = op("NonZero", predictions["objectness"] > floor)
    priors, objectness = places[0], op("GatherND", predictions["objectness"], op("Transpose", places))
    rows = Rows(predictions["boxes"][priors], objectness, places[1])
    return rows, predictions["soft_iou"][priors] if "soft_iou" in predictions else None


def _within(view: Value, boxes: Value) -> Value:
    """Boxes cut to the picture. Those that are centred outside it become empty."""
    centres = (boxes.columns([0, 1]) + boxes.columns([2, 3])) / 2.0
    inside = (centres.reduce("Min") >= 0.0) & ((centres - view).reduce("Max") < 0.0)
    return op("Where", inside.reshape(-1, 1), op("Min", op("Relu", boxes), _twice(view)), 0.0)


def _refit(size: Value, view: Value, sure: Value, scaling: Scaling) -> Value:
    padded = op("Concat", areas(sure), [np.inf], axis=0)  # so that no boxes have a median too
    side = op("Sqrt", padded[best_first(padded * -1.0)][sure.length() / 2])
    misfit = op("Or", side < float(scaling.smallest), side > float(scaling.largest)) & (sure.length() >= SIZING_BOXES)
    return op("Where", misfit, _scaled(size, view[0] / size[0] * float(scaling.ideal) / side), view)


def _scaled(size: Value, factor: Value) -> Value:
    most = op("Sqrt", op("Div", float(MAX_VIEW_PIXELS), size[0] * size[1]))
    return op("Max", op("Round", size * op("Min", factor, float(MAX_ENLARGEMENT), most)), 1.0)


def _differ(one: Value, other: Value) -> Value:
    return op("Abs", one - other).reduce("Sum") > 0.0


def _twice(size: Value) -> Value:
    return size[[0, 1, 0, 1]]
