"""Signs that boxes were misread, or that predictions are of another scale than their labels.

A detector's best boxes mostly lie on labels. Where they do not, and would under another reading of the file, that
reading is shown. It is never taken unasked: choosing the reading with the best score would flatter the detector.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from densedet.boxes import Floats, Size, areas_of, beyond
from densedet.errors import InputError
from densedet.formats.labels.box_file import BoxFile, Source
from densedet.formats.parse_report import ParseReport

_PHOTOS, _BOXES = 10, 20
"""About how many photos are sampled, and the most predictions of each."""
_IOU = 0.5
"""From this, a box lies on a label."""
_FITS = 0.5
"""From this share of boxes on labels, a reading fits."""
_MISSES = 0.25
"""Under this share, it is about what chance gives on a full shelf."""
_ENOUGH = 5
"""Some of fewer boxes in pixels may fit by chance. That earns a warning, and only all of them fitting a refusal."""


def refuse_corners(file: BoxFile, source: Source, extents: Floats | None = None) -> None:
    """Corners written where a width and height belong make every box at least as large as its offset.

    `extents` has the width and height of each box's photo, where the file itself does not give them.
    """
    x1, y1, x2, y2 = file.targets.boxes.T
    if "x1,y1,x2,y2" not in file.orders or not (x2 > 2 * x1).all() or not (y2 > 2 * y1).all():
        return
    if extents is None:
        extents = np.array([photo.size or (np.inf, np.inf) for photo in file.photos]).reshape(-1, 2)[file.owners]
    crowded = np.bincount(file.owners)[file.owners] >= 20  # so many real boxes are never all that large
    if (telling := crowded | (x2 > 1.1 * extents[:, 0]) | (y2 > 1.1 * extents[:, 1])).any():
        raise InputError(
            f"{file.origin_of(int(telling.argmax()))}: the boxes all look like corners, not COCO's x, y, width, "
            f"height. Pass {source.option('columns')} x1,y1,x2,y2 if they are corners, or x1,y1,width,height if not."
        )


@dataclass(frozen=True)
class Overlay:
    """Predictions laid over their labels, whatever their classes."""

    labels: BoxFile
    predictions: BoxFile
    source: Source
    entries: Mapping[int, int]
    """Each labelled photo's entry among the predictions."""
    sizes: Sequence[Size | None]
    """Of the labelled photos."""

    def check(self, by_number: Mapping[int, int] | None) -> ParseReport:
        """Refuse what is clearly wrong, and warn of what may be. `by_number` is another reading of `entries`."""
        return ParseReport(warnings=(*self._check_scale(), *self._check_fit(by_number)))

    def _check_scale(self) -> list[str]:
        if self.predictions.relative:
            return []
        extents = np.full((len(self.predictions.photos), 2), np.inf)
        for photo, entry in self.entries.items():
            extents[entry] = self.sizes[photo] or np.inf
        extents = extents.take(self.predictions.owners, axis=0)
        if not (outside := beyond(self.predictions.targets.boxes, extents)).any():
            refuse_corners(self.predictions, self.source, extents)
            return []
        width, height = extents[row := int(outside.argmax())]
        fault = (
            f"{self.predictions.origin_of(row)}: the box lies outside its photo of {width:g} x {height:g} px. In all, "
            f"{outside.sum():,} of {len(outside):,} boxes do. Give predictions in pixels of the labelled photo."
        )
        if outside.mean() > 0.5:
            raise InputError(fault)
        return [fault]

    def _check_fit(self, by_number: Mapping[int, int] | None) -> list[str]:
        boxes, orders = self.predictions.targets.boxes, self.predictions.orders
        columns, format = self.source.option("columns"), self.source.option("format")
        fit, sampled = self._fit(boxes, self.entries)
        if fit >= _FITS or not sampled:
            return []

        rivals = [
            (self._fit(other(), self.entries)[0], f"{columns} {next(iter(orders))}", f"{columns} {order}")
            for order, other in orders.items()
        ]
        if by_number and not self.source.format:
            ways = f"{format} coco (image_id is the labels' id)", f"{format} ultralytics (it is the photo's name)"
            rivals.append((self._fit(boxes, by_number)[0], *ways))
        better, own, other = max(rivals, default=(0, "", ""))
        if better >= max(_FITS, 2 * fit):
            doubt = (
                f"{self.source.place} can be read in two ways. With {own}, {fit:.0%} of its best boxes lie on a label. "
                f"With {other}, {better:.0%} do. Pass the right one."
            )
            if sampled >= _ENOUGH or (sampled > 1 and better == 1) or self.predictions.relative:
                raise InputError(doubt)
            return [doubt]
        if fit < _MISSES:
            return [f"{fit:.0%} of the best boxes of {self.source.place} lie on a label. Check its scale and rotation."]
        return []

    def _fit(self, boxes: Floats, entries: Mapping[int, int]) -> tuple[float, int]:
        """The share of a sample of the best `boxes` that lie on a label, and the size of that sample."""
        labels, predictions, hits = self.labels, self.predictions, []
        counts = np.bincount(labels.owners, minlength=len(labels.photos))
        pairs = [(photo, entry) for photo, entry in entries.items() if counts[photo]]
        for photo, entry in pairs[:: max(len(pairs) // _PHOTOS, 1)]:
            truth = labels.corners(np.flatnonzero(labels.owners == photo), size := self.sizes[photo])
            rows = np.flatnonzero(predictions.owners == entry)
            if predictions.scores is not None:
                rows = rows[np.argsort(-predictions.scores[rows], kind="stable")]
            best = boxes[rows[: min(len(truth), _BOXES)]] * ((*size, *size) if size and predictions.relative else 1)
            sides = np.minimum(best[:, None, 2:], truth[:, 2:]) - np.maximum(best[:, None, :2], truth[:, :2])
            shared = sides.clip(0).prod(axis=2)
            unions = areas_of(best)[:, None] + areas_of(truth) - shared
            hits += ((shared > 0) & (shared >= _IOU * unions)).any(axis=1).tolist()
        return sum(hits) / max(len(hits), 1), len(hits)
