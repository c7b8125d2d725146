"""Running frame stages on a few photos: what a worker spends nearly all its time on."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import pyarrow as pa

from densedet.errors import PhotoError, UnavailableError
from densedet.media.pixels import Pixels
from densedet.pipeline.schedule import Task
from densedet.pipeline.sources import Entry, Read, Reader
from densedet.pipeline.stage import Frame, Row, Worker
from densedet.pipeline.store import Selection, stored_schema
from densedet.storage.containers import Address, PhotoReader
from densedet.storage.shards import rows_of
from densedet.threads import DaemonThreads, in_pool
from densedet.watch import beat


class Computed(NamedTuple):
    reads: list[Read]
    """For each photo, without its bytes."""
    tables: dict[str, pa.Table]
    """By stage: a row for each photo whose bytes could be had."""
    seconds: dict[str, float]
    files: dict[str, bytes]
    """As `Frame.files`."""


@dataclass(frozen=True)
class FrameTask(Task):
    entries: list[Entry]
    stages: tuple[str, ...]
    """Those that these photos lack, in order. Without any, the photos are only identified."""
    stored: dict[str, Selection]
    """Their other inputs, by stage."""
    reader: Reader | None
    """None if no stage needs pixels."""
    ignore_exif_rotation: bool = False

    @property
    def name(self) -> str:
        return self.entries[0].id + (f" and {len(self.entries) - 1} more" if len(self.entries) > 1 else "")

    def split(self) -> list[Self]:
        if len(self.entries) == 1:
            return []
        read = [(name, rows, rows.read()) for name, rows in self.stored.items()]
        return [
            replace(
                self, entries=[entry], stored={name: replace(own, table=table.take([row])) for name, own, table in read}
            )
            for row, entry in enumerate(self.entries)
        ]

    def portable(self) -> Self:
        stored = {name: rows.loaded() for name, rows in self.stored.items()}
        return replace(self, stored=stored, reader=self.reader and self.reader.portable(self.entries))

    def run(self, worker: Worker) -> Computed:
        stored = {name: list(rows_of(rows.read())) for name, rows in self.stored.items()}
        width = max((worker.stages[name].concurrency(worker) for name in self.stages), default=worker.cores)

        files: dict[str, bytes] = {}

        def compute(numbered: tuple[int, Read]) -> tuple[Read, dict[str, Row]]:
            number, read = numbered
            rows = {name: column[number] for name, column in stored.items()}
            return self._computed(worker, self.entries[number], read, rows, files)

        reads = enumerate(self._reads(worker, width))
        # Pixels stay on threads that last: glibc would keep tens of megabytes for each new one.
        if width == 1:
            photos = list(map(compute, reads))
        else:
            threads = worker.once(("threads", width), lambda: DaemonThreads(width))
            photos = list(in_pool(threads, compute, reads, 2 * width))
        tables = {
            name: pa.Table.from_pylist(
                [rows[name] | {"key": read.content} for read, rows in photos if read.content],
                stored_schema(worker.stages[name].columns),
            )
            for name in self.stages
        }
        return Computed([read for read, _ in photos], tables, worker.stopwatch.take(), files)

    def _reads(self, worker: Worker, width: int) -> Iterator[Read]:
        if self.reader is None:
            return (Read(content=entry.content) for entry in self.entries)
        # It lasts, so that this thread's next task goes on in a large row group from where this one ends.
        photos = worker.once(("photos", threading.get_ident()), PhotoReader)
        # Where other threads compute, this one is ahead of them already, which is enough for a disk.
        is_ahead = width > 1 and (self.entries[0].address or Address(self.reader.place)).file.is_local
        return self.reader.read(self.entries, photos, 0 if is_ahead else width)

    def _computed(
        self, worker: Worker, entry: Entry, read: Read, rows: dict[str, Row], files: dict[str, bytes]
    ) -> tuple[Read, dict[str, Row]]:
        beat()
        if read.error:
            return read, {}
        read = read.identified(entry)
        if entry.content not in (None, read.content):
            return Read(error="the file changed while the command ran"), {}
        frame = Frame(worker, read.content or "", rows.__getitem__)
        try:
            if self.reader:
                for_crops = any(worker.stages[name].cuts_crops for name in self.stages)
                frame.pixels = Pixels(read.data, unrotated=self.ignore_exif_rotation, for_crops=for_crops)
            for name in self.stages:
                rows[name] = _row(worker, name, frame)
        except UnavailableError as error:
            return Read(error=str(error)), {}
        files.update(frame.files)
        return read._replace(data=b""), rows


def _row(worker: Worker, stage: str, frame: Frame) -> Row:
    """A fault of the photo is its result. One of the moment is raised."""
    try:
        with worker.stopwatch(stage):
            return dict(worker.stages[stage].run(frame))
    except UnavailableError:
        raise
    except PhotoError as error:
        return {"error": str(error)}
