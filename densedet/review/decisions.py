"""A review's hand on corrections.csv. The file is all that a review remembers, so it may be killed at any time."""

import uuid
from collections.abc import Sequence
from dataclasses import replace

import filelock

from densedet.errors import InputError
from densedet.formats.retail.corrections import CorrectionRow, fault_of, read_corrections, rewrite_corrections
from densedet.storage.folders import CORRECTIONS, STORE
from densedet.storage.location import Location


class Decisions:
    """Several threads and processes may each have one."""

    def __init__(self, run: Location, encoding: str | None) -> None:
        self.file, self._encoding = run / CORRECTIONS, encoding
        self._lock = filelock.FileLock(str(run / STORE / ".corrections"))
        self._read: tuple[str, list[CorrectionRow]] = "", []

    def begin(self) -> None:
        with self._lock:
            if not self.file.is_file():
                rewrite_corrections(self.file, self._encoding)

    def stamp(self) -> str:
        """It changes when the file does."""
        return self.file.described().stamp if self.file.is_file() else ""

    def rows(self) -> list[CorrectionRow]:
        """The same list until the file changes."""
        if (stamp := self.stamp()) != self._read[0]:
            self._read = stamp, read_corrections(self.file, self._encoding)
        return self._read[1]

    def add(self, rows: Sequence[CorrectionRow]) -> None:
        """As one decision, which is on the disk when this returns."""
        if fault := next(filter(None, map(fault_of, rows)), None):
            raise InputError(f"{fault}.")
        decision = f"d{uuid.uuid4().hex[:10]}"  # a spreadsheet would take some digits for a number
        with self._lock:
            rewrite_corrections(self.file, self._encoding, added=[replace(row, decision=decision) for row in rows])

    def undo(self, stroke: str) -> None:
        with self._lock:
            rewrite_corrections(self.file, self._encoding, undone=stroke)
