"""Writing what workers return into the store, and the progress that `status` shows."""

import itertools
import math
import threading
import time
from collections import Counter, defaultdict, deque
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa

from densedet.pipeline.records import Progress
from densedet.pipeline.run import Run
from densedet.pipeline.sources import Entry, Source
from densedet.pipeline.store import StoredTable
from densedet.storage.documents import write_document
from densedet.storage.folders import PROGRESS
from densedet.threads import THREADS, in_threads

PUBLISH_EVERY_S = 1
PART_PHOTOS = 256
"""Results are published when this many wait, or that long has passed. A kill loses no more."""
LISTED_FAILURES = 1000


class Publisher:
    """Gathers results into parts, and writes them in threads, so that slow storage keeps no worker waiting."""

    def __init__(self, run: Run, source: Source, pending: list[Entry]) -> None:
        self._file, self._shards = run.folder / PROGRESS, source.shards - len(source.faults)
        self._left, self._photos = Counter(entry.shard for entry in pending), len(source.entries)
        self._failures = {entry.id: entry.error for entry in source.entries if entry.error}
        self._computed = 0
        self._entries: list[Entry] = []
        self._rows: dict[StoredTable, list[pa.Table]] = defaultdict(list)
        self._run = run
        self._files: dict[str, bytes] = {}
        self._threads = ThreadPoolExecutor(THREADS)
        self._writes: deque[Future[None]] = deque()
        self._lock = threading.Lock()
        self._published = -math.inf
        self._report([])

    def add(
        self, entries: list[Entry], rows: dict[StoredTable, pa.Table], files: dict[str, bytes] | None = None
    ) -> None:
        """Queue a task's rows. If an earlier write has failed, its error is raised here."""
        self._entries += entries
        self._files |= files or {}
        for table, added in rows.items():
            self._rows[table] += [added] if len(added) else []
        if len(self._entries) >= PART_PHOTOS or time.monotonic() - self._published >= PUBLISH_EVERY_S:
            self._flush()
        while self._writes and (self._writes[0].done() or len(self._writes) > 2 * THREADS):
            self._writes.popleft().result()

    def close(self) -> None:
        """Write all that waits. It is called after an interrupt too, so that no finished work is lost."""
        with self._threads:
            self._flush()
            for write in self._writes:
                write.result()

    def _flush(self) -> None:
        if self._entries:
            self._writes.append(self._threads.submit(self._publish, self._entries, self._rows, self._files))
            self._files = {}
            self._entries, self._rows, self._published = [], defaultdict(list), time.monotonic()

    def _publish(self, entries: list[Entry], rows: dict[StoredTable, list[pa.Table]], files: dict[str, bytes]) -> None:
        def write(path: str) -> None:
            (self._run.folder / path).publish(files[path], synced=False)  # what a power cut damages is made again

        list((map if self._run.folder.is_local else in_threads)(write, files))  # before the rows that they go with
        names = {entry.content: entry.id for entry in entries}
        failures: dict[str, str] = {}
        for table, added in rows.items():
            if added:
                table.add(part := pa.concat_tables(added))
                errors = zip(part["key"].to_pylist(), part["error"].to_pylist(), strict=True)
                failures |= {names[key]: error for key, error in errors if error}
        with self._lock:
            self._failures |= failures | {entry.id: entry.error for entry in entries if entry.error}
            self._report(entries)

    def _report(self, entries: list[Entry]) -> None:
        self._left -= Counter(entry.shard for entry in entries)
        self._computed += len(entries)
        progress = Progress(
            shards_done=self._shards - len(self._left),
            photos_done=self._photos - self._left.total(),
            computed=self._computed,
            failed=len(self._failures),
            failures=dict(itertools.islice(self._failures.items(), LISTED_FAILURES)),
        )
        write_document(self._file, progress)
