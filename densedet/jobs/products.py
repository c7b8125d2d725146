"""What an audit is told about products: the catalogue, named facings, the plan and the must-stock list."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from densedet.analytics.files import PLAN_TABLES
from densedet.formats.parse_report import ParseReport
from densedet.formats.retail.catalog import Catalog, read_catalog
from densedet.formats.retail.corrections import CorrectionRow
from densedet.formats.retail.must_stock import MustStock, read_must_stock
from densedet.formats.retail.planogram import Planogram, read_planogram
from densedet.formats.retail.product_names import ProductNames, spellings
from densedet.options.audits import AuditJob
from densedet.recognition.gallery import Gallery
from densedet.recognition.references import References, load_references
from densedet.retail.visits.places import Place


@dataclass(frozen=True)
class KnownProducts:
    catalog: Catalog | None
    planogram: Planogram | None
    references: References | None
    named: bool
    """Whether facings get names: from the references, or else from a detector's several classes."""
    must_stock: MustStock = field(default_factory=MustStock)
    understood: ParseReport = field(default_factory=ParseReport)
    spelled: Mapping[str, str] = field(default_factory=dict)
    """Each name in the corrections, as the audit spells it."""

    @classmethod
    def read(
        cls, job: AuditJob, classes: Sequence[str], places: Iterable[Place], corrections: Iterable[CorrectionRow]
    ) -> Self:
        catalog = read_catalog(job.catalog, job.encoding, job.catalog_columns) if job.catalog else None
        spelled, pictures = spellings((row.product for row in corrections), catalog, classes), catalog
        if spelled and (len(classes) == 1 or (catalog and catalog.stamps)):
            catalog = (catalog or Catalog(job.out, {})).with_confirmed(spelled.values())
        stores = {(place.store, place.store_id) for place in places} or {(None, None)}
        planogram = read_planogram(job.planogram, catalog, classes, job.encoding, stores, job.planogram_columns)
        must_stock, understood = MustStock(), ParseReport()
        if job.must_stock:
            must_stock, understood = read_must_stock(
                job.must_stock, ProductNames(catalog, classes), job.encoding, stores
            )
        understood = planogram.understood | understood if planogram else understood
        references = load_references(catalog, classes) if pictures else None
        if catalog and not pictures:
            references = References(catalog, Gallery())
        named = references is not None or len(classes) > 1
        return cls(catalog, planogram, references, named, must_stock, understood, spelled)

    @property
    def tables(self) -> list[str]:
        """Those that the audit has beyond every audit's."""
        branded = self.catalog is not None and any(product.brand for product in self.catalog.products.values())
        return (
            ["products", "availability", *["brands"] * branded, *PLAN_TABLES * bool(self.planogram)]
            if self.named
            else []
        )
