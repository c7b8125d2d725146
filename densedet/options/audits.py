"""The settings of a shelf audit, and of its review."""

from typing import Annotated

from pydantic import Field

from densedet.options.base import (
    Argument,
    Job,
    Option,
)
from densedet.options.catalogs import CatalogColumnsOption
from densedet.options.files import DateOrder, EncodingOption
from densedet.options.runs import PHOTOS, Detecting
from densedet.settings import Share
from densedet.storage.location import Location


class AuditJob(Detecting):
    images: Annotated[Location, PHOTOS]
    out: Annotated[Location, Option("The audit to write or bring up to date.", "RUN")]
    metadata: Annotated[Location | None, Option("image or folder, with store, aisle, bay and date.", "CSV")] = None
    encoding: EncodingOption = None
    pattern: Annotated[str | None, Option("The same from each photo's path, as in '{store}/{date}/*'.")] = None
    date_order: Annotated[DateOrder | None, Option("For dates like 01/02/2026.")] = None
    catalog: Annotated[Location | None, Option("Pictures of products, to name the facings after.", "DIR")] = None
    catalog_columns: CatalogColumnsOption = None
    planogram: Annotated[Location | None, Option("A plan to check: CSV, Excel, .psa or Azure's JSON.", "FILE")] = None
    planogram_columns: Annotated[
        str | None, Option("The plan's headings, as product=Title,shelf=Tier,facings=Qty.", "PAIRS")
    ] = None
    must_stock: Annotated[Location | None, Option("Products to stock: a product column, and any store.", "FILE")] = None
    count_threshold: Annotated[Share | None, Option("The least score that counts.", default="the model's")] = None
    gap_threshold: Annotated[
        float, Field(ge=0.2, le=1), Option("The least probability of a gap that is listed and counts as empty.")
    ] = 0.5
    overlays: Annotated[bool, Option("Also draw every photo at full size.")] = False


class ReviewJob(Job):
    run: Annotated[Location, Argument("A folder that `audit` wrote.", "RUN")]
    port: Annotated[int, Field(ge=0, le=65535), Option("The port on this machine.", default="a free one")] = 0
