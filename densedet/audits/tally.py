"""One pass over an audit's results writes its tables, and keeps the little that its report shows."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from densedet.audits.tables import TableWriter, table_writers
from densedet.audits.totals import Total, Visit, store_rows, visit_rows
from densedet.boxes import Detections
from densedet.retail.copies import Copies
from densedet.retail.survey import Survey
from densedet.retail.visits import Place
from densedet.runs.results import PhotoResult
from densedet.storage.location import Location

SHOWN_PHOTOS, LISTED = 12, 200
_CORNERS = ("x1", "y1", "x2", "y2")


class Notable(NamedTuple):
    weight: float
    earliness: int
    """Minus its position in the set."""
    result: PhotoResult
    place: Place


@dataclass
class Tally:
    total: Total = field(default_factory=Total)
    stores: list[dict[str, Any]] = field(default_factory=list)
    flags: Counter[str] = field(default_factory=Counter)
    not_assessed: Counter[str] = field(default_factory=Counter)
    near_copies: int = 0
    without_store: int = 0
    failures: dict[str, str] = field(default_factory=dict)
    retakes: list[dict[str, Any]] = field(default_factory=list)
    """The first rows of the photos table that ask for one."""
    emptiest: list[Notable] = field(default_factory=list)


def tally(
    results: Iterable[PhotoResult],
    places: Mapping[str, Place],
    classes: tuple[str, ...],
    threshold: float,
    folder: Location,
) -> Tally:
    found, copies = Tally(), Copies()
    visits: dict[Visit, Total] = defaultdict(Total)
    with table_writers(folder) as tables:
        for position, result in enumerate(results):
            place, counted = places.get(result.photo.id, Place()), result.detections.counted(threshold)
            row = _photo_row(result, len(counted), copies) | asdict(place)
            tables["photos"].add(row)
            for total in (found.total, visits[place.store, place.date]):
                total.add(row["status"], len(counted), result.survey)
            _note(found, row)
            if row["status"] == "ok" and result.survey:
                _add_details(tables, result.photo.id, result.survey, counted, classes)
                found.flags.update(result.survey.flags)
                weight = sum(gap.missing_facings * gap.confidence for gap in result.survey.gaps)
                push = heapq.heappush if len(found.emptiest) < SHOWN_PHOTOS else heapq.heappushpop
                push(found.emptiest, Notable(weight, -position, result, place))

        by_visit = visit_rows(visits)
        found.stores = store_rows(by_visit)
        for name, rows in (("visits", by_visit), ("stores", found.stores)):
            for row in rows:
                tables[name].add(row)
    found.emptiest.sort(reverse=True)
    return found


def _photo_row(result: PhotoResult, count: int, copies: Copies) -> dict[str, Any]:
    name, survey = result.photo.id, result.survey
    if survey is None:
        return {"image": name, "status": "failed", "reason": result.photo.error}
    if original := copies.original_of(name, survey.sha256):
        return {"image": name, "status": "duplicate", "reason": f"the same file as {original}"}
    row = {"image": name, "status": "ok", "count": count, "flags": "; ".join(survey.flags) or None}
    row["near_copy_of"] = copies.near_copy_of(name, survey.likeness) if count else None
    if survey.not_assessed:
        return row | {"reason": f"not assessed: {survey.not_assessed}"}
    missing = sum(gap.missing_facings for gap in survey.gaps)
    return row | {"rows": survey.levels, "gaps": len(survey.gaps), "missing_facings": missing}


def _note(found: Tally, row: dict[str, Any]) -> None:
    found.near_copies += bool(row.get("near_copy_of"))
    found.without_store += row["store"] is None
    if row["status"] == "failed":
        found.failures[row["image"]] = row["reason"]
    elif row["status"] == "ok" and "reason" in row:
        found.not_assessed[row["reason"]] += 1
    if (row["status"] == "failed" or row.get("flags")) and len(found.retakes) < LISTED:
        found.retakes.append(row)


def _add_details(
    tables: dict[str, TableWriter], name: str, survey: Survey, counted: Detections, classes: tuple[str, ...]
) -> None:
    rows = np.array(survey.row_of or np.zeros(len(counted)), float)
    tables["detections"].add_columns(
        {
            "image": np.full(len(counted), name, object),
            **dict(zip(_CORNERS, counted.boxes.round(1).T, strict=True)),
            "class": np.array(classes, object)[counted.labels],
            "score": counted.scores.round(4),
            "row": np.where(rows > 0, rows, np.nan),
        }
    )
    for shelf in survey.rows:
        tables["rows"].add({"image": name, **vars(shelf), **dict(zip(_CORNERS, shelf.line, strict=True))})
    for gap in survey.gaps:
        tables["gaps"].add({"image": name, **vars(gap), **dict(zip(_CORNERS, gap.box, strict=True))})
