"""Bringing a run up to date with its photos: the driver works out what the store lacks, and has it computed."""

import itertools
import math
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import TypeVar, cast

import pyarrow as pa

from densedet.boxes import Size
from densedet.errors import DensedetError, IncompleteError, InputError, OutageError, some_of
from densedet.media.images import Header
from densedet.pipeline.frame_tasks import Computed, FrameTask
from densedet.pipeline.publisher import Publisher
from densedet.pipeline.run import Run
from densedet.pipeline.schedule import GivenUp, Setup
from densedet.pipeline.sources import Entry, Source
from densedet.pipeline.stage import FrameStage, Stage, in_order
from densedet.pipeline.store import DamagedPartError, StoredTable
from densedet.pipeline.visits import Chain, VisitDriver
from densedet.pipeline.workers import Workers
from densedet.progress import bar, say, track
from densedet.storage.folders import ATTEMPT, size_of
from densedet.storage.photos import TARGET_COLUMNS
from densedet.threads import in_threads

Result = TypeVar("Result")
Pending = dict[tuple[str, ...], list[Entry]]
"""Photos, by the stages that they lack."""

TASK_PHOTOS = 64
"""The most that a task has for one core. With more, it has up to four times as many."""
_RESERVED = ("key", "id", "content", "address", "error", "metadata", *TARGET_COLUMNS)
FILE_COLUMNS = {"content": pa.string(), "header": pa.list_(pa.int32())}
"""The columns of the table that remembers each photo's content by its stamp, and a data set's photo's `Header`."""
_ARRIVED = {"arrived": pa.int64()}


