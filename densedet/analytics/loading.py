"""Filling the database from a run's store: the relations that `views/*.sql` start from."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from densedet.analytics.database import Database
from densedet.auditing.corrections import Placed
from densedet.auditing.plan import Plans
from densedet.formats.retail.catalog import Catalog
from densedet.formats.retail.planogram import Planogram
from densedet.pipeline.run import Run
from densedet.pipeline.stage import VisitStage
from densedet.pipeline.visit_tasks import VisitSpec
from densedet.pipeline.visits import Chain
from densedet.records import table_of
from densedet.retail.visits.roster import Roster
from densedet.threads import map_on_cores

_BATCH_PHOTOS = 1024
_TEXT, _COUNT, _REAL = pa.string(), pa.int64(), pa.float64()
_FACTS = ("product", "brand", "category", "gtin")
_PLANNED = {
    "shelf": _TEXT,
    "position": _TEXT,
    "product": _TEXT,
    "level": _COUNT,
    "tier": _COUNT,
    "left": _REAL,
    "right": _REAL,
}


def load_files(database: Database, roster: Roster, chains: Sequence[Chain]) -> None:
    """`files`, and `parts` with a row for each unit that the visit stages ran on: a visit, or a part of one."""
    visits = [(shop, visit) for shop, own in enumerate(roster.stores) for visit in own]
    parts = [
        {"visit": number, "shop": shop, "store": visit.store, "date": visit.date}
        for number, (shop, visit) in enumerate(visits)
        for _ in visit.parts()
    ]
    schema = pa.schema({"visit": _COUNT, "shop": _COUNT, "store": _TEXT, "date": pa.date32()})
    ends = pa.array([part is chain[-1] for chain in chains for part in chain])
    numbered = table_of(parts, schema).append_column("part", pa.array(range(len(parts))))
    database.add("parts", numbered.append_column("ends_chain", ends))
    files, visit_of = roster.files, {(visit.store, visit.date): number for number, (_, visit) in enumerate(visits)}
    texts = ("image", "file", "cut", "content", "status", "reason", "near_copy_of", "date_source")
    columns = {name: pa.array([getattr(file, name) for file in files], _TEXT) for name in texts}
    columns |= {name: pa.array([getattr(file.place, name) for file in files], _TEXT) for name in ("aisle", "bay")}
    columns["fits_pattern"] = pa.array([file.fits_pattern for file in files], pa.bool_())
    columns["visit"] = [visit_of[file.place.store, file.place.date] for file in files]
    database.add("files", pa.table(columns | {"position": np.arange(len(files))}))


def load_corrections(database: Database, corrections: Sequence[Placed]) -> None:
    """`corrections`, with a row for each of the file's."""
    rows = [
        {"line": row.line, "image": row.image, "box": row.box, "action": row.action, "value": row.value, "fault": fault}
        | ({"correction": own.id, "content": own.content} if own else {})
        for row, own, fault in corrections
    ]
    texts = dict.fromkeys(("image", "action", "value", "fault", "content"), _TEXT)
    database.add(
        "corrections",
        table_of(rows, pa.schema({"line": _COUNT, "correction": _COUNT, "box": pa.list_(_REAL), **texts})),
    )


def load_stage(
    database: Database, run: Run, stage: type[VisitStage], tables: list[str], parts: Sequence[VisitSpec]
) -> None:
    """Some of its tables, as `stage.table`, with each row's `part` and place `n`. They are empty if it did not run."""
    parts, stored = parts if stage.name in run.attempt.stages else (), run.stored(stage.name, stage.columns)

    def read(span: np.ndarray) -> list[pa.Table]:
        rows = stored.select([parts[part].key for part in span]).read(tables)
        return [_flattened(rows[table], span) for table in tables]

    batches = np.cumsum([len(part.contents) for part in parts]) // _BATCH_PHOTOS
    spans = np.split(np.arange(len(parts)), np.flatnonzero(np.diff(batches)) + 1)
    with ExitStack() as stack:
        empty = zip(tables, read(np.arange(0)), strict=True)
        adders = [stack.enter_context(database.adding(f"{stage.name}.{name}", rows.schema)) for name, rows in empty]
        for batch in map_on_cores(read, spans, min(len(spans), 2)):
            for add, rows in zip(adders, batch, strict=True):
                add(rows)


def _flattened(lists: pa.ChunkedArray, parts: np.ndarray) -> pa.Table:
    """The structs in a list for each of the parts, as rows."""
    lengths = pc.list_value_length(lists).to_numpy().astype(np.int32)
    places = np.arange(lengths.sum(), dtype=np.int32) - np.repeat(np.cumsum(lengths, dtype=np.int32) - lengths, lengths)
    rows = pa.Table.from_struct_array(pc.list_flatten(lists))
    return rows.append_column("part", pa.array(np.repeat(parts.astype(np.int32), lengths))).append_column(
        "n", pa.array(places)
    )


def load_products(
    database: Database, classes: Sequence[str], catalog: Catalog | None, planogram: Planogram | None
) -> None:
    """`classes`, `catalog` with products' facts, `unpictured`, and `planned` with the facings of each bay in use."""
    database.add("classes", pa.table({"labels": range(len(classes)), "class": pa.array(classes, _TEXT)}))
    database.add("unpictured", pa.table({"product": pa.array(planogram.unpictured if planogram else (), _TEXT)}))
    plans, used = planogram and Plans(planogram), set(database.column("SELECT DISTINCT number FROM plan.bays"))
    bays = [bay for bay, number in plans.numbers.items() if number in used] if plans else []

    def planned() -> Iterator[dict[str, Any]]:
        for bay in bays:
            assert plans
            left, right = bay.boxes[:, ::2].round(4).T.tolist()
            columns = bay.shelves, bay.positions, bay.products, bay.levels.tolist(), plans.layout(bay).tiers.tolist()
            facings = list(zip(*columns, left, right, strict=True))
            yield {"number": plans.numbers[bay], "bay": bay.label, "lowest": bay.levels.max(), "facings": facings}

    schema = pa.schema({"number": _COUNT, "bay": _TEXT, "lowest": _COUNT, "facings": pa.list_(pa.struct(_PLANNED))})
    database.add("planned", pa.Table.from_pylist(list(planned()), schema))
    names = {
        *database.column("SELECT product FROM stock.products UNION SELECT product FROM available.products"),
        *(name for bay in bays for name in bay.products),
    }
    found = {name: catalog.find(name) for name in names if name} if catalog else {}
    facts = [
        dict(zip(_FACTS, (name, each.brand, each.category, each.gtin), strict=True))
        for name, each in found.items()
        if each
    ]
    database.add("catalog", table_of(facts, pa.schema(dict.fromkeys(_FACTS, _TEXT))))
