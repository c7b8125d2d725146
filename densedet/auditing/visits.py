"""From a run's frames to the visits that its visit stages run on."""

import datetime
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from densedet.auditing.observe import Observe
from densedet.auditing.videos import FilmedSource
from densedet.boxes import Floats
from densedet.errors import PhotoError
from densedet.media.images import time_taken
from densedet.pipeline.detect import Detect
from densedet.pipeline.results import PhotoResult
from densedet.pipeline.run import Run
from densedet.pipeline.sources import Source
from densedet.pipeline.stage import FrameStage, Stage
from densedet.pipeline.visit_tasks import VisitSpec, chain_of
from densedet.progress import say
from densedet.retail.model import Correction
from densedet.retail.shelves.reading import TURNED
from densedet.retail.visits import roster as rosters
from densedet.retail.visits.places import Located, Place
from densedet.retail.visits.roster import Listed, Roster


class VisitFacts(NamedTuple):
    """An audit's `Visit.facts`."""

    store: str | None
    store_id: str | None
    date: datetime.date | None
    places: tuple[tuple[str | None, str | None], ...]
    """Each frame's aisle and bay."""
    moments: tuple[float | None, ...]
    """When each frame was taken, in seconds by the camera's clock."""
    arrivals: tuple[int, ...]
    """Each frame's `ShelfPhoto.arrival`."""
    is_whole: bool
    """Whether these are all its photos: none has failed or is cut, and it is not in parts."""
    corrections: tuple[Correction, ...]
    """Those about its photos, in order. One about two visits' photos is the later visit's, and about its photo."""


def list_visits(run: Run, source: Source, stages: Sequence[Stage], located: Located) -> Roster:
    """The run's files in visits. One that any frame stage failed on belongs to the visit that its EXIF gives."""

    def scores_of(content: str) -> Floats:
        [scores] = run.stored(Detect.name, Detect.columns).select([content]).read(["scores"])["scores"].to_pylist()
        return np.array(scores)

    failed = [run.stored(stage.name, stage.columns).errors for stage in stages if isinstance(stage, FrameStage)]
    keys, errors, files = [None if each.error else each.content for each in source.entries], dict(ChainMap(*failed)), []
    observed = run.stored(Observe.name, Observe.columns).select(keys).read(["perceptual_hash", "faults", "taken"])
    rows = zip(source.entries, *observed.to_pydict().values(), strict=True)
    for position, (entry, hashed, faults, taken) in enumerate(rows):
        error = None if entry.error else errors.get(entry.content or "")
        filmed = source.filmed.get(entry.id) if isinstance(source, FilmedSource) else None
        reason = entry.error or error
        if error:
            with suppress(PhotoError):
                taken = time_taken(run.read_photo(PhotoResult(position, {"id": entry.id, "content": entry.content})))
        file = Listed(
            image=entry.id,
            file=entry.file,
            content=entry.content or "",
            place=located.places.get(entry.file) or Place(),
            status="failed" if reason else "ok",
            reason=reason,
            perceptual_hash=hashed,
            is_turned=TURNED in (faults or ()),
            taken=filmed.film.taken if filmed else taken,
            fits_pattern=None if located.fitting is None else entry.file in located.fitting,
        )
        files.append(replace(file, seconds=filmed.seconds, cut=filmed.film.fault) if filmed else file)
    return rosters.roster(files, located.date_order, scores_of)


def chains_of(
    roster: Roster, arrivals: Mapping[str, int], corrections: Sequence[Correction]
) -> Iterator[list[VisitSpec]]:
    """Runs of a store's visits, in order. One without a date stands alone, as does each part of a large one."""
    about = _by_photo(corrections, roster)
    for visits in roster.stores:
        ids = (file.place.store_id for visit in visits for file in visit.files)
        chain, store = [], (visits[0].store, next(ids))
        for visit in visits:
            specs, parts = [], visit.parts()
            is_whole = len(parts) == 1 and not any(file.status == "failed" or file.cut for file in visit.files)
            for files in parts:
                contents = tuple(file.content for file in files)
                order = {key: at for at, key in enumerate(sorted(contents, key=lambda key: (arrivals[key], key)))}
                places = tuple((file.place.aisle, file.place.bay) for file in files)
                moments = tuple(file.moment for file in files)
                ranks = tuple(map(order.__getitem__, contents))
                own = tuple(each for _, each in sorted(pair for key in contents for pair in about.get(key, ())))
                specs.append((contents, VisitFacts(*store, visit.date, places, moments, ranks, is_whole, own)))
            if len(parts) > 1:
                say(
                    f"A visit has over {rosters.MOST_LINKED:,} photos. It is linked in {len(parts)} parts, between "
                    "which overlaps count twice, and is compared with no other. Give its photos' stores and dates."
                )
            if len(parts) == 1 and visit.date:
                chain += specs
            else:
                yield from map(chain_of, [chain, *([spec] for spec in specs)])
                chain = []
        yield chain_of(chain)


def _by_photo(corrections: Sequence[Correction], roster: Roster) -> dict[str, list[tuple[int, Correction]]]:
    """Each with its place in their order."""
    dates = {
        file.content: file.place.date or datetime.date.min
        for file in roster.files
        if corrections and file.status == "ok"
    }
    about: dict[str, list[tuple[int, Correction]]] = {}
    for at, each in enumerate(corrections):
        if not each.box and dates.get(each.value, datetime.date.min) > dates.get(each.content, datetime.date.max):
            each = each.but(content=each.value, value=each.content)
        about.setdefault(each.content, []).append((at, each))
    return about
