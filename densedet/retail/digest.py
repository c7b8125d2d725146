"""What an audit's tables keep of one store's linked visits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from densedet.retail.assortment import Assortment
from densedet.retail.details import detail_tables
from densedet.retail.model import ShelfPhoto, Visit
from densedet.retail.tables import COLUMNS
from densedet.retail.totals import change_figures

VERSION = 1
"""Raise it when the same stored results would give other rows."""
Digest = dict[str, pa.Table]
"""Rows by table. Those of `photos` and `visits` have only the cells that linking fills in."""


@dataclass(frozen=True)
class Digester:
    classes: tuple[str, ...]
    reported: Mapping[str, pa.DataType]
    """The stages' columns that join the photos table."""
    assortment: Assortment | None

    def __call__(self, visits: Sequence[Visit]) -> Digest:
        """The visits are of one store, the oldest first. With an assortment, they are all of its visits."""
        named = self.assortment(visits) if self.assortment else {}  # first, since it names the gaps' products
        photos = [_photo_row(photo) for visit in visits for photo in visit.photos]
        return {
            **named,
            **detail_tables(visits, self.classes),
            "photos": pa.Table.from_pylist(photos, pa.schema({**COLUMNS["photos"], **self.reported})),
            "visits": pa.Table.from_pylist(list(map(_visit_row, visits)), pa.schema(COLUMNS["visits"])),
        }

    def fingerprint(self) -> str:
        return repr((VERSION, self.classes, list(self.reported), self.assortment and self.assortment.fingerprint()))


def filled(table: pa.Table) -> list[dict[str, Any]]:
    """The rows, without their empty cells."""
    used = [name for name in table.column_names if table[name].null_count < len(table)]
    return [{name: cell for name, cell in row.items() if cell is not None} for row in table.select(used).to_pylist()]


def _photo_row(photo: ShelfPhoto) -> dict[str, Any]:
    row = photo.facts | {
        "image": photo.image,
        "count": len(photo.boxes),
        "section": photo.section,
        "counted_facings": int(np.count_nonzero(photo.counted)),
        "may_overlap": photo.may_overlap,
    }
    if photo.assessed:
        row |= {"gaps": len(photo.gaps), "missing_facings": sum(gap["missing_facings"] for gap in photo.gaps)}
    return row


def _visit_row(visit: Visit) -> dict[str, Any]:
    gaps = visit.gaps
    own = {"sections": len(visit.sections), "gaps": len(gaps), "missing_facings": sum(g.missing_facings for g in gaps)}
    return {"store": visit.store, "date": visit.date, **own, **change_figures(visit)}
