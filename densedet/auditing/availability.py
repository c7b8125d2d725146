"""Which products are in stock at a visit, and which are out."""

from typing import ClassVar

from densedet.auditing.compare import Compare
from densedet.auditing.fuse import Fuse
from densedet.auditing.missing import NameGaps
from densedet.auditing.plan import CheckPlan
from densedet.auditing.stock import CountStock
from densedet.formats.retail.must_stock import MustStock
from densedet.pipeline.stage import Tables, Visit, VisitStage
from densedet.retail.products.availability import Availability, Evidence, availability
from densedet.retail.products.missing import NEIGHBOURS, Missing
from densedet.retail.products.stock import Stock
from densedet.retail.shelves.survey import HIDDEN


class CheckAvailability(VisitStage):
    name = "available"
    tables: ClassVar = {"products": Availability.schema()}
    chained = True

    fuse: Fuse
    compare: Compare
    stock: CountStock
    missing: NameGaps
    plan: CheckPlan | None
    must_stock: MustStock

    def run(self, visit: Visit) -> Tables:
        before = Availability.all_in(visit.before.results(self)["products"]) if visit.before else ()
        listed = self.must_stock.of(visit.facts.store, visit.facts.store_id)
        return {"products": list(availability(listed, {each.product: each for each in before}, self._evidence(visit)))}

    def _evidence(self, visit: Visit) -> Evidence:
        realogram, missing = self.fuse.of(visit), visit.results(self.missing)
        planned = visit.results(self.plan)["products"].to_pylist() if self.plan else []
        seen, unseen = (
            {name for gap in Missing.all_in(missing[table]) if gap.source != NEIGHBOURS for name in gap.facings}
            for table in ("gaps", "unseen")
        )
        facings, left = len(realogram.facings), {each for own in self.compare.recalled(visit) for each in own.facings}
        is_hidden = any(HIDDEN in photo.survey.flags for photo in realogram.photos.values())
        return Evidence(
            date=visit.facts.date,
            stock={each.product: each for each in Stock.all_in(visit.results(self.stock)["products"])},
            planned={row["product"]: row["statuses"] for row in planned},
            in_gaps=seen,
            in_unseen_gaps=unseen,
            unpictured={*self.must_stock.unpictured, *(self.plan.planogram.unpictured if self.plan else ())},
            seen_share=facings / max(facings + len(left), 1),
            is_clear=facings > 0 and visit.facts.is_whole and not is_hidden,
        )
