"""What all mergers share: which candidates take part, how they are scored, and one class at a time."""

from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from densedet.boxes import Candidates, Detections, Floats, Ints, Size
from densedet.merge.naming import named
from densedet.settings import Settings, Share

Overlap = Annotated[float, Field(gt=0, le=1)]


class BaseMerger(Settings):
    name: str
    min_objectness: Share = 0.01
    soft_iou_share: Share = 0.5
    """A candidate's score is a geometric mean: 0 is objectness alone, 1 is Soft-IoU alone."""

    @property
    def key(self) -> str:
        """What a count threshold is filed under: the name, and each setting that is not its default."""
        changed = self.model_dump(exclude_defaults=True)
        return " ".join([self.name, *(f"{setting}={changed[setting]}" for setting in sorted(changed))])

    def __call__(self, candidates: Candidates) -> Detections:
        """The detections, in the candidates' frame. Classes do not compete, unless a classifier gave them."""
        if candidates.confidence is not None:
            return named(self(replace(candidates, labels=0 * candidates.labels, confidence=None)), candidates)
        boxes, scores, labels = candidates.boxes, self.scores(candidates), candidates.labels
        usable = (
            (candidates.objectness > self.min_objectness) & (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
        )
        parts = []
        for label in np.flatnonzero(np.bincount(labels[usable])):
            rows = best_first(np.flatnonzero(usable & (labels == label)), scores)
            merged, merged_scores = self.merge(boxes.take(rows, axis=0), scores[rows], candidates.frame)
            parts.append(Detections(merged, merged_scores, np.full(len(merged), label)))
        return Detections.joined(parts).best_first() if parts else Detections.of()

    def scores(self, candidates: Candidates) -> Floats:
        if candidates.soft_iou is None:
            return candidates.objectness
        return candidates.objectness ** (1 - self.soft_iou_share) * candidates.soft_iou**self.soft_iou_share

    @abstractmethod
    def merge(self, boxes: Floats, scores: Floats, frame: Size) -> tuple[Floats, Floats]:
        """Merge one class's boxes, of which there is at least one, best first. Returns boxes and scores."""


class NoMerger(BaseMerger):
    """Keep a detector's own boxes and scores. For detectors that give one box for each object."""

    name: Literal["none"] = "none"

    def merge(self, boxes: Floats, scores: Floats, frame: Size) -> tuple[Floats, Floats]:
        return boxes, scores


def best_first(rows: Ints, scores: Floats) -> Ints:
    """Sort rows by score in single precision, ties by row: one integer sort, much quicker than a stable argsort."""
    keys = rows - (scores[rows].astype(np.float32).view(np.int32).astype(np.int64) << 32)
    keys.sort()
    return keys & 0xFFFFFFFF
