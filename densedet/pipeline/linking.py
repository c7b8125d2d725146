"""An audit's second round, by visit: from its photos' stored results to each store's linked visits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from densedet.boxes import Size, as_boxes
from densedet.pipeline.links import Links, Question
from densedet.pipeline.run import Run
from densedet.pipeline.stage import Row, Stage
from densedet.progress import bar, say
from densedet.retail.changes.compare import catch_up, compare
from densedet.retail.fusion.sections import link_visit
from densedet.retail.model import Gap, ShelfPhoto, Visit
from densedet.retail.visits.roster import MOST_LINKED, Call, Listed
from densedet.storage.shards import rows_of

_BATCH_PHOTOS = 1024
_MOST_UNSEEN = 200
"""A store's gaps that are kept in mind while no visit shows their places."""
_READ = {"boxes", "row_of", "product"}
"""A stage's results are read if it has one of these columns, or any that is reported."""


class _Step(NamedTuple):
    """A visit, or a part of a very large one."""

    call: Call
    files: list[Listed]
    within: Question
    between: Question | None


def linked_visits(
    run: Run, links: Links, stages: Sequence[Stage], stores: Sequence[list[Call]], *, whole_stores: bool
) -> Iterator[list[Visit]]:
    """Each store's visits. About a thousand photos are in memory at a time.

    Unless `whole_stores` are asked for, a large store comes in several pieces, and so may a very large visit.
    """
    wanted = [stage for stage in stages if stage.reported or _READ & stage.columns.keys()]
    before = Visit(None, None, [])
    waiting: list[Visit] = []
    total = sum(file.row["status"] == "ok" for calls in stores for call in calls for file in call.files)
    with bar("Linking", total) as progress:
        for steps, ends_store in _batches(stores):
            photos = _read(run, wanted, files := [file for step in steps for file in step.files])
            answers = links.answer([each for step in steps for each in (step.within, step.between) if each])
            for call, own, within, between in steps:
                visit = link_visit(
                    call.store,
                    call.date,
                    [photos[file.image] for file in own],
                    within.among([file.content for file in own], answers[within]),
                    before if (before.store, before.date) == (call.store, call.date) else None,
                )
                if between:
                    both = {photo.content: photo for photo in (*before.photos, *visit.photos)}
                    compare(before, visit, between.joining(both, answers[between]))
                    _catch_up(before.unseen, visit, links)
                waiting.append(before := visit)
            links.save()
            progress.advance(len(files))
            if ends_store or not whole_stores:
                yield from (_whole(list(own)) for _, own in groupby(waiting, lambda visit: visit.store))
                waiting = []


def warn_of_large_visits(stores: Sequence[list[Call]]) -> None:
    for parts in (len(call.parts()) for calls in stores for call in calls):
        if parts > 1:
            say(
                f"A visit has over {MOST_LINKED:,} photos. It is linked in {parts} parts, between which overlaps "
                "count twice, and is compared with no other. Give its photos' stores and dates."
            )


def _catch_up(unseen: Sequence[Gap], visit: Visit, links: Links) -> None:
    """Shelves that the visit before left out are looked for among this one's photos that show anything new."""
    gaps = unseen[:_MOST_UNSEEN]
    older = {gap.photo.content: gap.photo for gap in gaps}
    fresh = {photo.content: photo for photo in visit.photos if not photo.seen_before.all() or not len(photo.boxes)}
    question = Question(tuple(sorted(fresh)) if gaps else (), tuple(sorted(older)))
    catch_up(gaps, visit, question.joining(older | fresh, links.answer([question])[question]))


def _batches(stores: Sequence[list[Call]]) -> Iterator[tuple[list[_Step], bool]]:
    """Each with whether it ends where a store does."""
    batch, size = [], 0
    for calls in stores:
        steps = list(_steps(calls))
        for step in steps:
            batch.append(step)
            size += len(step.files)
            if size >= _BATCH_PHOTOS * (1 if step is steps[-1] else 2):
                yield batch, step is steps[-1]
                batch, size = [], 0
    if batch:
        yield batch, True


def _steps(calls: Sequence[Call]) -> Iterator[_Step]:
    """Of one store. Photos without a date are no earlier than any."""
    earlier: tuple[str, ...] | None = None
    for call in calls:
        for files in (parts := call.parts()):
            contents, is_compared = tuple(sorted(file.content for file in files)), len(parts) == 1 and call.date
            between = Question(contents if earlier else (), earlier) if earlier is not None and is_compared else None
            yield _Step(call, files, Question(contents), between)
            earlier = contents if is_compared else None


def _whole(parts: list[Visit]) -> list[Visit]:
    visits = (list(own) for _, own in groupby(parts, lambda part: part.date))
    return [replace(own[0], sections=[section for part in own for section in part.sections]) for own in visits]


def _read(run: Run, stages: Sequence[Stage], files: list[Listed]) -> Mapping[str, ShelfPhoto]:
    keys = [file.content for file in files]
    columns: dict[str, pa.ChunkedArray] = {}
    for stage in stages:
        table = run.stored(stage.name, stage.columns).select(keys).read()
        columns |= {name: table[name] for name in stage.columns}
    photos, classes = {}, np.array(run.spec.model.classes, object)
    for file, row in zip(files, rows_of(pa.table(columns)), strict=True):
        photos[file.image] = photo = _shelf_photo(file, row)
        if photo.products is None and len(classes) > 1:
            photo.products, photo.product_scores = classes[photo.labels], photo.scores
        photo.facts |= {name: row[name] for stage in stages for name in stage.reported}
        photo.facts["flags"] = "; ".join(row["flags"]) or None
        photo.facts |= {"reason": f"not assessed: {why}"} if (why := row["not_assessed"]) else {"rows": row["levels"]}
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
        rivals=row.get("product_rivals"),
        faint_gaps=as_boxes(row["faint_gaps"]),
    )
