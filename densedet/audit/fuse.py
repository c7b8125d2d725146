"""A visit's realogram, from its photos' results and the links among them."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from densedet.audit.identify import Identify
from densedet.audit.link import LinkPhotos
from densedet.audit.observe import size_of
from densedet.audit.register import Register
from densedet.audit.survey import SurveyShelves, survey_of
from densedet.boxes import CORNERS, Size
from densedet.multiview.pairs import Link
from densedet.pipeline.detect import Detect
from densedet.pipeline.results import detections_of
from densedet.pipeline.stage import Tables, Visit, VisitStage
from densedet.records import Record
from densedet.retail.fusion.sections import fuse
from densedet.retail.fusion.tracks import FUSION
from densedet.retail.model import GapTrack, PlacedPhoto, Realogram, ShelfPhoto, Survey

_ARRAYS = {
    "scores": pa.float64(),
    "labels": pa.int32(),
    "row_of": pa.int32(),
    "products": pa.string(),
    "product_scores": pa.float64(),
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
    count: int
    counted_facings: int


_COPIED = ("content", "aisle", "bay", "survey", "section", "shelf_of", "may_overlap")


class Fuse(VisitStage):
    name = "fuse"
    thresholds = (FUSION,)
    tables: ClassVar = {
        "photos": _Photo.schema(),
        "observations": pa.schema({"photo": pa.int32(), **dict.fromkeys(CORNERS, pa.float64()), **_ARRAYS}),
        "rivals": pa.schema({"rivals": pa.list_(pa.string())}),  # for each observation, if any has a rival
        "gaps": GapTrack.schema(),
    }

    detect: Detect
    survey: SurveyShelves
    identify: Identify | None
    link: LinkPhotos
    registration: Register

    def run(self, visit: Visit) -> Tables:
        links = Link.all_in(visit.results(self.link)["within"])
        found = [(self.registration.geometry(visit, link.first, link.second), link.sure) for link in links]
        realogram = fuse(visit.facts.date, list(self._photos(visit)), [(own, sure) for own, sure in found if own])
        return tables_of(realogram)

    def of(self, visit: Visit) -> Realogram:
        """Its stored one."""
        return visit.keeper.once(self.name, lambda: _realogram(visit, visit.results(self)))

    def _photos(self, visit: Visit) -> Iterator[ShelfPhoto]:
        """Without a catalogue, a detector's several classes are the products, and each is its own only rival."""
        classes = np.array(self.detect.model.classes, object)
        for frame, (aisle, bay), arrival in zip(visit.frames, visit.facts.places, visit.facts.arrivals, strict=True):
            detected, surveyed = frame.row(self.detect), frame.row(self.survey)
            counted = detections_of(detected)[: (count := len(surveyed["row_of"]))]  # they are best first
            if self.identify:
                products, scores, rivals = (frame.row(self.identify)[name] for name in self.identify.columns)
            elif len(classes) > 1:
                products, scores, rivals = classes[counted.labels], counted.scores, classes[counted.labels, None]
            else:
                products, scores, rivals = np.full(count, None), np.full(count, np.nan), [()] * count
            yield ShelfPhoto(
                content=frame.content,
                size=size_of(detected),
                aisle=aisle,
                bay=bay,
                arrival=arrival,
                boxes=counted.boxes,
                scores=counted.scores,
                labels=counted.labels,
                survey=survey_of(surveyed),
                row_of=surveyed["row_of"],
                products=products,
                product_scores=scores,
                rivals=list(map(tuple, rivals)),
            )


def tables_of(realogram: Realogram) -> Tables:
    photos, schema = list(realogram.photos.values()), Fuse.tables["observations"]
    if not photos:
        return dict.fromkeys(Fuse.tables, ())
    counts, rivals = [len(photo.boxes) for photo in photos], [own for photo in photos for own in photo.rivals]
    boxes, *arrays = (np.concatenate([getattr(photo, name) for photo in photos]) for name in ("boxes", *_ARRAYS))
    columns = [np.repeat(np.arange(len(photos)), counts), *boxes.T, *arrays]
    return {
        "photos": [
            {name: getattr(photo, name) for name in _COPIED}
            | {
                "size": list(photo.size),
                "to_section": photo.to_section.ravel(),
                "count": count,
                "counted_facings": photo.counted.sum(),
            }
            for photo, count in zip(photos, counts, strict=True)
        ],
        "observations": pa.table(
            [pa.array(*each, from_pandas=True) for each in zip(columns, schema.types, strict=True)], schema=schema
        ),
        "rivals": pa.table([rivals if any(rivals) else []], schema=Fuse.tables["rivals"]),
        "gaps": realogram.gaps,
    }


def _realogram(visit: Visit, tables: Any) -> Realogram:
    """Undoes `tables_of`."""
    records, observations = _Photo.all_in(tables["photos"]), tables["observations"]
    arrays = {name: observations[name].to_numpy() for name in _ARRAYS}
    arrays["boxes"] = np.column_stack([observations[corner].to_numpy() for corner in CORNERS])
    arrays["rivals"] = tables["rivals"]["rivals"].to_pylist() or [()] * len(observations)
    photos = (
        PlacedPhoto(
            **{name: getattr(record, name) for name in _COPIED},
            **{name: values[start:stop] for name, values in arrays.items()},
            size=Size(*record.size),
            to_section=np.reshape(record.to_section, (3, 3)),
        )
        for record, (start, stop) in zip(
            records, pairwise(np.cumsum([0, *(each.count for each in records)])), strict=True
        )
    )
    return Realogram.of(visit.facts.date, photos, GapTrack.all_in(tables["gaps"]))
