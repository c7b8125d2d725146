"""One pass over an audit's results writes its tables, and keeps the little that its report shows."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from densedet.retail.copies import Copies
from densedet.retail.tables import CORNERS, TableWriter, table_writers
from densedet.retail.totals import Total, Visit, needs_retake, store_rows, visit_rows
from densedet.retail.visits import FIELDS, Place
from densedet.storage.location import Location

SHOWN_PHOTOS, LISTED = 12, 200
_PER_PHOTO = ("id", "error", "content", "likeness", "flags", "not_assessed", "levels", "gaps")


class Notable(NamedTuple):
    """A photo that the report may show. Of two that look equally empty, the earlier is the greater."""

    emptiness: float
    minus_position: int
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
    chunks: Iterable[pa.Table],
    places: Mapping[str, Place],
    classes: tuple[str, ...],
    threshold: float,
    folder: Location,
    reported: Mapping[str, pa.DataType],
) -> Tally:
    """Each chunk has a row for each photo, with the stages' columns. Those in `reported` join the photos table."""
    result, copies = Tally(), Copies()
    visits: dict[Visit, Total] = defaultdict(Total)
    with table_writers(folder, reported) as tables:
        for chunk in chunks:
            counts, rows = _counts(chunk, threshold), []
            for photo, count in zip(chunk.select([*_PER_PHOTO, *reported]).to_pylist(), counts.tolist(), strict=True):
                place, position = places.get(photo["id"]) or Place(), result.total.photos
                row = _photo_row(photo, count, copies) | {name: getattr(place, name) for name in FIELDS}
                for total in (result.total, visits[place.store, place.date]):
                    total.add(row)
                _note(result, row)
                if row["status"] == "ok":
                    row |= {name: photo[name] for name in reported}
                    result.flags.update(photo["flags"])
                    emptiness = sum(gap["missing_facings"] * gap["confidence"] for gap in photo["gaps"])
                    push = heapq.heappush if len(result.emptiest) < SHOWN_PHOTOS else heapq.heappushpop
                    push(result.emptiest, Notable(emptiness, -position, place))
                rows.append(row)
            tables["photos"].add_rows(rows)
            counted = np.array([row["status"] == "ok" for row in rows])
            _add_details(tables, chunk, np.flatnonzero(counted), counts[counted], classes)

        by_visit = visit_rows(visits)
        result.stores = store_rows(by_visit)
        tables["visits"].add_rows(by_visit)
        tables["stores"].add_rows(result.stores)
    result.emptiest.sort(reverse=True)
    return result


def _counts(chunk: pa.Table, threshold: float) -> np.ndarray:
    scores = chunk["scores"].combine_chunks()
    running = np.append(0, np.cumsum(scores.values.to_numpy() >= threshold))
    return np.asarray(np.diff(running[scores.offsets.to_numpy()]))


def _photo_row(photo: dict[str, Any], count: int, copies: Copies) -> dict[str, Any]:
    name = photo["id"]
    if photo["error"]:
        return {"image": name, "status": "failed", "reason": photo["error"]}
    if original := copies.original_of(name, photo["content"]):
        return {"image": name, "status": "duplicate", "reason": f"the same file as {original}"}
    row = {"image": name, "status": "ok", "count": count, "flags": "; ".join(photo["flags"]) or None}
    row["near_copy_of"] = copies.near_copy_of(name, photo["likeness"]) if count else None
    if photo["not_assessed"]:
        return row | {"reason": f"not assessed: {photo['not_assessed']}"}
    missing = sum(gap["missing_facings"] for gap in photo["gaps"])
    return row | {"rows": photo["levels"], "gaps": len(photo["gaps"]), "missing_facings": missing}


def _note(result: Tally, row: dict[str, Any]) -> None:
    result.near_copies += bool(row.get("near_copy_of"))
    result.without_store += row["store"] is None
    if row["status"] == "failed":
        result.failures[row["image"]] = row["reason"]
    elif row["status"] == "ok" and "reason" in row:
        result.not_assessed[row["reason"]] += 1
    if needs_retake(row) and len(result.retakes) < LISTED:
        result.retakes.append(row)


def _add_details(
    tables: dict[str, TableWriter], chunk: pa.Table, photos: np.ndarray, counts: np.ndarray, classes: tuple[str, ...]
) -> None:
    """The facings, rows and gaps of some `photos` of a chunk, which have these `counts`."""
    ids = chunk["id"].combine_chunks()
    boxes, scores, labels = (chunk[name].combine_chunks() for name in ("boxes", "scores", "labels"))
    # A photo's detections are best first, so the counted ones are its first.
    shifts = scores.offsets.to_numpy()[photos] - (np.cumsum(counts) - counts)
    counted = np.arange(counts.sum()) + np.repeat(shifts, counts)
    shelves = chunk["row_of"].take(photos).combine_chunks().flatten().to_numpy()
    corners = boxes.values.to_numpy().reshape(-1, 4).take(counted, axis=0).round(1)
    tables["detections"].add(
        {
            "image": pa.DictionaryArray.from_arrays(np.repeat(photos, counts), ids),
            **dict(zip(CORNERS, corners.T, strict=True)),
            "class": pa.DictionaryArray.from_arrays(labels.values.take(counted), pa.array(classes, pa.string())),
            "score": scores.values.to_numpy()[counted].round(4),
            "row": pa.array(shelves, mask=shelves == 0),
        }
    )
    for name in ("rows", "gaps"):
        lists = chunk[name].take(photos).combine_chunks()
        members = pa.RecordBatch.from_struct_array(lists.flatten())
        image = ids.take(photos).take(pc.list_parent_indices(lists))
        tables[name].add({"image": image, **dict(zip(members.column_names, members.columns, strict=True))})
