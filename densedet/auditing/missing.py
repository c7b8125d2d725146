"""Which products a visit's gaps lack."""

from collections import defaultdict
from typing import ClassVar

import pyarrow as pa

from densedet.auditing.compare import Compare
from densedet.auditing.fuse import Fuse
from densedet.auditing.plan import CheckPlan
from densedet.pipeline.stage import Tables, Visit, VisitStage
from densedet.retail.model import Change
from densedet.retail.products.missing import NEIGHBOUR, Missing, most_of, name_gaps


class NameGaps(VisitStage):
    name = "missing"
    thresholds = (NEIGHBOUR,)
    tables: ClassVar = {
        "gaps": Missing.schema(),
        "unseen": Missing.schema(),
        "changes": pa.schema({"product": pa.string(), "products": pa.list_(pa.string())}),
    }
    chained = True

    fuse: Fuse
    compare: Compare
    plan: CheckPlan | None

    def run(self, visit: Visit) -> Tables:
        compared, planned = visit.results(self.compare), defaultdict(list)
        for row in visit.results(self.plan)["in_gaps"].to_pylist() if self.plan else ():
            planned[row["gap"]].append(row["product"])
        tables = [visit.before.results(self)[name] for name in ("gaps", "unseen")] if visit.before else []
        earlier = {each.gap: each for table in tables for each in Missing.all_in(table)}
        gaps, products = name_gaps(self.compare.of(visit), Change.all_in(compared["changes"]), planned, earlier)
        unseen = [
            earlier[gap] for gap in dict.fromkeys(gap for each in self.compare.recalled(visit) for gap in each.gaps)
        ]
        changed = [{"product": most_of(names), "products": names} for names in products]
        return {"gaps": gaps, "unseen": unseen, "changes": changed}
