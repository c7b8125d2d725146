"""What a visit found of each product."""

from typing import ClassVar

from densedet.auditing.compare import Compare
from densedet.auditing.fuse import Fuse
from densedet.pipeline.stage import Tables, Visit, VisitStage
from densedet.retail.products.stock import Stock, stock


class CountStock(VisitStage):
    name = "stock"
    tables: ClassVar = {"products": Stock.schema()}

    fuse: Fuse
    compare: Compare

    def run(self, visit: Visit) -> Tables:
        seen = set(visit.results(self.compare)["seen"]["facing"].to_pylist())
        return {"products": stock(self.fuse.of(visit), self.fuse.of(visit.before) if visit.before else None, seen)}
