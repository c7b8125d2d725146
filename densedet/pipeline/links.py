"""The links among a visit's photos, or between two visits'. They are stored, so each is found only once."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from densedet.audit.features import FindLandmarks, landmarks_of
from densedet.boxes import Floats, as_boxes
from densedet.multiview.features import Landmarks
from densedet.multiview.geometry import Link, Looks
from densedet.multiview.pairs import VERSION, links_between, links_within
from densedet.pipeline.run import Run
from densedet.pipeline.stage import Row
from densedet.pipeline.store import DamagedPartError
from densedet.pipeline.workers import Workers
from densedet.retail.changes.compare import Between
from densedet.retail.model import ShelfPhoto
from densedet.storage.shards import rows_of
from densedet.threads import THREADS, cores

_LINK = {
    "first": pa.int32(),
    "second": pa.int32(),
    "homography": pa.list_(pa.float64()),
    "ties": pa.binary(),
    "sure": pa.bool_(),
    "likeness": pa.float64(),
    "looks": pa.list_(pa.list_(pa.binary())),
}
_OWNER = 16
_COLUMNS = {"links": pa.list_(pa.struct(_LINK))}


@dataclass(frozen=True)
class Question:
    """Which of these photos show the same shelves? They go by content, in sorted order, so names play no part."""

    photos: tuple[str, ...]
    earlier: tuple[str, ...] = ()
    """If there are any, links lead from these to the `photos`, and count through both."""

    @cached_property
    def key(self) -> str:
        """It starts as one of its photos' content keys does, which tells whose it is without reading it."""
        return "".join(self.photos[:1])[:_OWNER] + hashlib.sha256(repr(self).encode()).hexdigest()[:32]

    def among(self, contents: Sequence[str], links: Sequence[Link]) -> list[Link]:
        """Its answer, for the photos in this order."""
        places = np.argsort(contents).tolist()
        return [replace(link, first=places[link.first], second=places[link.second]) for link in links]

    def joining(self, photos: Mapping[str, ShelfPhoto], links: Sequence[Link]) -> list[Between]:
        """Its answer, with the photos at each link's ends. They are given by content."""
        both = self.earlier + self.photos
        return [(photos[both[link.first]], photos[both[link.second]], link) for link in links]


class Links:
    def __init__(self, run: Run, workers: Workers) -> None:
        self._run, self._workers = run, workers
        name = f"links-{VERSION}-{run.attempt.stages[FindLandmarks.name].fingerprint}"
        self._stored = run.stored(name, _COLUMNS, verify=True)
        self._new: dict[str, list[Row]] = {}
        self._asked: set[str] = set()

    def answer(self, questions: Sequence[Question]) -> dict[Question, list[Link]]:
        asked = [question for question in questions if len(question.photos) > (not question.earlier)]
        self._asked.update(question.key for question in asked)
        known = [question.key for question in asked if question.key in self._stored]
        rows = dict(zip(known, self._stored.select(known).read()["links"].to_pylist(), strict=True)) if known else {}
        if new := [question for question in asked if question.key not in rows]:
            marks = self._landmarks(list({content for each in new for content in each.earlier + each.photos}))
            own = [[marks[content] for content in each.earlier + each.photos] for each in new]
            # A visit with a large share of the photos gets that share of the cores.
            each_photo = min(cores(), THREADS) / sum(map(len, own))
            tasks = zip(new, own, (math.ceil(each_photo * len(photos) - 0.1) or 1 for photos in own), strict=True)
            self._new.update(self._workers.map(_found, tasks, len(new)))
        return {each: list(map(_link, rows.get(each.key) or self._new.get(each.key, ()))) for each in questions}

    def save(self) -> None:
        """What was found since the last call."""
        if rows := [{"key": key, "links": links} for key, links in self._new.items()]:
            self._stored.add(pa.Table.from_pylist(rows, self._stored.schema))
            self._new = {}

    def prune(self, unchanged: Iterable[str]) -> None:
        """Keep the answers that were asked for, and those of the `unchanged` contents, whose stores asked nothing."""
        owners = {content[:_OWNER] for content in unchanged}
        self._stored.keep_only({key for key in self._stored.places if key in self._asked or key[:_OWNER] in owners})
        for name in (store := self._stored.folder.parent).names():
            if name.startswith("links-") and store / name != self._stored.folder:
                (store / name).remove_all()

    def _landmarks(self, contents: list[str]) -> dict[str, Landmarks]:
        selection = self._run.stored(FindLandmarks.name, FindLandmarks.columns).select(contents)
        if None in selection.places:
            raise DamagedPartError(f"A part of {selection.folder}")
        return dict(zip(contents, map(landmarks_of, rows_of(selection.read())), strict=True))


def _found(task: tuple[Question, list[Landmarks], int]) -> tuple[str, list[Row]]:
    question, photos, threads = task
    links = links_between(photos, len(question.earlier), threads) if question.earlier else links_within(photos, threads)
    return question.key, [_row(link) for link in links]


def _row(link: Link) -> Row:
    return vars(link) | {
        "homography": link.homography.ravel(),
        "ties": link.ties.astype(np.float32).tobytes(),
        "looks": [[each.astype(np.float32).tobytes() for each in looks] for looks in link.looks],
    }


def _link(row: Row) -> Link:
    arrays: Row = {
        "homography": np.reshape(row["homography"], (3, 3)),
        "ties": _floats(row["ties"]).reshape(-1, 2, 2),
        "looks": tuple(
            Looks._make([*map(_floats, each), as_boxes(_floats(patches))]) for *each, patches in row["looks"]
        ),
    }
    return Link(**row | arrays)


def _floats(data: bytes) -> Floats:
    return np.frombuffer(data, np.float32).astype(float)
