"""A run's folder: its spec, the record of its latest command, its photos, and its store."""

import atexit
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from densedet.errors import IncompleteError, InputError, PhotoError
from densedet.evaluation.summary import Summary
from densedet.pipeline import version1
from densedet.pipeline.records import Attempt, Progress, RunSpec
from densedet.pipeline.results import ADDRESS, DETECTION_COLUMNS, INPUTS, Chunk, PhotoResult, write_inputs
from densedet.pipeline.stage import Stage
from densedet.pipeline.store import DamagedPartError, StoredTable, reading_part
from densedet.progress import say
from densedet.storage.containers import Address, PhotoReader
from densedet.storage.documents import as_json, claim, is_document, read_document, require_same, write_document
from densedet.storage.folders import (
    ATTEMPT,
    CORRECTIONS,
    PROGRESS,
    REPORT_FILES,
    RUN_SPEC,
    STORE,
    content_key,
    read_file,
)
from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet, hash_names, is_set
from densedet.storage.shards import CONTENT

SUMMARY, REPORT = "results.json", "report.html"
VERDICTS = ("comparison.json", "comparison.md", "junit.xml")
COMPARISONS, VERDICTS_MARK = "comparisons", "verdicts.json"
"""Where verdicts against further baselines go, and what marks a folder as one of verdicts."""
_LOCK, _TURN = ".lock", f"{STORE}/.turn"
_RESULTS = re.compile("detect|digests|.*-[0-9a-f]{16}(-unrotated)?")
"""The names of the folders of results, of this release and of earlier ones."""


class BusyError(InputError):
    """Another command is the run's driver."""


