"""Signs that predictions were misread, or are of another scale than their labels.

A detector's best boxes mostly lie on labels. Where they do not, and would under another reading of the file, that
reading is shown. It is never taken unasked: choosing the reading with the best score would flatter the detector.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from densedet.boxes import Floats, Size, areas_of, beyond
from densedet.errors import InputError
from densedet.formats.box_file import BoxFile, Source
from densedet.formats.understood import Understood

_PHOTOS, _BOXES, _LABELS = 10, 20, 2000
"""The most photos that are sampled, and the most predictions and labels of each."""
_FITS = 0.5
"""The IoU from which a box lies on a label, and the share of such boxes from which a reading fits."""
_ENOUGH = 5
"""Fewer boxes may fit by chance."""


def check(
    labels: BoxFile,
    predictions: BoxFile,
    source: Source,
    entries: Mapping[int, int],
    rival_entries: Mapping[int, int] | None,
    sizes: Sequence[Size | None],
) -> Understood:
    """Refuse what is clearly wrong, and warn of what may be. `entries` gives each labelled photo's predictions."""
    warnings = _check_scale(predictions, source, entries, sizes)
    boxes = predictions.targets.boxes
    fit, sampled = _fit(labels, predictions, boxes, entries, sizes)
    if fit >= _FITS or not sampled:
        return Understood(warnings=warnings)

    option = source.option("columns")
    rivals = {
        f"{option} {columns}": _fit(labels, predictions, other(), entries, sizes)[0]
        for columns, other in predictions.rivals.items()
    }
    as_read = f"the columns in their usual order, which {option} can confirm"
    if rival_entries and (by_name := _fit(labels, predictions, boxes, rival_entries, sizes)[0]) >= max(
        [*rivals.values(), 0]
    ):
        rivals = {f"{source.option('format')} ultralytics, where image_id is the photo's name": by_name}
        as_read = f"{source.option('format')} coco, where image_id is the labels' id"
    best = max(rivals, key=rivals.__getitem__, default=None)
    if best and rivals[best] >= max(_FITS, 2 * fit):
        doubt = f"{source.place} can be read in two ways. With {as_read}, {fit:.0%} of its best boxes "
        doubt += f"lie on a label. With {best}, {rivals[best]:.0%} do."
        if sampled >= _ENOUGH or predictions.relative:
            raise InputError(f"{doubt} Pass the option that is right.")
        warnings += (doubt,)
    elif fit == 0 or (fit < 0.05 and sampled >= _BOXES):
        warnings += (
            f"Hardly any of the best predictions lies on a label. Check that {source.place} has the "
            "labels' scale, rotation and column order.",
        )
    return Understood(warnings=warnings)


def _check_scale(
    predictions: BoxFile, source: Source, entries: Mapping[int, int], sizes: Sequence[Size | None]
) -> tuple[str, ...]:
    if predictions.relative:
        return ()
    extents = np.full((len(predictions.photos), 2), np.inf)
    for photo, entry in entries.items():
        extents[entry] = sizes[photo] or np.inf
    boxes, extents = predictions.targets.boxes, extents.take(predictions.owners, axis=0)
    if not (outside := beyond(boxes, extents)).any():
        if (
            len(boxes)
            and (boxes[:, 2:] > 2 * boxes[:, :2]).all()
            and (spills := (boxes[:, 2:] > 1.1 * extents).any(axis=1)).any()
            and "x1,y1,x2,y2" in predictions.rivals
        ):
            raise InputError(
                f"{predictions.origin_of(int(spills.argmax()))}: the boxes all look like corners. "
                "COCO's bbox "
                f"is x, y, width, height. Pass {source.option('columns')} x1,y1,x2,y2 if they are corners, "
                "or x1,y1,width,height if not."
            )
        return ()
    row = int(outside.argmax())
    fault = (
        f"{predictions.origin_of(row)}: the box lies outside its photo of {extents[row, 0]:g} x {extents[row, 1]:g} "
        f"px, as do {outside.sum() - 1:,} more of {len(boxes):,}. Give predictions in pixels of the labelled photo."
    )
    if outside.mean() > 0.5:
        raise InputError(fault)
    return (fault,)


def _fit(
    labels: BoxFile, predictions: BoxFile, boxes: Floats, entries: Mapping[int, int], sizes: Sequence[Size | None]
) -> tuple[float, int]:
    """The share of a sample of the best `boxes` that lie on a label of any class, and the size of the sample."""
    hits = []
    counts = np.bincount(labels.owners, minlength=len(labels.photos))
    pairs = [(photo, entry) for photo, entry in entries.items() if counts[photo]]
    for photo, entry in pairs[:: max(len(pairs) // _PHOTOS, 1)]:
        scale = (*(sizes[photo] or (1, 1)),) * 2
        truth = labels.targets.boxes[labels.owners == photo] * (scale if labels.relative else 1)
        rows = np.flatnonzero(predictions.owners == entry)
        rows = rows if predictions.scores is None else rows[np.argsort(-predictions.scores[rows], kind="stable")]
        best = boxes[rows[: min(len(truth), _BOXES)]] * (scale if predictions.relative else 1)
        sides = np.minimum(best[:, None, 2:], truth[:, 2:]) - np.maximum(best[:, None, :2], truth[:, :2])
        shared = sides.clip(0).prod(axis=2)
        hits += (
            ((shared > 0) & (shared >= _FITS * (areas_of(best)[:, None] + areas_of(truth) - shared)))
            .any(axis=1)
            .tolist()
        )
    return sum(hits) / max(len(hits), 1), len(hits)
