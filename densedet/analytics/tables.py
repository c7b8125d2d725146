"""An audit's tables: the views of `views/*.sql`, with the columns that stages and the user's metadata add."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from densedet.analytics.database import Database, script
from densedet.analytics.files import remove_tables, write_table
from densedet.analytics.loading import load_files, load_products, load_stage
from densedet.audit.missing import NameGaps
from densedet.audit.plan import CheckPlan
from densedet.audit.stock import CountStock
from densedet.formats.retail.catalog import Catalog
from densedet.pipeline.run import Run
from densedet.pipeline.stage import FrameStage, Stage, VisitStage
from densedet.pipeline.visit_tasks import VisitSpec
from densedet.retail.visits.places import Located
from densedet.retail.visits.roster import Roster
from densedet.storage.location import Location

_SCRIPTS = ("shelves", "visits", "products")
_OPTIONAL: list[type[VisitStage]] = [CountStock, CheckPlan, NameGaps]
_SLICE_ROWS = 100_000


class AuditTables(Database):
    def __init__(self, names: Sequence[str], photos: int) -> None:
        super().__init__(photos)
        self.names = names

    def load(
        self,
        run: Run,
        stages: Sequence[Stage],
        roster: Roster,
        parts: Sequence[VisitSpec],
        located: Located,
        catalog: Catalog | None,
    ) -> None:
        """Read the store, and define the views. A stage that the audit does not have leaves its relations empty."""
        views = "\n".join(script("densedet.analytics", f"views/{name}.sql") for name in _SCRIPTS)
        self.empty()  # a load that met a damaged part is done again
        self._photos_up_to = np.cumsum([len(part.contents) for part in parts])
        self.understood = roster.understood
        load_files(self, roster, located)
        present = [type(stage) for stage in stages if isinstance(stage, VisitStage)]
        for kind in dict.fromkeys([*_OPTIONAL, *present]):
            if read := [table for table in kind.tables if f"{kind.name}.{table}" in views or table in kind.reported]:
                load_stage(self, run, kind, read, parts)
            views += "".join(f"CREATE VIEW {table} AS FROM reported('{kind.name}.{table}');" for table in kind.reported)
        planogram = next((stage.planogram for stage in stages if isinstance(stage, CheckPlan)), None)
        load_products(self, run.spec.model.classes, catalog, planogram)
        self.define(views)
        self._add_columns(run, roster, [stage for stage in stages if isinstance(stage, FrameStage) and stage.reported])

    def write(self, folder: Location) -> None:
        for name in self.names:
            write_table(folder, name, self.slices(name))
        remove_tables(folder, self.names)

    def length(self, name: str) -> int:
        return int(self.column(f"SELECT count(*) FROM {name}")[0])

    def slices(self, name: str) -> list[Callable[[], pa.Table]]:
        """Functions that each read a slice of a table's rows, in order. There is at least one."""
        photos = self._photos_up_to
        shares = np.linspace(0, photos[-1], math.ceil(self.length(name) / _SLICE_ROWS) + 1)[1:-1]
        spans = list(pairwise([0, *np.searchsorted(photos, shares, "right").tolist(), len(photos)]))

        def read(start: int, stop: int) -> pa.Table:
            table = self.table(f"FROM {name} WHERE _part >= {start} AND _part < {stop} ORDER BY _part, _n")
            columns = {key: table[key] for key in table.column_names if not key.startswith("_")}
            columns = {
                key: own.cast(pa.int64()) if pa.types.is_integer(own.type) else own for key, own in columns.items()
            }
            key, more = self._more.get(name, ("_n", {}))
            return pa.table(columns | {title: values.take(table[key]) for title, values in more.items()})

        return [partial(read, *span) for span in spans]

    def _add_columns(self, run: Run, roster: Roster, stages: Sequence[FrameStage]) -> None:
        """These stay out of SQL, in which names that differ only in case are one."""
        files, visits = roster.files, [visit for own in roster.stores for visit in own]
        counted = [file.content if file.status == "ok" else None for file in files]
        of_files, of_visits = dict[str, pa.Array](), dict[str, pa.Array]()
        for stage in stages:
            table = run.stored(stage.name, stage.columns).select(counted).read(list(stage.reported))
            of_files |= {name: table[name] for name in stage.reported}
        taken = {
            *of_files,
            *(
                key
                for name in ("photos", "visits", "stores")
                for key in self.table(f"FROM {name} LIMIT 0").column_names
            ),
        }
        facts = [{fact for file in visit.files for fact in file.place.others} for visit in visits]
        agreed = [
            {title: value for title, value in own if uses[title] == 1}
            for own in facts
            for uses in [Counter(title for title, _ in own)]
        ]
        for title in dict.fromkeys(title for file in files for title, _ in file.place.others):
            name = f"metadata_{title}" if title in taken else title
            of_files[name] = pa.array([dict(file.place.others).get(title) for file in files], pa.string())
            of_visits[name] = pa.array([own.get(title) for own in agreed], pa.string())
        self._more = {"photos": ("_n", of_files), "visits": ("_visit", of_visits), "stores": ("_visit", of_visits)}
