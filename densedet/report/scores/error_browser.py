"""The data of a report's error browser: every error, and the labels around it, for the page's script to filter."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from densedet.boxes import CORNERS, Floats, Ints, Size, as_boxes
from densedet.evaluation.error_log import ERROR
from densedet.evaluation.mistakes import KINDS
from densedet.evaluation.names import ERRORS
from densedet.pipeline import previews
from densedet.pipeline.reducing import Finished
from densedet.pipeline.results import PhotoResult
from densedet.report.page_data import as_json, packed
from densedet.report.scores.pictures import Pictures, Shown
from densedet.report.templating import shortened

MOST_PHOTOS, MOST_ERRORS = 20_000, 1_000_000
"""Of a larger run it holds the photos with the most mistakes, since a browser loads a few numbers of every error."""
FEW_PICTURES = 500
"""Those of a run that is too large for its workers to make previews."""
ROOM = {"errors": 3_500_000, "boxes": 1_500_000}
PART_PHOTOS = 256
_PICTURES_ROOM = 4_000_000
_SCORE_STEPS, _NONE = 10_000, 0xFFFF
_STEPS_A_SIDE = 20_000
"""A corner is packed in these, from one side before the photo's edge to one side beyond the other."""


class ErrorBrowser:
    """Its photos are numbered in the run's order. One that failed is left out, as its labels say nothing new."""

    def __init__(self, finished: Finished, pictures: Pictures, first: Sequence[int]) -> None:
        """The photos at the `first` positions are held, and get pictures, whatever the run's size."""
        self._reduction, self._pictures = (reduction := finished.reduction), pictures
        mistakes = reduction.lines["mistakes"] * bool(reduction.outcomes)
        ranked = dict.fromkeys([*first, *np.argsort(-mistakes, kind="stable").tolist() * bool(reduction.outcomes)])
        by_need = np.array([at for at in ranked if reduction.ids[at] not in reduction.failures], np.int64)
        self.all_errors = int(mistakes[by_need].sum())
        by_need = by_need[: max(np.cumsum(mistakes[by_need][:MOST_PHOTOS]).searchsorted(MOST_ERRORS + 1), len(first))]
        self._positions = np.sort(by_need)
        parts = (part[np.isin(part["photo"], by_need)] for part in reduction.errors)
        self.errors = np.concatenate([np.zeros(0, ERROR), *parts])
        self._starts = self.errors["photo"].searchsorted(np.append(self._positions, len(mistakes)))

        inputs = list(_inputs(finished, self._positions))
        self._labels = [as_boxes([] if (own := each.row["true_boxes"]) is None else own) for each in inputs]
        shown = pictures.shown([(each, self._reach(number, each)) for number, each in enumerate(inputs)])
        self._by_need = self._positions.searchsorted(by_need).tolist()
        self.is_pictured = len(mistakes) <= previews.MOST_PHOTOS
        made = pictures.update([shown[n] for n in self._by_need[: None if self.is_pictured else FEW_PICTURES]])
        self._shown = [each if each.name in made else each._replace(name=None) for each in shown]
        self.misfits = [each.misfit for each in shown if each.misfit]
        self.lacks_pictures = not all(each.name for each in self._shown)

    def shown(self, position: int) -> Shown:
        return self._shown[int(self._positions.searchsorted(position))]

    def embedded(self) -> dict[str, bytes]:
        """By name, as many previews as the page has room for, the most needed first."""
        room, jpegs = _PICTURES_ROOM, dict[str, bytes]()
        for name in dict.fromkeys(filter(None, (self._shown[number].name for number in self._by_need))):
            if (room := room - len(jpeg := self._pictures.jpeg(name))) < 0:
                break
            jpegs[name] = jpeg
        return jpegs

    def index(self, embedded: dict[str, bytes]) -> dict[str, Any]:
        names, sizes = [each.name for each in self._shown], np.array([each.size for each in self._shown], np.int64)
        photos = {
            "position": self._positions,
            "image": pa.array([self._reduction.ids[at] for at in self._positions.tolist()], pa.string()),
            "picture": pa.array(names, pa.string()),
            **dict(zip(("width", "height"), sizes.reshape(-1, 2).T.copy(), strict=True)),
            **{name: self._reduction.lines[name][self._positions] for name in ("counted", "labelled")},
        }
        return {
            "photos": packed(pa.table(photos)),
            "classes": [None, *map(shortened, self._reduction.classes)],
            "kinds": [{"key": kind, "title": ERRORS[kind].title} if kind in ERRORS else None for kind in KINDS],
            "part_photos": PART_PHOTOS,
            "score_steps": _SCORE_STEPS,
            "steps_a_side": _STEPS_A_SIDE,
            "none": _NONE,
            "picture_folder": self._pictures.address,
            "probe": next(filter(None, names), None),
            "is_whole": len(embedded) == len({*names} - {None}),
        }

    def files(self) -> Iterator[tuple[str, bytes]]:
        """Each part's two, as their kind and their JSON. Classes count from 1, so that 0 is none."""
        frames = np.tile(np.array([each.frame for each in self._shown], float).reshape(-1, 2), 2)
        for first in range(0, len(self._positions), PART_PHOTOS):
            last = min(first + PART_PHOTOS, len(self._positions))
            errors, labels = self.errors[self._starts[first] : self._starts[last]], self._labels[first:last]
            photos = self._positions.searchsorted(errors["photo"])
            owners = np.repeat(np.arange(first, last), list(map(len, labels)))
            facts = {name: errors[name] + 1 for name in ("labelled", "predicted")} | {"kind": errors["kind"].copy()}
            facts |= {"photo": photos, "score": _whole(errors["score"].clip(0, 1) * _SCORE_STEPS + 1e-9)}
            yield "errors", as_json(packed(pa.table(facts)))
            boxes = {name: _corners(errors[name] / frames[photos]) for name in ("box", "true_box")}
            boxes["labels"] = _corners(np.concatenate(labels) / frames[owners]) | {"photo": owners}
            yield "boxes", as_json({name: packed(pa.table(columns)) for name, columns in boxes.items()})

    def _reach(self, number: int, photo: PhotoResult) -> Size:
        """How far a photo's boxes go, which matters only where its size is unknown."""
        if photo.row["width"] and photo.row["height"]:
            return Size(0, 0)
        boxes = np.vstack([self._labels[number], self.errors["box"][self._starts[number] : self._starts[number + 1]]])
        return Size(*np.ceil(np.fmax.reduce(boxes[:, 2:], initial=1) - 0.1).astype(int).tolist())


def _inputs(finished: Finished, positions: Ints) -> Iterator[PhotoResult]:
    """Detections take longest to read. They are needed only for the sizes of photos that have no labels."""
    for chunk in finished.run.chunks():
        if wanted := {*positions[slice(*positions.searchsorted([chunk.first, chunk.first + chunk.photos]))].tolist()}:
            narrowed = replace(chunk, stages=[]) if finished.reduction.outcomes else chunk.only(wanted)
            yield from (each for each in narrowed.read() if each.position in wanted)


def _corners(shares: Floats) -> dict[str, Ints]:
    return dict(zip(CORNERS, _whole((shares.T.clip(-1, 2) + 1) * _STEPS_A_SIDE + 0.5), strict=True))


def _whole(values: Floats) -> Ints:
    return np.where(np.isnan(values), _NONE, values).astype(np.int64, order="C")
