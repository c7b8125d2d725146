"""Boxes for photos that have no labels, from the large model at several views of each."""

import functools
import math
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from random import Random

import numpy as np
from PIL import ImageOps
from pydantic import TypeAdapter, ValidationError

from densedet.boxes import Candidates, Targets, rescaled
from densedet.errors import InputError, PhotoError
from densedet.formats.labels.categories import DEFAULT_CLASS
from densedet.inference.base import in_photo
from densedet.inference.file import Model
from densedet.inference.predictor import Predictor
from densedet.inference.runtimes.devices import Device
from densedet.media.images import Header
from densedet.media.pixels import Pixels
from densedet.merge import Em
from densedet.progress import bar, say
from densedet.storage.location import Location
from densedet.storage.photos import Photo
from densedet.storage.sets import hash_names
from densedet.storage.shards import Sample
from densedet.training.photos import Photos

MIRRORED_ZOOM = 1.3
"""The second view is mirrored and so much larger. Two views make other mistakes, which their merging evens out."""
_MIRRORED = 2
"""EXIF's orientation for such a view."""
_MERGER = Em(rounds=1, half_support=1.5)
"""The two views give about three times the candidates of one, and so three times the support."""
UNSURE = 0.7
"""A box from this share of the count threshold up to it is neither object nor background."""
_FEWEST = 4
"""So many photos are boxed however short the time."""

Scored = list[tuple[float, float, float, float, float]]
"""Left, top, right and bottom in pixels of the upright photo, and the score."""
_SAVED = TypeAdapter(dict[str, dict[int, Scored]])


@dataclass(frozen=True)
class Boxing:
    saved: Location
    """Boxes are kept in this file as they are made. Those that an interrupted training left there count."""
    device: Device
    most_photos: int
    seconds: float | None


class PseudoLabelled(Photos):
    """Photos whose `targets` are None until `label` has reached them."""

    def __init__(self, photos: Photos, labeller: Model, classes: tuple[str, ...] = (DEFAULT_CLASS,)) -> None:
        self._photos, self._labeller, self.folder, self.classes = photos, labeller, photos.folder, classes
        self._labels = [replace(photo, targets=None) for photo in photos.labels]

    @property
    def labels(self) -> list[Photo]:
        return self._labels

    def samples(self, places: Collection[int]) -> Iterator[Sample]:
        for place, sample in zip(sorted(places), self._photos.samples(places), strict=True):
            yield replace(sample, photo=replace(sample.photo, targets=self._labels[place].targets))

    def fingerprint(self) -> str:
        return hash_names([self._photos.fingerprint(), self._labeller.fingerprint()])

    def has_polygons(self) -> bool:
        return False

    def label(self, boxing: Boxing) -> set[int]:
        """Box photos, in a random order, up to the limits of `boxing`. Returns the places of those that have boxes."""
        deadline = time.monotonic() + (math.inf if boxing.seconds is None else boxing.seconds)
        done = _read(boxing.saved).get(key := self.fingerprint(), {})
        order = Random(0).sample(range(len(self._labels)), min(boxing.most_photos, len(self._labels)))
        waiting = [place for place in order if place not in done]
        predictor = functools.cache(lambda: self._labeller.predictor(self._labeller.runtime(boxing.device)))
        with bar("Boxing photos", len(order), len(done)) as progress:
            while waiting and not (done and time.monotonic() >= deadline):
                count = max(_FEWEST, len(done) // 8)  # each round reads shards and saves all, so the rounds grow
                places, waiting = sorted(waiting[:count]), waiting[count:]
                for place, sample in zip(places, self._photos.samples(places), strict=True):
                    try:
                        done[place] = self._boxes(predictor(), sample.readable())
                    except PhotoError as error:
                        say(f"Left out {sample.photo.id}: {error}.")
                    progress.advance(1)
                    if len(done) >= _FEWEST and time.monotonic() >= deadline:
                        break
                boxing.saved.publish(_SAVED.dump_json({key: done}))
        for place, scored in done.items():
            rows = np.reshape(scored, (-1, 5))
            targets = Targets.of(rows[:, :4], crowd=rows[:, 4] < self._labeller.count_threshold())
            self._labels[place] = replace(self._labels[place], targets=targets)
        return set(done)

    def _boxes(self, predictor: Predictor, data: bytes) -> Scored:
        first = predictor.propose(pixels := Pixels(data), Em().min_objectness)
        frame = first.candidates.frame
        larger = ImageOps.mirror(pixels.at(frame.scaled(MIRRORED_ZOOM)))
        second = predictor.candidates(larger, Em().min_objectness)
        back = Header(frame, _MIRRORED).boxes_upright(rescaled(second.boxes, second.frame, frame))
        both = Candidates.joined([first.candidates, replace(second, boxes=back, frame=frame)])
        merged = in_photo(_MERGER(both), frame, first.photo)
        kept = merged.counted(UNSURE * self._labeller.count_threshold())
        return list(map(tuple, np.column_stack([kept.boxes.round(1), kept.scores.round(3)]).tolist()))


def _read(saved: Location) -> dict[str, dict[int, Scored]]:
    try:
        return _SAVED.validate_json(saved.read_bytes()) if saved.exists() else {}
    except ValidationError:
        raise InputError(f"{saved} is not from this training. Remove it, or choose another --out.") from None
