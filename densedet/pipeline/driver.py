"""Bringing a run up to date with its photos: the driver works out what the store lacks, and has it computed."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import TypeVar

import pyarrow as pa

from densedet.errors import DensedetError, IncompleteError, InputError, OutageError, some_of
from densedet.pipeline.publisher import Publisher
from densedet.pipeline.run import Run
from densedet.pipeline.schedule import GivenUp
from densedet.pipeline.sources import Entry, Source
from densedet.pipeline.stage import Stage
from densedet.pipeline.store import DamagedPartError
from densedet.pipeline.tasks import Computed, StageTask
from densedet.pipeline.workers import Setup, Workers
from densedet.progress import bar, say, track
from densedet.storage.folders import ATTEMPT, size_of
from densedet.storage.photos import TARGET_COLUMNS
from densedet.threads import in_threads

Result = TypeVar("Result")

TASK_PHOTOS = 64
_RESERVED = ("key", "id", "content", "error", "metadata", *TARGET_COLUMNS)
FILE_COLUMNS = {"content": pa.string()}
"""The columns of the table that remembers each file's content, by its stamp."""


class Driver:
    def __init__(self, run: Run, source: Source, stages: Sequence[Stage], workers: Workers) -> None:
        """`stages` come after their inputs."""
        columns = Counter([*_RESERVED, *(name for stage in stages for name in stage.columns)])
        if repeated := [name for name, count in columns.items() if count > 1]:
            raise ValueError(f"a stage's column needs a name of its own, not {some_of(repeated)}")
        self._run, self._source, self._stages, self._workers = run, source, stages, workers
        workers.setup = Setup(stages, source.location.absolute(), run.folder.absolute() / ATTEMPT)
        self.seconds: dict[str, float] = defaultdict(float)
        """The workers' time, by step."""
        self._networked: set[str] = set()

    @property
    def reused(self) -> int:
        """The photos whose result this command did not run the network for: it was stored, or a copy's."""
        return sum(entry.id not in self._networked for entry in self._source.entries if not entry.error)

    def update(self, aggregate: Callable[[], Result]) -> Result:
        """Compute what the store lacks, then aggregate the run. Results that turn out damaged are computed again."""
        try:
            self._compute(verify=False)
            return aggregate()
        except DamagedPartError:
            say("Some stored results are damaged. They are computed again.")
        self._compute(verify=True)
        return aggregate()

    def _compute(self, *, verify: bool) -> None:
        entries = self._source.entries
        self._tables = {
            stage.name: self._run.stored(stage.name, stage.columns, verify=verify) for stage in self._stages
        }
        self._files = self._run.stored("files", FILE_COLUMNS, verify=verify)
        self._identify()
        tasks = list(self._tasks())
        faults = [*self._source.faults, *self._execute(tasks)]
        if faults := list(dict.fromkeys(faults)):
            raise IncompleteError(f"The run is unfinished; what is done is kept. {some_of(faults)}")
        contents = [None if entry.error else entry.content for entry in entries]
        self._run.write_inputs(self._source.tables(), contents, [entry.error for entry in entries])

    def _identify(self) -> None:
        """Find the content of each file that may repeat another or a stored one. A worker hashes the rest as it reads.

        Only files of one size can be the same, so most new files are read just once.
        """
        files = [entry for entry in self._source.entries if not entry.content and not entry.error]
        remembered = self._files.select([entry.stamp for entry in files]).read()["content"].to_pylist()
        for entry, content in zip(files, remembered, strict=True):
            entry.content = content
        if not (unknown := [entry for entry in files if not entry.content]):
            return
        sizes = Counter(entry.size for entry in files)
        sizes.update(map(size_of, self._tables[self._stages[0].name].places))
        suspects = [entry for entry in unknown if sizes[entry.size] > 1]
        reads = in_threads(lambda entry: self._source.reader(entry).read_file(entry)._replace(data=b""), suspects)
        for entry, read in zip(suspects, track(reads, "Recognising photos", len(suspects)), strict=True):
            entry.content, entry.error = read.content, read.error
        if len(stamps := self._stamps(suspects)):
            self._files.add(stamps)

    def _stamps(self, entries: list[Entry]) -> pa.Table:
        """Rows for the table of files. A file whose size has changed since the listing is left out."""
        read = (entry for entry in entries if entry.content and size_of(entry.content) == entry.size)
        rows = [{"key": entry.stamp, "content": entry.content} for entry in read]
        return pa.Table.from_pylist(rows, self._files.schema)

    def _tasks(self) -> Iterator[StageTask]:
        """Each content is computed once. Tasks shrink toward the end, so that the workers finish together."""
        pending, claimed = defaultdict(list), set()
        for entry in self._source.entries:
            lacking = tuple(name for name, table in self._tables.items() if entry.content not in table)
            if lacking and not entry.error and (entry.content is None or entry.content not in claimed):
                claimed.add(entry.content)
                pending[lacking].append(entry)
        left = sum(map(len, pending.values()))
        for names, entries in pending.items():
            stages = [stage for stage in self._stages if stage.name in names]
            inputs = {each.name for stage in stages for each in stage.inputs} - set(names)
            reader_of = self._source.reader if any(stage.needs_pixels for stage in stages) else lambda _: None
            for reader, members in itertools.groupby(entries, reader_of):
                while some := list(itertools.islice(members, min(math.ceil(left / 16), TASK_PHOTOS))):
                    left -= len(some)
                    stored = {name: self._tables[name].select([entry.content for entry in some]) for name in inputs}
                    yield StageTask(some, names, stored, reader, self._run.attempt.ignore_exif_rotation)

    def _execute(self, tasks: list[StageTask]) -> list[str]:
        """Returns why any tasks could not be done."""
        pending = [entry for task in tasks for entry in task.entries]
        total, faults = len(self._source.entries), []
        if 0 < len(pending) < total and any(table.places for table in self._tables.values()):
            say(f"Resuming: {total - len(pending):,} of {total:,} photos are done.")
        networked = {stage.name for stage in self._stages if stage.runs_network}
        heavy = sum(len(task.entries) for task in tasks if task.reader)
        with (
            closing(Publisher(self._run, self._source, pending)) as publisher,
            bar("Detecting", total, total - len(pending)) as progress,
            closing(self._workers.run(tasks, heavy)) as finished,
        ):
            for task, result in finished:
                assert isinstance(task, StageTask)
                if isinstance(result, DamagedPartError | OutageError | InputError):
                    raise result
                if isinstance(result, DensedetError):
                    faults.append(str(result))
                    continue
                self._accept(task, result, publisher)
                self._networked.update(entry.id for entry in task.entries if networked.intersection(task.stages))
                progress.advance(len(task.entries))
        self._fail_copies(pending)
        return faults

    def _accept(self, task: StageTask, result: Computed | GivenUp, publisher: Publisher) -> None:
        if isinstance(result, GivenUp):
            task.entries[0].error = result.cause
            publisher.add(task.entries, {})
            return
        unhashed = [entry for entry in task.entries if not entry.content]
        for entry, read in zip(task.entries, result.reads, strict=True):
            entry.content, entry.error = entry.content or read.content, read.error
        rows = {self._tables[name]: table for name, table in result.tables.items()}
        publisher.add(task.entries, rows | {self._files: self._stamps(unhashed)}, result.previews)
        for step, seconds in result.seconds.items():
            self.seconds[step] += seconds

    def _fail_copies(self, pending: list[Entry]) -> None:
        """Where the one photo that stood for a content failed for the moment, its copies have no result either."""
        causes = {entry.content: entry for entry in pending if entry.error and entry.content}
        for entry in self._source.entries if causes else ():
            if (first := causes.get(entry.content or "")) and not entry.error:
                entry.error = f"it is a copy of {first.id}, which failed: {first.error}"
