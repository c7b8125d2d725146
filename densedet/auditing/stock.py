"""What a visit found of each product."""

from typing import ClassVar

from densedet.auditing.compare import Compare
from densedet.auditing.fuse import Fuse
from densedet.pipeline.stage import Tables, Visit, VisitStage
from densedet.retail.changes.spots import Fate
from densedet.retail.products.stock import STOCK, Stock, stock


class CountStock(VisitStage):
    name = "stock"
    thresholds = (STOCK,)
    tables: ClassVar = {"products": Stock.schema()}

    fuse: Fuse
    compare: Compare

    def run(self, visit: Visit) -> Tables:
        fates = Fate.all_in(visit.results(self.compare)["fates"])
        return {"products": stock(self.fuse.of(visit), self.compare.known(visit)[1], fates)}
