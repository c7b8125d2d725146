"""An exact, stable sort of any number of detections by score, in bounded memory."""

import tempfile
from collections.abc import Iterator
from typing import IO

import numpy as np

RECORD = np.dtype([("key", "f8"), ("hits", "i8"), ("ignored", "i8"), ("label", "i8")])
"""`key` is minus the score, so that ascending order is best first."""


class Ranking:
    """Sorted runs go to a temporary file whenever `capacity` records are waiting, and are merged on reading."""

    def __init__(self, capacity: int = 2_000_000) -> None:
        self._capacity = capacity
        self._waiting: list[np.ndarray] = []
        self._count = 0
        self._file: IO[bytes] | None = None
        self._runs: list[tuple[int, int]] = []

    def add(self, records: np.ndarray) -> None:
        self._waiting.append(records)
        self._count += len(records)
        if self._count >= self._capacity:
            self._spill()

    def drain(self) -> Iterator[np.ndarray]:
        """All records in chunks, best first. Equal scores keep the order in which they were added."""
        if self._file is None:
            yield _sorted(self._waiting)
            return
        self._spill()
        with self._file:
            yield from self._merged(self._file)

    def _spill(self) -> None:
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 - `drain` closes it
        start = self._runs[-1][1] if self._runs else 0
        self._file.write(_sorted(self._waiting).data)
        self._runs.append((start, start + self._count))
        self._waiting, self._count = [], 0

    def _merged(self, file: IO[bytes]) -> Iterator[np.ndarray]:
        block = max(self._capacity // len(self._runs), 1)
        cursors = [start for start, _ in self._runs]
        heads = [np.empty(0, RECORD)] * len(self._runs)
        while True:
            for run, (_, end) in enumerate(self._runs):
                if wanted := min(block - len(heads[run]), end - cursors[run]):
                    file.seek(cursors[run] * RECORD.itemsize)
                    heads[run] = np.concatenate(
                        [heads[run], np.frombuffer(file.read(wanted * RECORD.itemsize), RECORD)]
                    )
                    cursors[run] += wanted
            # Nothing still on disk comes before the earliest of the heads' last records.
            ends = [(head["key"][-1], run) for run, head in enumerate(heads) if len(head)]
            if not ends:
                return
            key, limiting = min(ends)
            cuts = [
                np.searchsorted(head["key"], key, "right" if run <= limiting else "left")
                for run, head in enumerate(heads)
            ]
            yield _sorted([head[:cut] for head, cut in zip(heads, cuts, strict=True)])
            heads = [head[cut:] for head, cut in zip(heads, cuts, strict=True)]


def _sorted(parts: list[np.ndarray]) -> np.ndarray:
    records = np.concatenate([np.empty(0, RECORD), *parts], dtype=RECORD)
    return records.take(np.argsort(records["key"], kind="stable"))
