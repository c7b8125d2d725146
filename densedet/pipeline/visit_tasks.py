"""Running visit stages, and the pair stages that they ask for, on a few visits."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple, Self

import pyarrow as pa

from densedet.pipeline.schedule import Task
from densedet.pipeline.stage import Frame, Keeper, PairStage, Row, Visit, VisitStage, Worker
from densedet.pipeline.store import Selection, stored_schema
from densedet.records import table_of
from densedet.storage.shards import rows_of
from densedet.watch import beat

RECALLED = "recalled"
_KEPT_FRAMES = 128
"""So many keep what pair stages have decoded of them."""
_KEPT_VISITS = 4
KEY_DIGITS = 32


class VisitSpec(NamedTuple):
    key: str
    """A hash of the other two, and of the key of the visit before."""
    contents: tuple[str, ...]
    facts: Any


def chain_of(visits: Iterable[tuple[tuple[str, ...], Any]]) -> list[VisitSpec]:
    """Visits that each follow the one before, from their frames' content keys and their facts."""
    chain, key = [], ""
    for contents, facts in visits:
        key = hashlib.sha256(repr((key, contents, facts)).encode()).hexdigest()[:KEY_DIGITS]
        chain.append(VisitSpec(key, contents, facts))
    return chain


def pair_key(first: str, second: str) -> str:
    return first[:KEY_DIGITS] + second[:KEY_DIGITS]


class Step(NamedTuple):
    visit: VisitSpec
    before: VisitSpec | None
    stages: tuple[str, ...]
    """Those that the visit lacks, in order."""

    @property
    def visits(self) -> list[VisitSpec]:
        return [self.before, self.visit] if self.before else [self.visit]


@dataclass(frozen=True)
class VisitTask(Task):
    steps: list[Step]
    stored: dict[str, Selection]
    """By stage: the rows of the steps' visits, of those before them, and of the frames and pairs of both."""
    history: list[VisitSpec]
    older: dict[str, Selection]
    """All visits of the steps' chains and, by stage, their rows and their frames'. Only the recalled ones are read."""
    threads: int

    @property
    def name(self) -> str:
        return f"Working on {len(self.steps):,} of the visits"

    def portable(self) -> Self:
        stored = {name: self._selection(name).loaded() for name in self.stored}
        return replace(
            self, stored=stored, history=[each for each in self.history if each.key in self._recalled], older={}
        )

    def run(self, worker: Worker) -> tuple[dict[str, pa.Table], dict[str, float]]:
        """The new rows by stage, and the seconds by stage."""
        new: dict[str, list[pa.Table]] = defaultdict(list)
        keeper, specs = Keeper(), {spec.key: spec for step in self.steps for spec in step.visits}
        specs |= {spec.key: spec for spec in self.history}

        def rows(name: str) -> dict[str, Any]:
            return keeper.once(name, partial(read, name))

        def read(name: str) -> dict[str, Any]:
            table = self._selection(name).read()
            each = _visit_rows(table) if isinstance(worker.stages[name], VisitStage) else rows_of(table)
            return {row["key"]: row for row in each}

        @lru_cache(_KEPT_FRAMES)
        def frame(content: str) -> Frame:
            return Frame(worker, content, lambda name: rows(name)[content])

        def pair(stage: PairStage, first: str, second: str) -> Row:
            if (key := pair_key(first, second)) not in rows(stage.name):
                beat()
                row = {"key": key, **stage.run(frame(first), frame(second))}
                new[stage.name].append(table := pa.Table.from_pylist([row], stored_schema(stage.columns)))
                [rows(stage.name)[key]] = rows_of(table)
            return dict(rows(stage.name)[key])

        @lru_cache(_KEPT_VISITS)
        def opened(key: str) -> Visit:
            _, contents, facts = specs[key]
            return Visit(
                worker, key, contents, facts, self.threads, frame, pair, lambda stage: rows(stage.name)[key], opened
            )

        for spec, before, names in self.steps:
            beat()
            visit = replace(opened(spec.key), before=opened(before.key)) if before else opened(spec.key)
            for stage in map(worker.stages.__getitem__, names):
                with worker.stopwatch(stage.name):
                    made = stage.run(visit)
                tables = {name: table_of(made[name], schema) for name, schema in stage.tables.items()}
                rows(stage.name)[spec.key] = tables
                new[stage.name].append(_visit_row(stage, spec.key, tables))
        tables = {name: pa.concat_tables(own).combine_chunks() for name, own in new.items()}
        return tables, worker.stopwatch.take()

    def _selection(self, name: str) -> Selection:
        return self.stored[name].joined(self.older[name], self._recalled) if name in self.older else self.stored[name]

    @cached_property
    def _recalled(self) -> set[str]:
        """The keys of those frames and of their visits."""
        lists = (each.read([RECALLED]) for each in self.stored.values() if RECALLED in each.schema.names)
        rows = (row for table in lists for own in table[RECALLED].to_pylist() for row in own)
        return {row[key] for row in rows for key in ("visit", "content")}


def _visit_row(stage: VisitStage, key: str, tables: Mapping[str, pa.Table]) -> pa.Table:
    """One row, in which each table is a list of structs."""
    lists = [
        pa.ListArray.from_arrays([0, len(each)], each.to_struct_array().combine_chunks()) for each in tables.values()
    ]
    return pa.table([[key], [None], *lists], schema=stored_schema(stage.columns))


def _visit_rows(table: pa.Table) -> Sequence[dict[str, Any]]:
    """Undoes `_visit_row` for each row."""
    return [
        {name: pa.Table.from_struct_array(table[name][row].values) for name in table.column_names[2:]} | {"key": key}
        for row, key in enumerate(table["key"].to_pylist())
    ]
