"""An audit's second round, by visit: from its photos' stored results to each store's linked visits."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from densedet.boxes import Size, as_boxes
from densedet.pipeline.run import Run
from densedet.pipeline.stage import Row, Stage
from densedet.retail.linked import ShelfPhoto, Visit
from densedet.retail.roster import Listed, Roster
from densedet.retail.sections import link_visit
from densedet.storage.shards import rows_of

_BATCH_PHOTOS = 1024
_READ = {"boxes", "row_of", "product"}
"""A stage's results are read if it has one of these columns, or any that is reported."""


def linked_visits(run: Run, stages: Sequence[Stage], roster: Roster) -> Iterator[list[list[Visit]]]:
    """A few stores at a time. It fills in their photos' rows of the photos table."""
    wanted = [stage for stage in stages if stage.reported or _READ & stage.columns.keys()]
    batch: list[Any] = []
    for calls in roster.stores:
        batch.append(calls)
        if sum(len(call.files) for own in batch for call in own) >= _BATCH_PHOTOS or calls is roster.stores[-1]:
            files = [file for own in batch for call in own for part in call.parts() for file in part]
            photos = _read(run, wanted, files)
            yield [
                [
                    link_visit(call.store, call.date, [photos[file.image] for file in part], [])
                    for call in own
                    for part in call.parts()
                ]
                for own in batch
            ]
            for file in files:
                file.row |= _figures(photos[file.image])
            batch = []


def _read(run: Run, stages: Sequence[Stage], files: list[Listed]) -> Mapping[str, ShelfPhoto]:
    keys, columns = [file.content for file in files], {}
    for stage in stages:
        table = run.stored(stage.name, stage.columns).select(keys).read()
        columns |= {name: table[name] for name in stage.columns}
    photos, classes = {}, np.array(run.spec.model.classes, object)
    for file, row in zip(files, rows_of(pa.table(columns)), strict=True):
        photos[file.image] = photo = _shelf_photo(file, row)
        if photo.products is None and len(classes) > 1:
            photo.products, photo.product_scores = classes[photo.labels], photo.scores
        file.row |= {name: row[name] for stage in stages for name in stage.reported}
        file.row["flags"] = "; ".join(row["flags"]) or None
        file.row |= {"reason": f"not assessed: {why}"} if (why := row["not_assessed"]) else {"rows": row["levels"]}
    return photos


def _shelf_photo(file: Listed, row: Row) -> ShelfPhoto:
    counted = slice(len(row["row_of"]))  # detections are best first
    return ShelfPhoto(
        image=file.image,
        content=file.content,
        place=file.place,
        size=Size(row["width"], row["height"]),
        boxes=as_boxes(row["boxes"])[counted].copy(),
        scores=row["scores"][counted].copy(),
        labels=row["labels"][counted].copy(),
        row_of=row["row_of"],
        rows=list(row["rows"]),
        gaps=list(row["gaps"]),
        assessed=not row["not_assessed"],
        products=row.get("product"),
        product_scores=row.get("product_score"),
        guesses=row.get("product_guess"),
    )


def _figures(photo: ShelfPhoto) -> dict[str, Any]:
    figures: dict[str, Any] = {
        "count": len(photo.boxes),
        "section": photo.section,
        "counted_facings": int(np.count_nonzero(photo.counted)),
        "may_overlap": photo.may_overlap,
    }
    if photo.assessed:
        figures |= {"gaps": len(photo.gaps), "missing_facings": sum(gap["missing_facings"] for gap in photo.gaps)}
    return figures if len(photo.boxes) else figures | {"near_copy_of": None}  # blank photos all look alike
