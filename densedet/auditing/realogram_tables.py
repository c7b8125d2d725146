"""A realogram as the tables in which it is stored."""

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from densedet.boxes import CORNERS, Size, boxes_in
from densedet.pipeline.stage import Tables
from densedet.records import Record
from densedet.retail.model import GapTrack, PlacedPhoto, Realogram, Region, Survey

_ARRAYS = {
    "scores": pa.float64(),
    "labels": pa.int32(),
    "row_of": pa.int32(),
    "products": pa.string(),
    "product_scores": pa.float64(),
    "detection": pa.int32(),
    "decided": pa.string(),
    "facing": pa.int64(),
    "counted": pa.bool_(),
}


class _Photo(Record, frozen=True):
    """A `PlacedPhoto` without its arrays, which are the next `count` observations."""

    content: str
    size: tuple[int, int]
    aisle: str | None
    bay: str | None
    survey: Survey
    section: int
    to_section: tuple[float, ...]
    shelf_of: tuple[int, ...]
    may_overlap: str | None
    ignored: tuple[Region, ...]
    denied: tuple[Region, ...]
    count: int
    counted_facings: int


_COPIED = ("content", "aisle", "bay", "survey", "section", "shelf_of", "may_overlap", "ignored", "denied")
SCHEMAS = {
    "photos": _Photo.schema(),
    "observations": pa.schema({"photo": pa.int32(), **dict.fromkeys(CORNERS, pa.float64()), **_ARRAYS}),
    "rivals": pa.schema({"rivals": pa.list_(pa.string())}),  # for each observation, if any has a rival
    "gaps": GapTrack.schema(),
}


def tables_of(realogram: Realogram) -> Tables:
    if not (photos := list(realogram.photos.values())):
        return dict.fromkeys(SCHEMAS, ())
    owners = np.repeat(np.arange(len(photos)), [len(photo.boxes) for photo in photos])
    boxes, *arrays = (np.concatenate([getattr(photo, name) for photo in photos]) for name in ("boxes", *_ARRAYS))
    schema, rivals = SCHEMAS["observations"], [own for photo in photos for own in photo.rivals]
    columns = zip([owners, *boxes.T, *arrays], schema.types, strict=True)
    return {
        "photos": list(map(_record, photos)),
        "observations": pa.table([pa.array(*each, from_pandas=True) for each in columns], schema=schema),  # NaN is null
        "rivals": pa.table([rivals if any(rivals) else []], schema=SCHEMAS["rivals"]),
        "gaps": realogram.gaps,
    }


def realogram_of(date: datetime.date | None, tables: Mapping[str, pa.Table]) -> Realogram:
    """Undoes `tables_of`."""
    observations, photos, stop = tables["observations"], [], 0
    arrays = {name: observations[name].to_numpy() for name in _ARRAYS}
    arrays["detection"] = arrays["detection"].astype(np.int64)
    arrays["boxes"] = boxes_in(observations)
    arrays["rivals"] = tables["rivals"]["rivals"].to_pylist() or [()] * len(observations)
    for record in _Photo.all_in(tables["photos"]):
        span = slice(stop, stop := stop + record.count)
        fields = {name: getattr(record, name) for name in _COPIED} | {name: own[span] for name, own in arrays.items()}
        frame = np.reshape(record.to_section, (3, 3))
        photos.append(PlacedPhoto(**fields, size=Size(*record.size), date=date, to_section=frame))
    return Realogram.of(date, photos, GapTrack.all_in(tables["gaps"]))


def _record(photo: PlacedPhoto) -> dict[str, Any]:
    plain = {"size": list(photo.size), "to_section": photo.to_section.ravel()}
    counts = {"count": len(photo.boxes), "counted_facings": photo.counted.sum()}
    return {name: getattr(photo, name) for name in _COPIED} | plain | counts