class Driver:
    def __init__(self, run: Run, source: Source, stages: Sequence[Stage], workers: Workers) -> None:
        self._all = stages = in_order(stages)
        self._stages = [stage for stage in stages if isinstance(stage, FrameStage)]
        columns = Counter([*_RESERVED, *(name for stage in self._stages for name in stage.columns)])
        if repeated := [name for name, count in columns.items() if count > 1]:
            raise ValueError(f"a stage's column needs a name of its own, not {some_of(repeated)}")
        self._run, self._source, self._workers = run, source, workers
        workers.setup = Setup(stages, source.location.absolute(), run.folder.absolute() / ATTEMPT)
        self.seconds: dict[str, float] = defaultdict(float)
        """The workers' time, by step."""
        self._networked: set[str] = set()

    @property
    def reused(self) -> int:
        """The files whose result this command did not run the network for: it was stored, or a copy's."""
        files = {entry.file for entry in self._source.entries if not entry.error}
        return len(files - self._networked)

    def update(self, aggregate: Callable[[], Result]) -> Result:
        """Compute what the store lacks, then aggregate the run. Results that turn out damaged are computed again."""
        try:
            self._compute(verify=False)
            return aggregate()
        except DamagedPartError:
            say("Some stored results are damaged. They are computed again.")
            self._compute(verify=True)
            return aggregate()
        finally:  # what follows can use their memory
            self._run.tables.clear()

    def update_visits(self, chains: Sequence[Chain]) -> None:
        """For an aggregate to call, since the frames' results may tell which visits there are."""
        visits = VisitDriver(self._all, self._run.tables, self._workers, self.seconds)
        visits.update(chains)
        if not self._hides_photos:
            visits.prune(chains)
        self._workers.unload()

    def arrivals(self) -> dict[str, int]:
        """By content key, when a command of this run first had it, in milliseconds."""
        stored, now = self._run.tables["arrivals"], int(1000 * self._run.attempt.started.timestamp())
        keys = list(dict.fromkeys(entry.content for entry in self._source.entries if entry.content))
        if new := [{"key": key, "arrived": now} for key in keys if key not in stored]:
            stored.add(pa.Table.from_pylist(new, stored.schema))
        return dict(zip(keys, stored.select(keys).read(["arrived"])["arrived"].to_pylist(), strict=True))

    @property
    def _tables(self) -> dict[str, StoredTable]:
        """The frame stages'."""
        return {stage.name: self._run.tables[stage.name] for stage in self._stages}

    @property
    def _files(self) -> StoredTable:
        return self._run.tables["files"]

    @property
    def _hides_photos(self) -> bool:
        """Whether a folder or a file could not be listed, which may hold photos of the run."""
        return any(entry.id.endswith("/") for entry in self._source.entries)

    def _compute(self, *, verify: bool) -> None:
        entries = self._source.entries
        columns = {stage.name: stage.columns for stage in self._all} | {"files": FILE_COLUMNS, "arrivals": _ARRIVED}
        for name, own in columns.items():
            self._run.stored(name, own, verify=verify)
        self._source.keep_listing(self._run.stored)
        self._identify()
        faults = [*self._source.faults, *self._execute(self._pending())]
        if faults := list(dict.fromkeys(faults)):
            raise IncompleteError(f"The run is unfinished; what is done is kept. {some_of(faults)}")
        contents = [None if entry.error else entry.content for entry in entries]
        errors, addresses = [entry.error for entry in entries], [entry.address for entry in entries]
        self._run.write_inputs(self._source.tables(), contents, errors, addresses)
        if not self._hides_photos:
            self._prune()

    def _prune(self) -> None:
        """Remove what no photo uses: some results hold pixels."""
        entries = self._source.entries
        contents = {entry.content for entry in entries if entry.content}
        for table in (*self._tables.values(), self._run.tables["arrivals"]):
            table.keep_only(contents)
        self._files.keep_only({entry.stamp for entry in entries})
        self._run.remove_other_results()

    def _identify(self) -> None:
        """Find the content of each photo that may repeat another or a stored one. A worker hashes the rest as it reads.

        Only files of one size can be the same, so most new files are read just once. A container's photos are read
        twice only if the store has results that no photo is known to own, as after the container was written anew.
        """
        files = [entry for entry in self._source.entries if not entry.content and not entry.error]
        remembered = self._files.select([entry.stamp for entry in files]).read()
        for entry, content, header in zip(files, *(remembered[name].to_pylist() for name in FILE_COLUMNS), strict=True):
            entry.content = content and sys.intern(content)  # as the store's keys are
            entry.header = header and Header(Size(*header[:2]), header[2])
        if not (unknown := [entry for entry in files if not entry.content]):
            return
        stored = self._tables[self._stages[0].name].places.keys()
        sizes = Counter([*(entry.size for entry in files), *map(size_of, stored)])
        has_orphans = bool(stored - {entry.content for entry in files})
        suspects = [entry for entry in unknown if (has_orphans if entry.is_contained else sizes[entry.size] > 1)]
        if not suspects:
            return
        if suspects[0].is_contained:
            with closing(self._workers.run(list(self._tasks({(): suspects}, 0)), 0)) as finished:
                done = [(task, result) for task, result in finished if isinstance(result, Computed)]
            pairs = [
                pair for task, result in done for pair in zip(cast(FrameTask, task).entries, result.reads, strict=True)
            ]
        else:
            reads = in_threads(
                lambda entry: next(self._source.read([entry])).identified(entry)._replace(data=b""), suspects
            )
            pairs = list(zip(suspects, track(reads, "Recognising photos", len(suspects)), strict=True))
        for entry, read in pairs:
            entry.content, entry.error, entry.header = read.content, read.error, read.header
        if len(stamps := self._stamps(suspects)):
            self._files.add(stamps)

    def _stamps(self, entries: list[Entry]) -> pa.Table:
        """Rows for the table of files. A file whose size has changed since the listing is left out."""
        rows = [
            {
                "key": each.stamp,
                "content": each.content,
                "header": each.header and [*each.header.stored, each.header.orientation],
            }
            for each in entries
            if each.content and (each.is_contained or size_of(each.content) == each.size)
        ]
        return pa.Table.from_pylist(rows, self._files.schema)

    def _pending(self) -> Pending:
        """Each content is computed once."""
        pending, claimed, tables = defaultdict(list), set(), self._tables
        for entry in self._source.entries:
            lacking = tuple(name for name, table in tables.items() if entry.content not in table)
            if lacking and not entry.error and (entry.content is None or entry.content not in claimed):
                claimed.add(entry.content)
                pending[lacking].append(entry)
        return pending

    def _needs_pixels(self, names: tuple[str, ...]) -> bool:
        return not names or any(stage.needs_pixels for stage in self._stages if stage.name in names)

    def _tasks(self, pending: Pending, heavy: int) -> Iterator[FrameTask]:
        """They shrink toward the end, so that the workers finish together, but always keep a worker's cores busy."""
        if not (left := sum(map(len, pending.values()))):
            return
        workers, cores = self._workers.capacity(heavy)
        least, most = 1 if cores == 1 else 4 * cores, TASK_PHOTOS * min(cores, 4)
        for names, entries in pending.items():
            inputs = {each.name for stage in self._stages if stage.name in names for each in stage.inputs} - set(names)
            reader_of = self._source.reader if self._needs_pixels(names) else lambda _: None
            for reader, members in itertools.groupby(sorted(entries, key=Entry.order), reader_of):
                waiting = deque(members)
                while some := _taken(waiting, min(max(math.ceil(left / workers / 4), least), most)):
                    left -= len(some)
                    stored = {name: self._tables[name].select([entry.content for entry in some]) for name in inputs}
                    yield FrameTask(some, names, stored, reader, self._run.attempt.ignore_exif_rotation)

    def _execute(self, lacking: Pending) -> list[str]:
        """Returns why any tasks could not be done."""
        pending = [entry for entries in lacking.values() for entry in entries]
        total, faults = len(self._source.entries), []
        if 0 < len(pending) < total and any(table.places for table in self._tables.values()):
            say(f"Resuming: {total - len(pending):,} of {total:,} photos are done.")
        networked = {stage.name for stage in self._stages if stage.runs_network}
        heavy = sum(len(entries) for names, entries in lacking.items() if self._needs_pixels(names))
        with (
            closing(Publisher(self._run, self._source, pending)) as publisher,
            bar("Detecting", total, total - len(pending)) as progress,
            closing(self._workers.run(list(self._tasks(lacking, heavy)), heavy)) as finished,
        ):
            for task, result in finished:
                assert isinstance(task, FrameTask)
                if isinstance(result, DamagedPartError | OutageError | InputError):
                    raise result
                if isinstance(result, DensedetError):
                    faults.append(str(result))
                    continue
                self._accept(task, result, publisher)
                self._networked.update(entry.file for entry in task.entries if networked.intersection(task.stages))
                progress.advance(len(task.entries))
        self._fail_copies(pending)
        return faults

    def _accept(self, task: FrameTask, result: Computed | GivenUp, publisher: Publisher) -> None:
        if isinstance(result, GivenUp):
            task.entries[0].error = result.cause
            publisher.add(task.entries, {})
            return
        unhashed = [entry for entry in task.entries if not entry.content]
        for entry, read in zip(task.entries, result.reads, strict=True):
            entry.content, entry.header = entry.content or read.content, entry.header or read.header
            entry.error = read.error
        rows = {self._tables[name]: table for name, table in result.tables.items()}
        publisher.add(task.entries, rows | {self._files: self._stamps(unhashed)}, result.files)
        for step, seconds in result.seconds.items():
            self.seconds[step] += seconds

    def _fail_copies(self, pending: list[Entry]) -> None:
        """Where the one photo that stood for a content failed for the moment, its copies have no result either."""
        causes = {entry.content: entry for entry in pending if entry.error and entry.content}
        for entry in self._source.entries if causes else ():
            if (first := causes.get(entry.content or "")) and not entry.error:
                entry.error = f"it is a copy of {first.id}, which failed: {first.error}"


def _taken(waiting: deque[Entry], count: int) -> list[Entry]:
    """The first so many. If the last one's row group ends within as many more, they go too, so that it is read once."""
    some = [waiting.popleft() for _ in range(min(count, len(waiting)))]
    if some and some[-1].is_contained and not (len(waiting) > count and waiting[count].shard == some[-1].shard):
        while waiting and waiting[0].shard == some[-1].shard:
            some.append(waiting.popleft())
    return some
