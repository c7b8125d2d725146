"""The pictures in an evaluation's report, kept beside the run's results so that its next report reads no photo."""

import hashlib
from collections.abc import Callable
from contextlib import suppress

import msgspec

from densedet import __version__
from densedet.pipeline.results import PhotoResult
from densedet.pipeline.run import Run
from densedet.storage.folders import STORE
from densedet.storage.sealing import sealed, unsealed

Jpegs = list[bytes]


class KeptPictures:
    """Only those of the latest report are kept, so a removed photo's pixels go with it. Threads may share one."""

    def __init__(self, run: Run) -> None:
        self._file, self._run = run.folder / STORE / "pictures.msgpack", run
        self._stored: dict[bytes, Jpegs] = {}
        self._used: dict[bytes, Jpegs] = {}
        with suppress(OSError):
            if body := unsealed(self._file.read_bytes()):
                self._stored = msgspec.msgpack.decode(body, type=dict[bytes, Jpegs])

    def of(self, result: PhotoResult, shown: bytes, draw: Callable[[], Jpegs | None]) -> Jpegs | None:
        """What `draw` gives for a photo, which `shown` must decide. None, for a photo not at hand, is not kept."""
        if not self._run.attempt.stages or not (content := result.row.get("content")):
            return draw()
        key = hashlib.sha256(f"{__version__} {content} {self._run.attempt.ignore_exif_rotation}".encode() + shown)
        if (jpegs := self._stored.get(key.digest()) or draw()) is not None:
            self._used[key.digest()] = jpegs
        return jpegs

    def save(self) -> None:
        if self._used != self._stored:
            self._file.publish(sealed(msgspec.msgpack.encode(self._used)))
