"""A photo's small copy, decoded."""

from functools import cached_property

import cv2
import numpy as np

from densedet.boxes import Flags, Floats
from densedet.multiview.features import TINT_STEP, TINT_UNIT, LocalFeatures


class SmallCopy:
    """Lengths are in its pixels."""

    def __init__(self, features: LocalFeatures) -> None:
        self.features, self.size = features, features.size
        self.grey = np.asarray(cv2.imdecode(np.frombuffer(features.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE))

    @cached_property
    def _occupied(self) -> np.ndarray:
        cells, objects = (
            np.zeros(self.features.tints.shape[:2], np.float32),
            self.features.objects[: self.features.clear],
        )
        for x1, y1, x2, y2 in ((objects + TINT_STEP // 2) // TINT_STEP).tolist():
            cells[y1:y2, x1:x2] = 1
        return np.asarray(cv2.blur(cells, (3, 3)))

    def tint_at(self, points: Floats) -> Floats:
        return _at(self.features.tints, points / TINT_STEP) / TINT_UNIT

    def occupied_at(self, points: Floats) -> Flags:
        return _at(self._occupied, points / TINT_STEP) > 0.6


def same_colours(tints: Floats, others: Floats) -> Flags:
    """Two flavours may differ in nothing else. A cast over the whole photo is allowed for."""
    differences = tints - others - np.median(tints - others, axis=0)
    strength = np.maximum(np.linalg.norm(tints, axis=1), np.linalg.norm(others, axis=1))
    return np.asarray(np.linalg.norm(differences, axis=1) < 0.15 + 0.5 * strength)


def _at(cells: np.ndarray, points: Floats) -> Floats:
    x, y = points.clip(0, np.subtract(cells.shape[1::-1], 1)).astype(int).T
    return np.asarray(cells[y, x])
