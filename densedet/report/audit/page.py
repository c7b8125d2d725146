"""What an analyst gets from an audit: report.html, the folder of files beside it, and the workbook.

The page is of bounded size, and works alone: it holds as much of its data and pictures as a mail can carry, the
emptiest stores' first. The rest lies in the folder, and is loaded when it is looked at.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import Any

import pyarrow as pa

from densedet.analytics.database import script
from densedet.analytics.summary import Audited
from densedet.analytics.tables import AuditTables
from densedet.errors import PhotoError
from densedet.formats.retail.catalog import Catalog
from densedet.pipeline import previews
from densedet.pipeline.run import Run
from densedet.report.audit import parts
from densedet.report.audit.overview import Overview, counted
from densedet.report.audit.pictures import Previews, crop, thumbnails
from densedet.report.audit.workbook import WORKBOOK, write_workbook
from densedet.report.page_data import PageData, as_json, packed
from densedet.report.templating import TEMPLATES

FIRST_GAPS = 12
EMBEDDED_DATA_BYTES = {"lists": 2_300_000, "boxes": 1_200_000, "subjects": 500_000, "names": 300_000}
_SCRIPTS = (
    *("data", "address", "charts", "refill", "products", "availability", "plan", "photos"),
    *("pages", "search", "router"),
)
_IN_INDEX = {
    "trend": "trend",
    "subjects": "subjects ORDER BY subject",
    "leader_shares": "leader_shares",
    "leader_trend": "subject_trend SEMI JOIN leaders USING (subject) ORDER BY ALL",
}
_NAMED = 10


def write_report(run: Run, tables: AuditTables, audited: Audited, catalog: Catalog | None) -> None:
    """The page and the workbook, side by side."""
    pictures = Previews(run, tables)
    for name in ("page.sql", "trends.sql"):
        tables.define(script("densedet.report.audit", name))
    pictures.update()
    overview = Overview.of(tables)
    notices = list(_notices(tables, overview, audited))
    with ThreadPoolExecutor(1) as beside:
        workbook = beside.submit(write_workbook, run.folder / WORKBOOK, tables, overview, notices)
        _write_page(run, tables, overview, pictures, notices, audited.count_threshold, catalog)
        workbook.result()


def _write_page(
    run: Run,
    tables: AuditTables,
    overview: Overview,
    pictures: Previews,
    notices: list[str],
    threshold: float,
    catalog: Catalog | None,
) -> None:
    # The most urgent of the latest visits' gaps, but only a few of any one store's.
    urgent = "FROM shown_places WHERE is_due AND rank < ? ORDER BY urgency DESC, visit, rank LIMIT ?"
    first = tables.table(urgent, max(math.ceil(FIRST_GAPS / len(overview.latest)), 2), FIRST_GAPS)
    embedded, data = pictures.embedded(first), PageData(run.folder, EMBEDDED_DATA_BYTES)
    data.add(
        chain(parts.files(tables), [("names", as_json(tables.column("SELECT image FROM shown_photos ORDER BY photo")))])
    )
    index = {
        "headline": overview.headline,
        "scope": overview.scope,
        "totals": overview.totals,
        "visits": packed(overview.visits),
        "first": packed(first),
        "products": overview.products and packed(overview.products),
        "brands": overview.brands and packed(overview.brands),
        **{name: packed(tables.table(f"FROM {view}")) for name, view in _IN_INDEX.items()},
        "part_photos": parts.PART_PHOTOS,
        "part_subjects": parts.part_subjects(tables),
        "picture_folder": previews.FOLDER,
        "probe": next(filter(None, pictures.names), None),
        "is_whole": embedded.is_all,
    }
    jpegs = embedded.pictures | {
        f"product {name}": each for name, each in thumbnails(run, catalog, overview.products).items()
    }
    page = TEMPLATES.get_template("audit.html").render(
        overview=overview,
        notices=notices,
        crops=list(_crops(first, embedded.pictures, overview)),
        attempt=run.attempt,
        threshold=threshold,
        **data.for_page(index, jpegs, [f"audit/{name}" for name in _SCRIPTS]),
    )
    run.report.publish(page.encode())
    data.remove_unused()


def _crops(gaps: pa.Table, pictures: dict[str, bytes], overview: Overview) -> Iterator[dict[str, Any]]:
    for gap in gaps.to_pylist():
        with suppress(KeyError, PhotoError):
            store = overview.visits["store"][gap["visit"]].as_py()
            yield gap | {"store": store, "jpeg": crop(pictures[gap["picture"]], gap)}


def _notices(tables: AuditTables, overview: Overview, audited: Audited) -> Iterator[str]:
    listed = {
        "Visits to take again, since under half of their photos could be assessed": audited.unassessed_stores,
        "Photos that fit no --pattern": audited.unfitted,
        "Metadata rows that fit no photo": audited.unmatched_metadata,
        "Files that are in no format of photo, and were skipped": audited.skipped,
    }
    for text, names in listed.items():
        if names:
            some = ", ".join(name[:120] for name in names[:_NAMED])
            yield f"{text} ({len(names):,}): {some}{' and others' * (len(names) > _NAMED)}."
    if 0 < (storeless := tables.length("photos WHERE store IS NULL")) < audited.images.expected:
        yield f"No store is known for {counted(storeless, 'photo')}, listed under 'No store'."
    yield from tables.understood.warnings
    if decided := audited.corrections:
        if decided["applied"]:
            yield f"These figures include {counted(decided['applied'], 'correction')} by a person."
        if decided["unfit"]:
            yield f"Corrections that fit nothing now: {decided['unfit']:,}. The decisions table says why."
    if audited.near_copies:
        yield f"Photos that look like a copy of another: {audited.near_copies:,}. See near_copy_of in the photos table."
