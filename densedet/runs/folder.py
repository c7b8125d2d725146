"""A run's folder. Storage is the only record of progress."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property

import filelock
import pyarrow as pa
import pyarrow.parquet as pq

from densedet.errors import IncompleteError, InputError
from densedet.runs.results import Footer, PhotoResult, from_table
from densedet.runs.spec import Attempt, RunSpec
from densedet.runs.summary import Summary
from densedet.runs.tasks import Done
from densedet.storage.documents import claim, parse_document, read_document, write_document
from densedet.storage.location import Location
from densedet.storage.sets import shard_name
from densedet.threads import THREADS, in_threads

_SPEC, _ATTEMPT, _PREDICTIONS, _FOOTER = "run.json", "attempt.json", "predictions", b"densedet"
_LOCK = ".lock"


@dataclass(frozen=True)
class Run:
    folder: Location
    spec: RunSpec

    @classmethod
    def open(cls, folder: Location) -> "Run":
        if not (folder / _SPEC).is_file():
            raise InputError(f"{folder} is not a run: it has no {_SPEC}. Give the --out of `densedet eval`.")
        return cls(folder, read_document(RunSpec, folder / _SPEC))

    @classmethod
    @contextmanager
    def drive(cls, folder: Location, spec: RunSpec, attempt: Attempt) -> Iterator["Run"]:
        """Start or resume a run as its only driver. S3 offers no lock, so there the caller must see to that."""
        claim(folder, _SPEC, spec)
        lock = filelock.FileLock(str(folder / _LOCK), timeout=1)  # `status` holds it for an instant
        try:
            if folder.is_local:
                lock.acquire()
        except filelock.Timeout:
            raise InputError(f"Another densedet is working on {folder}. See `densedet status`.") from None
        try:
            write_document(folder / _ATTEMPT, attempt)
            yield cls(folder, spec)
        finally:
            lock.release()

    @property
    def report(self) -> Location:
        return self.folder / "report.html"

    @property
    def summary(self) -> Location:
        return self.folder / "results.json"

    def read_summary(self) -> Summary:
        if self.spec.audit_threshold is not None:
            raise InputError(
                f"{self.folder} is an audit. Its detections are in detections.csv there, and it has no scores."
            )
        if not self.summary.is_file():
            raise IncompleteError(f"{self.folder} is not finished. Run the command that made it again.")
        return read_document(Summary, self.summary)

    def has_driver(self) -> bool:
        if not self.folder.is_local or not (self.folder / _LOCK).is_file():
            return False
        try:
            with filelock.FileLock(str(self.folder / _LOCK), blocking=False):
                return False
        except OSError as error:  # a reader may lack the right to lock
            return isinstance(error, filelock.Timeout)

    def attempt(self) -> Attempt | None:
        return read_document(Attempt, self.folder / _ATTEMPT) if (self.folder / _ATTEMPT).is_file() else None

    @contextmanager
    def publisher(self, *, class_agnostic: bool) -> Iterator[Callable[[int, Done], None]]:
        """Publishes in threads, so that slow storage keeps no worker waiting. A failed write raises soon after."""
        writes: deque[Future[None]] = deque()
        with ThreadPoolExecutor(THREADS) as pool:

            def publish(shard: int, done: Done) -> None:
                writes.append(pool.submit(self.publish, shard, done, class_agnostic=class_agnostic))
                while writes and (writes[0].done() or len(writes) > 4 * THREADS):
                    writes.popleft().result()

            yield publish
            for write in writes:
                write.result()

    def publish(self, shard: int, done: Done, *, class_agnostic: bool) -> None:
        table = done.table
        outcomes = zip(table["id"].to_pylist(), table["error"].to_pylist(), strict=True)
        footer = Footer(
            run=self._fingerprint,
            shard=shard,
            photos=len(table),
            failed={photo: error for photo, error in outcomes if error},
            class_agnostic=class_agnostic,
            seconds=done.seconds,
            finished=datetime.now(UTC),
        )
        sink = pa.BufferOutputStream()
        marked = table.replace_schema_metadata({_FOOTER: footer.model_dump_json()})
        pq.write_table(marked, sink, compression="zstd", use_dictionary=False, write_page_checksum=True)
        self._file(shard).publish(memoryview(sink.getvalue()))

    def finished(self, *, check_contents: bool = False) -> dict[int, Footer]:
        """The shards that have a readable result of this run. The others are still to do."""
        present = set((self.folder / _PREDICTIONS).names())
        shards = [shard for shard in range(self.spec.set.shards) if shard_name(shard) in present]
        footers = in_threads(lambda shard: self._footer(shard, check_contents), shards)
        return {footer.shard: footer for footer in footers if footer}

    def results(self, *, class_agnostic: bool | None = None) -> Iterator[PhotoResult]:
        """Every photo's result in manifest order. Matches made with another `class_agnostic` are left out."""
        for shard in range(self.spec.set.shards):
            try:
                with self._opened(shard) as (file, footer):
                    table = file.read(use_threads=False)
            except (OSError, pa.ArrowException):
                raise IncompleteError(
                    f"{self._file(shard)} is missing or damaged. Run the same command again to finish the run."
                ) from None
            for result in from_table(table):
                yield result if footer.class_agnostic == class_agnostic else replace(result, matches=None)

    def _footer(self, shard: int, check_contents: bool) -> Footer | None:
        try:
            with self._opened(shard) as (file, footer):
                if check_contents:
                    file.read(use_threads=False)
                return footer
        except (OSError, pa.ArrowException):
            return None

    @contextmanager
    def _opened(self, shard: int) -> Iterator[tuple[pq.ParquetFile, Footer]]:
        with self._file(shard).open() as source, pq.ParquetFile(source, page_checksum_verification=True) as file:
            try:
                footer = parse_document(Footer, (file.metadata.metadata or {}).get(_FOOTER, b""), self._file(shard))
            except InputError as error:
                raise OSError(str(error)) from None
            if (footer.run, footer.shard, footer.photos) != (self._fingerprint, shard, file.metadata.num_rows):
                raise OSError(f"{self._file(shard)} belongs to another run or shard")
            yield file, footer

    def _file(self, shard: int) -> Location:
        return self.folder / _PREDICTIONS / shard_name(shard)

    @cached_property
    def _fingerprint(self) -> str:
        """Of the stored bytes, so that a later release, whose spec may have more fields, finds the same one."""
        return hashlib.sha256((self.folder / _SPEC).read_bytes()).hexdigest()