@dataclass(frozen=True)
class Run:
    folder: Location
    spec: RunSpec

    @staticmethod
    def open(folder: Location, *, in_place: bool = False) -> "Run":
        """One of format version 1 is converted. Unless that must be `in_place`, a read-only one is read from a copy."""
        if not (folder / RUN_SPEC).is_file():
            raise InputError(f"{folder} is not a run: it has no {RUN_SPEC}. Give the --out of `eval` or `audit`.")
        if (spec := read_document(RunSpec, folder / RUN_SPEC)).format_version > 1:
            return Run(folder, spec)
        try:
            version1.convert(folder, folder)
        except OSError:
            if in_place:
                raise
            atexit.register(shutil.rmtree, copy := tempfile.mkdtemp(), ignore_errors=True)
            version1.convert(folder, folder := Location.of(copy))
        return Run.open(folder)

    @staticmethod
    @contextmanager
    def locked(
        folder: Location, spec: RunSpec, earlier_models: Collection[str] = (), *, is_brief: bool = False
    ) -> Iterator["Run"]:
        """Open or make a run, as its only driver. S3 offers no lock, so there the caller must see to that.

        A run by one of `earlier_models`, which are fingerprints, goes on with the model of `spec`. So does one with
        corrections, which belong to its folder. Other commands wait for a driver that `is_brief`, and refuse any other.
        """
        if _lost_its_spec(folder, spec):
            write_document(folder / RUN_SPEC, spec)
        elif not (folder / RUN_SPEC).is_file():
            claim(folder, RUN_SPEC, spec, beside=[CORRECTIONS] * (spec.kind == "audit"))
        run = Run.open(folder, in_place=True)._succeeded_by(spec, earlier_models)
        if not folder.is_local:
            yield run
            return
        import filelock

        lock = filelock.FileLock(str(folder / _LOCK), timeout=1)  # `status` holds it for an instant
        with ExitStack() as turn:
            turn.enter_context(filelock.FileLock(str(folder / _TURN)))
            try:
                lock.acquire()
            except filelock.Timeout:
                raise BusyError(f"Another densedet is working on {folder}. See `densedet status`.") from None
            try:
                if not is_brief:
                    turn.close()
                folder.remove_unfinished(recursive=True)
                yield Run.open(folder)._succeeded_by(spec, earlier_models)
            finally:
                lock.release()

    def _succeeded_by(self, spec: RunSpec, earlier_models: Collection[str]) -> "Run":
        """This run, for a command with this spec to work on. One with another model or merger is refused."""
        if spec.kind == self.spec.kind == "audit" and (self.folder / CORRECTIONS).is_file():
            return Run(self.folder, spec)
        model = spec.model if self.spec.model.sha256 in earlier_models else self.spec.model
        merger = spec.merger if version1.is_converted(self.folder) else self.spec.merger  # no result of it is reused
        require_same(spec, self.spec.model_copy(update={"model": model, "merger": merger}), self.folder)
        return self if spec == self.spec else Run(self.folder, spec)

    def has_driver(self) -> bool:
        import filelock

        if not self.folder.is_local or not (self.folder / _LOCK).is_file():
            return False
        try:
            with filelock.FileLock(str(self.folder / _LOCK), blocking=False):
                return False
        except OSError as error:  # a reader may lack the right to lock
            return isinstance(error, filelock.Timeout)

    def begin(self, attempt: Attempt) -> "Run":
        """From now until a new summary is written, the run is unfinished."""
        if (stored := read_document(RunSpec, self.folder / RUN_SPEC)).model != self.spec.model:
            say(f"{self.folder} was made by an earlier model. All its photos go through the new one.")
        if stored != self.spec:
            write_document(self.folder / RUN_SPEC, self.spec)
        version1.set_aside(self.folder)
        for name in (SUMMARY, PROGRESS):
            (self.folder / name).remove()
        self.remove_verdicts()
        write_document(self.folder / ATTEMPT, attempt)
        return Run(self.folder, self.spec)

    def remove_verdicts(self) -> None:
        """What `compare` wrote no longer holds once the run is scored again."""
        comparisons = self.folder / COMPARISONS
        for folder in (
            self.folder,
            *(comparisons / name for name in (comparisons.names() if comparisons.is_dir() else ())),
        ):
            if is_document(folder / VERDICTS[0], "baseline"):
                for name in (*[REPORT, VERDICTS_MARK] * (folder is not self.folder), *reversed(VERDICTS)):
                    (folder / name).remove()
                if folder is not self.folder:
                    (folder / REPORT_FILES).remove_all()
        comparisons.remove_empty_folders()

    def has_begun(self) -> bool:
        return (self.folder / ATTEMPT).is_file()

    @cached_property
    def attempt(self) -> Attempt:
        if not self.has_begun():
            raise self._unfinished()
        return read_document(Attempt, self.folder / ATTEMPT)

    def progress(self) -> Progress | None:
        try:
            return read_document(Progress, self.folder / PROGRESS)
        except (FileNotFoundError, InputError):
            return None

    @property
    def report(self) -> Location:
        return self.folder / REPORT

    @property
    def summary(self) -> Location:
        return self.folder / SUMMARY

    def read_summary(self) -> Summary:
        if self.spec.kind == "audit":
            raise InputError(
                f"{self.folder} is an audit. Its detections are in detections.csv there, and it has no scores."
            )
        if not self.summary.is_file():
            raise self._unfinished()
        return read_document(Summary, self.summary)

    def stored(self, name: str, columns: Mapping[str, pa.DataType], *, verify: bool = False) -> StoredTable:
        """A stage's results, under the fingerprint that the latest command gave it."""
        if verify or name not in self.tables:
            self.tables[name] = StoredTable(
                self.folder.absolute() / STORE / self._subfolder(name), columns, verify=verify
            )
        return self.tables[name]

    def remove_other_results(self) -> None:
        """Those of the stages and settings that the latest command did not have."""
        for name in set((self.folder / STORE).names()).difference(map(self._subfolder, self.attempt.stages)):
            if name == "pictures.msgpack":  # an earlier report's, which may show photos that are gone
                (self.folder / STORE / name).remove()
            elif _RESULTS.fullmatch(name):
                (self.folder / STORE / name).remove_all()

    def _subfolder(self, name: str) -> str:
        stage = self.attempt.stages.get(name) if "attempt" in vars(self) or self.has_begun() else None
        return f"{name}-{stage.fingerprint}" if stage else name

    def write_inputs(
        self,
        tables: Iterable[pa.Table],
        contents: Sequence[str | None],
        errors: Sequence[str | None],
        addresses: Sequence[Address | None] = (),
    ) -> None:
        """Record which photos the run is of now. `tables` are as `Source.tables` gives them."""
        first = 0

        def completed(table: pa.Table) -> pa.Table:
            nonlocal first
            span = slice(first, first := first + len(table))
            texts = [each and each.to_text() for each in addresses[span]] or [None] * len(table)
            own = {"error": errors[span], CONTENT.name: contents[span], ADDRESS.name: texts}
            columns = dict(zip(table.column_names, table.columns, strict=True))
            return pa.table(columns | {name: pa.array(values, pa.string()) for name, values in own.items()})

        write_inputs(self.folder, map(completed, tables))

    def ids(self) -> list[str]:
        """Each photo's name."""
        return [str(name) for group in self._input_groups("id") for name in group]

    def contents(self) -> list[str | None]:
        """Each photo's content key, where its bytes could be had."""
        return [key for group in self._input_groups(CONTENT.name) for key in group]

    def pixels_sha256(self) -> str | None:
        """A hash of all the photos' files, as a set's manifest has it. None if any could not be read."""
        if not self.attempt.stages:
            return self.attempt.inputs.pixels_sha256 or None
        contents = self.contents()
        return None if None in contents else hash_names([str(key).partition("-")[0] for key in contents])

    def chunks(self, stages: Sequence[type[Stage]] = ()) -> list[Chunk]:
        """Every photo's results, in order: those of the given stages, or else its detections."""
        wanted = {stage.name: stage.columns for stage in stages} or {"detect": DETECTION_COLUMNS}
        tables = [self.stored(name, columns) for name, columns in wanted.items()]
        chunks, first = [], 0
        for group, keys in enumerate(self._input_groups(CONTENT.name)):
            selections = [table.select(keys) for table in tables]
            if lacking := [each.folder for each in selections if each.places.count(None) > keys.count(None)]:
                raise DamagedPartError(f"A part of {lacking[0]}")
            chunks.append(Chunk(first, len(keys), self.folder.absolute() / INPUTS, group, selections))
            first += len(keys)
        return chunks

    def results(self, stages: Sequence[type[Stage]] = ()) -> Iterator[PhotoResult]:
        for chunk in self.chunks(stages):
            yield from chunk.read()

    def results_at(self, positions: Sequence[int], stages: Sequence[type[Stage]] = ()) -> list[PhotoResult]:
        results: dict[int, PhotoResult] = {}
        for chunk in self.chunks(stages):
            if wanted := [position for position in positions if 0 <= position - chunk.first < chunk.photos]:
                read = chunk.only(wanted).read()
                results |= {position: read.at(position) for position in wanted}
        return [results[position] for position in positions]

    def read_photo(self, result: PhotoResult) -> bytes:
        """A photo's bytes as the model got them. Raises `PhotoError` if they are no longer where they were."""
        from densedet.media.images import without_rotation

        if self.spec.kind == "score":
            raise PhotoError("the run was made without photos")
        try:
            if self._set:
                data = self._set.image_at(result.position)
            elif address := self._addresses[result.position]:
                data = self._photos.read(Address.from_text(address))
            else:
                data = read_file(self.attempt.source / result.row["id"])
        except (InputError, OSError, IndexError, pa.ArrowException) as error:
            raise PhotoError(str(error)) from None
        if not self._is_same_photo(result, data):
            raise PhotoError("the file has changed")
        return without_rotation(data) if self.attempt.ignore_exif_rotation else data

    def _is_same_photo(self, result: PhotoResult, data: bytes) -> bool:
        if not self.attempt.stages:  # a converted run
            return bool(self._set and self._set.manifest.pixels_sha256 == self.pixels_sha256())
        return bool(content_key(data) == result.row["content"])

    @cached_property
    def _set(self) -> PhotoSet | None:
        return PhotoSet.open(self.attempt.source) if is_set(self.attempt.source) else None

    @cached_property
    def _addresses(self) -> Sequence[str | None]:
        return [address for group in self._input_groups(ADDRESS.name) for address in group]

    @cached_property
    def _photos(self) -> PhotoReader:
        return PhotoReader()

    @cached_property
    def tables(self) -> dict[str, StoredTable]:
        """Those that `stored` has opened."""
        return {}

    def _input_groups(self, column: str) -> Iterator[list[str | None]]:
        """A column of the photos, by row group. One that an earlier release did not write is null."""
        with reading_part(self.folder / INPUTS) as file:
            for group in range(file.num_row_groups):
                table = file.read_row_group(group, [CONTENT.name, column], use_threads=False)
                is_old = column == ADDRESS.name and column not in table.column_names
                yield [None] * len(table) if is_old else table[column].to_pylist()

    def _unfinished(self) -> IncompleteError:
        return IncompleteError(f"{self.folder} is not finished. Run the command that made it again.")


def _lost_its_spec(folder: Location, spec: RunSpec) -> bool:
    """Whether a run's spec is missing, or a cut copy of this one. The store's fingerprints still name the model."""
    if is_document(folder / RUN_SPEC, "model") or not is_document(folder / ATTEMPT, "stages"):
        return False
    return not (folder / RUN_SPEC).is_file() or as_json(spec).startswith((folder / RUN_SPEC).read_bytes())
