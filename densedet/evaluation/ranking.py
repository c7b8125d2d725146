"""An exact sort of any number of detections, in bounded memory and split among workers.

Each worker sorts its own detections into a run. The driver keeps the runs, and cuts them into pages by class and score.
A page is then sorted on its own. The order is by class, then worst first: by rising score, and of equal scores the
later photo first, which is COCO's order read backwards.
"""

import itertools
import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedRandom

import numpy as np

from densedet.boxes import Ints

RECORD = np.dtype([("label", "i4"), ("photo", "i4"), ("score", "f8"), ("hits", "i8"), ("ignored", "i8")])
"""One detection. Arrays of them are kept as N x 4 `int64`, which NumPy moves faster; `fields` names the parts."""
PAGE_CLASSES = 256
"""The most classes in a page, which bounds the curves that a worker holds."""
_KEY = np.dtype([("label", "i4"), ("score", "f8"), ("minus_photo", "i4")])


def fields(records: Ints) -> np.ndarray:
    return records.view(RECORD)[:, 0]


def sort_records(records: Ints) -> Ints:
    """The sort is stable, so records of equal score must come with the later photo first."""
    named = fields(records)
    order = np.argsort(named["score"], kind="stable")
    if named["label"].any():
        order = order[np.argsort(named["label"][order], kind="stable")]
    return records.take(order, axis=0)


@dataclass
class _Run:
    first_photo: int
    length: int
    index: np.ndarray
    """The key of every `stride`-th record."""
    records: Ints | None
    """None once they are in the file, from `offset` bytes on."""
    offset: int = 0


class Ranking:
    """Sorted runs of records. Beyond `page_size` records, they lie in a temporary file."""

    def __init__(self, page_size: int = 400_000) -> None:
        self._page_size, self._stride = page_size, math.ceil(page_size / 3000)
        self._runs: list[_Run] = []
        self._length = 0
        self._file: BufferedRandom | None = None

    def add(self, records: Ints, first_photo: int) -> None:
        """Add the records of consecutive photos, the later photo first."""
        records = sort_records(records)
        self._keep(_Run(first_photo, len(records), _keys(records[:: self._stride]), records))

    def merge(self, other: "Ranking") -> None:
        """`other` has the same page size, and other photos."""
        for run in other._runs:
            records = other._read(run, 0, np.empty((run.length, 4), np.int64)) if run.records is None else run.records
            self._keep(_Run(run.first_photo, run.length, run.index, records))

    def page_count(self) -> int:
        return math.ceil(self._length / self._page_size)

    def pages(self, classes: int) -> Iterator[Ints]:
        """Every record, once. Each page follows the one before it in the order, and needs `sort_records`."""
        runs = sorted(self._runs, key=lambda run: -run.first_photo)
        bounds = self._bounds(classes)
        blocks = [np.searchsorted(run.index, bounds).tolist() for run in runs]
        cursors = [0] * len(runs)
        try:
            for page, bound in enumerate(bounds):
                # An index says only in which block the bound falls, so each run is read to that block's end.
                stops = [min(own[page] * self._stride, run.length) for run, own in zip(runs, blocks, strict=True)]
                records, filled = np.empty((sum(stops) - sum(cursors), 4), np.int64), 0
                for number, (run, stop) in enumerate(zip(runs, stops, strict=True)):
                    piece = self._read(run, cursors[number], records[filled : filled + stop - cursors[number]])
                    last_block = max(len(piece) - self._stride, 0)
                    taken = last_block + int(np.searchsorted(_keys(piece[last_block:]), bound))
                    cursors[number], filled = cursors[number] + taken, filled + taken
                if filled:
                    yield records[:filled]
        finally:
            if self._file:
                self._file.close()

    def _bounds(self, classes: int) -> np.ndarray:
        """The key before which each page ends: at quantiles of the indexes, and at every `PAGE_CLASSES`-th class."""
        labels = itertools.chain(range(PAGE_CLASSES, classes, PAGE_CLASSES), [classes])
        bounds = np.array([(label, -np.inf, 0) for label in labels], _KEY)
        if (pages := self.page_count()) > 1:
            sample = np.concatenate([run.index for run in self._runs])
            order = np.lexsort([sample["minus_photo"], sample["score"], sample["label"]])
            bounds = np.append(bounds, sample[order[np.arange(1, pages) * len(order) // pages]])
        return np.sort(bounds)

    def _keep(self, run: _Run) -> None:
        self._runs.append(run)
        self._length += run.length
        if len(self._runs) == 1 or self._length <= self._page_size:  # a worker's only run must stay fit to be sent
            return
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 - `pages` closes it
        for kept in self._runs:
            if kept.records is not None:
                kept.offset = self._file.seek(0, 2)
                self._file.write(kept.records.data)
                kept.records = None

    def _read(self, run: _Run, start: int, out: Ints) -> Ints:
        if run.records is not None:
            out[:] = run.records[start : start + len(out)]
        elif self._file and len(out):
            self._file.seek(run.offset + start * RECORD.itemsize)
            self._file.readinto(out.data)
        return out


def _keys(records: Ints) -> np.ndarray:
    named, keys = fields(records), np.empty(len(records), _KEY)
    keys["label"], keys["score"], keys["minus_photo"] = named["label"], named["score"], -named["photo"]
    return keys
