"""Every mistake with its boxes, in bounded memory."""

import tempfile
import weakref
from collections.abc import Iterator
from functools import cached_property
from typing import IO

import numpy as np

from densedet.boxes import Floats, areas_of
from densedet.evaluation.matching import Batch
from densedet.evaluation.mistakes import Mistakes, pick

ERROR = np.dtype(
    [
        ("photo", "i4"),
        ("kind", "i4"),
        ("predicted", "i4"),
        ("labelled", "i4"),
        ("score", "f8"),
        ("box", "f8", 4),
        ("true_box", "f8", 4),
    ]
)
"""A row of `Mistakes`. Where it has no detection or no label, that side's class is -1 and its numbers are NaN."""
HELD_BYTES = 32 << 20


class ErrorLog:
    """An aggregate. What is merged into it goes to a temporary file, beyond `HELD_BYTES`."""

    def __init__(self) -> None:
        self._held: dict[int, np.ndarray] = {}
        """By the number of the batch's first photo."""
        self._spooled: dict[int, tuple[int, int]] = {}
        """The same, as an offset and a number of bytes."""

    def add(self, batch: Batch, mistakes: Mistakes, first_photo: int) -> None:
        order = np.argsort(mistakes.photos, kind="stable")
        mistakes, errors = Mistakes(*(column[order] for column in mistakes)), np.empty(len(order), ERROR)
        errors["photo"], errors["kind"] = mistakes.photos + first_photo, mistakes.kinds
        errors["predicted"], errors["labelled"] = mistakes.classes(batch)
        errors["score"] = pick(batch.detections.scores, mistakes.detections, np.nan)
        errors["box"] = pick(batch.detections.boxes, mistakes.detections, np.nan)
        errors["true_box"] = pick(batch.targets.boxes, mistakes.labels, np.nan)
        self._held[first_photo] = errors

    def merge(self, other: "ErrorLog") -> None:
        for first, errors in other._parts():
            self._spooled[first] = self._file.seek(0, 2), errors.nbytes
            self._file.write(errors.view(np.uint8).data)

    def __iter__(self) -> Iterator[np.ndarray]:
        """Arrays of `ERROR`, in the photos' order. No array is empty, and no photo is in two."""
        return (errors for _, errors in self._parts() if len(errors))

    def _parts(self) -> Iterator[tuple[int, np.ndarray]]:
        for first in sorted(self._held | self._spooled):
            if first in self._held:
                yield first, self._held[first]
            else:
                offset, length = self._spooled[first]
                self._file.seek(offset)
                yield first, np.frombuffer(self._file.read(length), ERROR)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.SpooledTemporaryFile(HELD_BYTES)  # noqa: SIM115 - it lives as long as the log
        weakref.finalize(self, file.close)
        return file


def overlaps_of(errors: np.ndarray) -> Floats:
    """Each error's IoU of its detection and its label; NaN without either."""
    one, other = errors["box"], errors["true_box"]
    shared = (np.minimum(one[:, 2:], other[:, 2:]) - np.maximum(one[:, :2], other[:, :2])).clip(0).prod(axis=1)
    return np.asarray(shared / (areas_of(one) + areas_of(other) - shared))
