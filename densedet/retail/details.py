"""The rows of the tables that list what visits saw: detections, rows, gaps, sections and changes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from densedet.retail.model import Change, Gap, ShelfPhoto, Visit
from densedet.retail.tables import COLUMNS, CORNERS, HOMOGRAPHY

Row = dict[str, Any]
_BEFORE = tuple(f"before_{corner}" for corner in CORNERS)


def detail_tables(visits: Sequence[Visit], classes: tuple[str, ...]) -> dict[str, pa.Table]:
    photos = [photo for visit in visits for photo in visit.photos]
    gaps = [gap for visit in visits for gap in visit.gaps]
    rows = {
        "rows": [row | _whose(photo) | {"shelf": photo.shelf_of[row["row"]]} for photo in photos for row in photo.rows],
        "sections": [
            _whose(photo) | photo.size._asdict() | dict(zip(HOMOGRAPHY, photo.to_section.ravel().tolist(), strict=True))
            for photo in photos
        ],
        "gaps": [_gap(gap) for gap in gaps],
        "gap_sightings": list(_gap_sightings(photos, gaps)),
        "changes": [_change(visit, change) for visit in visits for change in visit.changes],
    }
    tables = {name: pa.Table.from_pylist(own, pa.schema(COLUMNS[name])) for name, own in rows.items()}
    return tables | ({"detections": pa.table(_detections(photos, classes))} if photos else {})


def _whose(photo: ShelfPhoto) -> Row:
    return {"image": photo.image, "store": photo.place.store, "date": photo.place.date, "section": photo.section}


def _detections(photos: list[ShelfPhoto], classes: tuple[str, ...]) -> Row:
    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(photo, name) for photo in photos])

    def repeated(values: list[Any], kind: pa.DataType) -> pa.Array:
        encoded = pa.array(values, kind).dictionary_encode()
        return pa.DictionaryArray.from_arrays(encoded.indices.take(owners), encoded.dictionary)

    owners = np.repeat(np.arange(len(photos)), [len(photo.boxes) for photo in photos])
    rows, facings, named = joined("row_of"), joined("facing"), photos[0].products is not None
    return {
        "image": repeated([photo.image for photo in photos], pa.string()),
        **dict(zip(CORNERS, joined("boxes").round(1).T, strict=True)),
        "class": pa.DictionaryArray.from_arrays(joined("labels"), pa.array(classes, pa.string())),
        "score": joined("scores").round(4),
        "row": pa.array(rows, mask=rows == 0),
        "product": pa.array(joined("products"), pa.string()).dictionary_encode() if named else pa.nulls(len(rows)),
        "product_score": joined("product_scores").round(4) if named else pa.nulls(len(rows)),
        "store": repeated([photo.place.store for photo in photos], pa.string()),
        "date": pa.array([photo.place.date for photo in photos], pa.date32()).take(owners),
        "section": np.take([photo.section for photo in photos], owners),
        "facing": pa.array(facings, mask=facings == 0),
        "counted": joined("counted"),
    }


def _gap(gap: Gap) -> Row:
    return {
        **gap.seen,
        **_whose(gap.photo),
        "missing_facings": gap.missing_facings,
        "aisle": gap.photo.place.aisle,
        "bay": gap.photo.place.bay,
        "shelf": gap.shelf,
        "gap": gap.number,
        "sightings": len(gap.sightings),
        "status": gap.change and gap.change.status,
        "empty_since": gap.change and gap.change.since,
        "product": gap.product,
        "product_source": gap.product_source,
    }


def _gap_sightings(photos: list[ShelfPhoto], gaps: list[Gap]) -> Iterator[Row]:
    shown = {
        sighting: {"gap": gap.number, "counted": rank == 0}
        for gap in gaps
        for rank, sighting in enumerate(gap.sightings)
    }
    for photo in photos:
        for at, seen in enumerate(photo.gaps):
            yield seen | _whose(photo) | shown.get((photo, at), {"counted": False})


def _change(visit: Visit, change: Change) -> Row:
    before, after = change.before, change.after
    place = (after or before).photo.place
    row = {
        "store": visit.store,
        "date": visit.date,
        "previous_date": before.photo.place.date,
        "status": change.status,
        "empty_since": change.since,
        "missing_facings": change.missing_facings,
        "product": change.product,
        "aisle": place.aisle,
        "bay": place.bay,
        "gap": change.gap and change.gap.number,
        "before_image": before.photo.image,
        **dict(zip(_BEFORE, before.box.round(1).tolist(), strict=True)),
        "before_gap": change.earlier_gap and change.earlier_gap.number,
    }
    return row | _whose(after.photo) | dict(zip(CORNERS, after.box.round(1).tolist(), strict=True)) if after else row
