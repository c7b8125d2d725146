"""Runs as 0.3.0 stored them: a file of results for each shard of a set. They are read where they lie."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from densedet.evaluation.scorer import BATCH_PHOTOS
from densedet.merge import Em
from densedet.pipeline.records import Attempt, Inputs, Progress, RunSpec
from densedet.pipeline.results import Chunk, PhotoResult
from densedet.pipeline.run import SUMMARY, Run
from densedet.pipeline.sources import Source
from densedet.pipeline.stage import Stage
from densedet.pipeline.store import DamagedPartError
from densedet.progress import say
from densedet.settings import Settings
from densedet.storage.documents import read_document, require_same, write_document
from densedet.storage.folders import ATTEMPT, OVERLAYS, RUN_SPEC
from densedet.storage.location import Location
from densedet.storage.sets import shard_name
from densedet.threads import in_threads

ARCHIVE = "before-0.4"
"""Where such a run is moved, whole, when its folder is used for new work."""
_FOLDERS = ("predictions", "listing")


@dataclass(frozen=True)
class _Shards(Chunk):
    shards: tuple[Location, ...] = ()

    def _table(self) -> pa.Table:
        table = pa.concat_tables(_read(shard, whole=True)[1] for shard in self.shards)
        return table.append_column("content", pa.nulls(len(table), pa.string()))


class _Attempt1(Settings):
    format_version: int = 1
    densedet: str
    started: datetime
    set: Location
    model: str


@dataclass(frozen=True)
class Run1(Run):
    successor: RunSpec | None = None
    """The spec of the command that is working on it."""

    def continued_by(self, spec: RunSpec) -> Run:
        """What was the default merger then counts as today's."""
        merger = Em() if (self.spec.merger, spec.merger) == (Em(rounds=1), Em()) else self.spec.merger
        stored = self.spec.model_copy(update={"format_version": spec.format_version, "merger": merger})
        require_same(spec, stored, self.folder)
        return Run1(self.folder, self.spec, spec)

    def begin(self, attempt: Attempt) -> Run:
        """These results do not say what precision or code made them, so they cannot join the store."""
        assert self.successor, "only a locked run begins"
        say(f"This run is from an earlier densedet. It is kept in {self.folder / ARCHIVE}, and made again.")
        folders = [name for name in _FOLDERS if (self.folder / name).is_dir()]
        results = [f"{name}/{file.path}" for name in folders for file in (self.folder / name).walk()]
        beside = [name for name in self.folder.names() if (self.folder / name).is_file() and not name.startswith(".")]
        for name in (*results, *beside):
            (self.folder / ARCHIVE / name).publish((self.folder / name).read_bytes())
        for file in list((self.folder / OVERLAYS).walk()) if (self.folder / OVERLAYS).is_dir() else ():
            (self.folder / OVERLAYS / file.path).move_to(self.folder / ARCHIVE / OVERLAYS / file.path)
        for name in (SUMMARY, ATTEMPT):
            (self.folder / name).remove()
        write_document(self.folder / RUN_SPEC, self.successor)
        for name in results:
            (self.folder / name).remove()
        for name in (*folders, OVERLAYS):
            (self.folder / name).remove_empty_folders()
        return Run(self.folder, self.successor).begin(attempt)

    @cached_property
    def attempt(self) -> Attempt:
        if not self.has_begun():
            raise self._unfinished()
        stored = read_document(_Attempt1, self.folder / ATTEMPT)
        inputs = Inputs(**{key: self._identity[key] for key in Inputs.model_fields})
        described = stored.model_dump(include={"densedet", "started", "model"})
        return Attempt(**described, source=stored.set, inputs=inputs)

    def progress(self) -> Progress | None:
        if not (footers := [footer for footer in self._footers if footer]):
            return None
        failures = {photo: cause for footer in footers for photo, cause in footer["failed"].items()}
        ends = [datetime.fromisoformat(footer["finished"]) for footer in footers]
        return Progress(
            updated=max(ends),
            shards_done=len(footers),
            photos_done=sum(footer["photos"] for footer in footers),
            computed=sum(each["photos"] for each, end in zip(footers, ends, strict=True) if end > self.attempt.started),
            failed=len(failures),
            failures=failures,
        )

    def is_final_for(self, source: Source) -> bool:
        """A finished and undamaged run of this very set stays the baseline that it was."""
        try:
            return self._identity["sha256"] == source.fingerprint and all(chunk.read() for chunk in self.chunks())
        except DamagedPartError:
            return False

    def contents(self) -> list[str | None]:
        return []

    def pixels_sha256(self) -> str | None:
        return self._identity["pixels_sha256"] or None

    def chunks(self, stages: Sequence[Stage] = ()) -> list[Chunk]:
        chunks: list[Chunk] = []
        first, photos, shards = 0, 0, []
        for index, footer in enumerate(self._footers):
            if footer is None:
                raise DamagedPartError(self._shard(index))
            photos += footer["photos"]
            shards.append(self._shard(index))
            if photos >= BATCH_PHOTOS or index == len(self._footers) - 1:
                chunks.append(_Shards(first, photos, self.folder, 0, [], shards=tuple(shards)))
                first, photos, shards = first + photos, 0, []
        return chunks

    def _is_same_photo(self, result: PhotoResult, data: bytes) -> bool:
        return bool(self._set and self._set.manifest.pixels_sha256 == self.pixels_sha256())

    @cached_property
    def _identity(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / RUN_SPEC).read_bytes())["set"])

    @cached_property
    def _footers(self) -> list[dict[str, Any] | None]:
        """For each shard that has a readable result of this run."""
        run = hashlib.sha256((self.folder / RUN_SPEC).read_bytes()).hexdigest()

        def footer_of(index: int) -> dict[str, Any] | None:
            try:
                footer, _ = _read(self._shard(index), whole=False)
            except DamagedPartError:
                return None
            return footer if (footer["run"], footer["shard"]) == (run, index) else None

        return list(in_threads(footer_of, range(self._identity["shards"])))

    def _shard(self, index: int) -> Location:
        return self.folder.absolute() / "predictions" / shard_name(index)


def _read(shard: Location, *, whole: bool) -> tuple[dict[str, Any], pa.Table]:
    """A result file's footer and its rows, which have no columns unless it is read `whole`."""
    try:
        with shard.open() as source, pq.ParquetFile(source, page_checksum_verification=True) as file:
            footer = json.loads(file.metadata.metadata[b"densedet"])
            return footer, file.read(None if whole else [], use_threads=False).replace_schema_metadata()
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException):
        raise DamagedPartError(shard) from None
