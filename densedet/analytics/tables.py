"""An audit's tables: the views of `views/*.sql`, with the columns that stages and the user's metadata add."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from densedet.analytics.added_columns import added_columns
from densedet.analytics.database import Database, script
from densedet.analytics.files import DECISIONS, remove_tables, write_table
from densedet.analytics.loading import load_corrections, load_files, load_products, load_stage
from densedet.auditing.availability import CheckAvailability
from densedet.auditing.corrections import Placed
from densedet.auditing.missing import NameGaps
from densedet.auditing.plan import CheckPlan
from densedet.auditing.stock import CountStock
from densedet.formats.retail.catalog import Catalog
from densedet.pipeline.run import Run
from densedet.pipeline.stage import Stage, VisitStage
from densedet.pipeline.visits import Chain
from densedet.retail.visits.roster import Roster
from densedet.storage.location import Location

_SCRIPTS = ("shelves", "visits", "plans", "products", "stores")
_OPTIONAL: list[type[VisitStage]] = [CountStock, CheckPlan, NameGaps, CheckAvailability]
"""An audit that lacks one of these has its relations all the same, but empty."""
_WITH_ADDED = ("photos", "visits", "stores")
_SLICE_ROWS = 100_000


class AuditTables(Database):
    def __init__(
        self,
        names: Sequence[str],
        run: Run,
        stages: Sequence[Stage],
        roster: Roster,
        chains: Sequence[Chain],
        catalog: Catalog | None,
        corrections: Sequence[Placed],
    ) -> None:
        """Reads the store, and defines the views. `names` are the tables that the audit writes."""
        super().__init__(len(roster.files))
        self.names, self.understood, parts = names, roster.understood, [part for chain in chains for part in chain]
        self._sizes_up_to = np.cumsum([1 + len(part.contents) for part in parts])
        self._lengths: dict[str, int] = {}
        try:
            load_files(self, roster, chains)
            load_corrections(self, corrections)
            self._load(run, stages, parts, catalog)
            taken = {key for name in _WITH_ADDED for key in self.table(f"FROM {name} LIMIT 0").column_names}
            self._of_files, self._of_visits = added_columns(run, stages, roster, taken)
        except BaseException:
            self.close()
            raise

    def write(self, folder: Location) -> None:
        for name in self.names:
            write_table(folder, name, self.slices(name))
        remove_tables(folder, self.names)

    def length(self, name: str) -> int:
        """Its number of rows. Counting them takes all of a view's joins, so it is done once."""
        if name not in self._lengths:
            [self._lengths[name]] = self.column(f"SELECT count(*) FROM {name}")
        return self._lengths[name]

    def slices(self, name: str) -> list[Callable[[], pa.Table]]:
        """Functions that each read a slice of a table's rows, in order. There is at least one."""
        shares = np.linspace(0, self._sizes_up_to[-1], math.ceil(self.length(name) / _SLICE_ROWS) + 1)[1:-1]
        cuts = [0, *np.searchsorted(self._sizes_up_to, shares, "right").tolist(), len(self._sizes_up_to)]
        return [partial(self._slice, name, *span) for span in pairwise(cuts)]

    def _slice(self, name: str, start: int, stop: int) -> pa.Table:
        table = self.table(f"FROM {name} WHERE _part >= {start} AND _part < {stop} ORDER BY _part, _n")
        fields = [each for each in table.schema if not each.name.startswith("_")]
        columns = {
            each.name: table[each.name].cast(pa.int64() if pa.types.is_integer(each.type) else each.type)
            for each in fields
        }
        if name in _WITH_ADDED:
            added, rows = (self._of_files, table["_n"]) if name == "photos" else (self._of_visits, table["_visit"])
            columns |= {title: values.take(rows) for title, values in added.items()}
        return pa.table(columns)

    def _load(self, run: Run, stages: Sequence[Stage], parts: Chain, catalog: Catalog | None) -> None:
        """Only the stages' tables that some view names are read."""
        views = "\n".join(
            script("densedet.analytics", f"views/{name}.sql")
            for name in _SCRIPTS + (DECISIONS,) * (DECISIONS in self.names)
        )
        for kind in dict.fromkeys([*_OPTIONAL, *(type(stage) for stage in stages if isinstance(stage, VisitStage))]):
            views += "".join(f"CREATE VIEW {table} AS FROM reported('{kind.name}.{table}');" for table in kind.reported)
            if read := [table for table in kind.tables if f"{kind.name}.{table}" in views]:
                load_stage(self, run, kind, read, parts)
        planogram = next((stage.planogram for stage in stages if isinstance(stage, CheckPlan)), None)
        load_products(self, run.spec.model.classes, catalog, planogram)
        self.define(views)
