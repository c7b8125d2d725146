"""What a visit found of each product."""

from collections import Counter
from typing import ClassVar

from densedet.audit.compare import Compare
from densedet.audit.fuse import Fuse
from densedet.pipeline.stage import Tables, Visit, VisitStage
from densedet.retail.changes.compare import Comparison
from densedet.retail.products.stock import Stock, products_among, stock


class CountStock(VisitStage):
    name = "stock"
    tables: ClassVar = {"products": Stock.schema()}

    fuse: Fuse
    compare: Compare

    def run(self, visit: Visit) -> Tables:
        seen_before, seen_again = tuple[int, ...](), Counter[str | None]()
        for both in Comparison.all_in(visit.results(self.compare)["comparison"]):
            assert visit.before
            seen_before, seen_again = both.seen_before, products_among(self.fuse.of(visit.before), both.seen_again)
        return {"products": stock(self.fuse.of(visit), seen_before, seen_again)}
