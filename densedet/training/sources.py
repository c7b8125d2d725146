"""The labelled photos that a training draws on, with their products and their gaps."""

import copy
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pydantic import model_validator

from densedet.boxes import Floats, Targets
from densedet.formats.labels.categories import DEFAULT_CLASS
from densedet.settings import Settings, Share
from densedet.storage.location import Location
from densedet.storage.photos import Photo
from densedet.storage.shards import Sample
from densedet.training.photos import Photos, SetPhotos
from densedet.training.pseudo_labels import PseudoLabelled
from densedet.training.selection import covering, to_hold_out


class Source(Settings):
    set: Location | None = None
    """Photos with their objects boxed."""
    gaps: Location | None = None
    """Photos with their empty space boxed: some of the same ones, or others."""
    share: Share = 0.25
    """Of the crops from real photos. The training's main set takes what the others leave."""
    complete: bool = True
    """Every object has a box. Otherwise, what lies unlabelled among the boxes is not taken for background."""

    @model_validator(mode="after")
    def _has_photos(self) -> Self:
        if not (self.set or self.gaps):
            raise ValueError("give `set`, `gaps` or both")
        return self


@dataclass(frozen=True)
class Example:
    sample: Sample
    objects: Targets | None
    gaps: Floats | None
    """Either is None where nobody labelled them."""


class Examples:
    """A source, opened. Boxes of `gap_class` are gaps, and `agnostic` makes all others one class.

    `photos` are those of `source.set`, where that is a folder and no set.
    """

    def __init__(
        self, source: Source, gap_class: str | None = None, *, agnostic: bool = False, photos: Photos | None = None
    ) -> None:
        self.source = source
        self._gaps = SetPhotos(source.gaps) if source.gaps else None
        main = photos or (SetPhotos(source.set) if source.set else self._gaps)
        assert main is not None
        self.photos = main
        self._places, self._left_out = set(range(len(main.labels))), set[int]()
        names = main.classes if source.set else ()
        self._gap_label = names.index(gap_class) if gap_class in names else None
        kept = tuple(name for name in names if name != gap_class)
        self.classes = (DEFAULT_CLASS,) if agnostic or not kept else kept
        numbers = {name: number for number, name in enumerate(self.classes)}
        self._numbers = np.array([numbers.get(name, 0) for name in names], np.int64)
        self.has_objects, self.pseudo_labelled = bool(kept), isinstance(main, PseudoLabelled)

    def used_classes(self) -> set[int]:
        """The numbers of the classes that have a box."""
        return set[int]().union(*self._shown().values())

    def held_out(self) -> tuple[Self, Self | None]:
        """Photos to train on, and others to validate on unless there are too few."""
        if not (held := to_hold_out(self._shown())):
            return self, None
        training, validation = self.only(self._places - held), self.only(held)
        training._left_out, validation._gaps = held, None
        return training, validation

    def at_most(self, count: int) -> Self:
        return self if count >= len(self._places) else self.only(covering(self._shown(), count))

    def only(self, places: set[int]) -> Self:
        part = copy.copy(self)
        part._places = places
        return part

    def _shown(self) -> dict[int, set[int]]:
        """The classes in each photo that could be opened."""
        readable = (place for place in self._places if not self.photos.labels[place].error)
        objects = {place: self._objects(self.photos.labels[place]) for place in readable}
        return {place: set(each.labels[~each.crowd].tolist()) if each else set() for place, each in objects.items()}

    def _objects(self, photo: Photo) -> Targets | None:
        if not self.has_objects or (targets := photo.targets) is None:
            return None
        return replace(targets, labels=self._numbers[targets.labels])[targets.labels != self._gap_label]

    def names(self) -> list[str]:
        return [self.photos.labels[place].id for place in sorted(self._places)]

    def shared_with(self, other: Self) -> int:
        """How many photos have the same name and boxes in both."""
        return len(self._keys() & other._keys())

    def _keys(self) -> set[tuple[str, bytes]]:
        photos = (self.photos.labels[place] for place in self._places)
        return {(photo.id, photo.targets.boxes.tobytes()) for photo in photos if photo.targets}

    def __len__(self) -> int:
        """At most: the two sets may share photos."""
        return len(self._places) + (len(self._gaps.labels) if self._gaps and self.source.set else 0)

    def fingerprint(self) -> str:
        """Of all of the source's photos and labels, wherever they lie."""
        parts = (self.photos if self.source.set else None, self._gaps)
        return " ".join(photos.fingerprint() for photos in parts if photos)

    def __iter__(self) -> Iterator[Example]:
        gaps = {_content(sample): sample.photo.targets for sample in self._gap_samples()}
        # A photo that is held out must not come back in with its gaps.
        seen = set(map(_content, self.photos.samples(self._left_out))) if gaps else set()
        for sample in self.photos.samples(self._places) if self.source.set else ():
            targets = sample.photo.targets
            assert targets is not None
            own = [targets.boxes[targets.labels == self._gap_label]] if self._gap_label is not None else []
            if gaps and (further := gaps.get(content := _content(sample))) is not None:
                own.append(further.boxes)
                seen.add(content)
            yield Example(sample, self._objects(sample.photo), np.vstack(own) if own else None)
        for sample in self._gap_samples():
            if _content(sample) not in seen and sample.photo.targets is not None:
                yield Example(sample, None, sample.photo.targets.boxes)

    def _gap_samples(self) -> Iterable[Sample]:
        if not self._gaps:
            return ()
        return self._gaps.samples(range(len(self._gaps.labels)) if self.source.set else self._places)

    def files(self) -> Iterator[bytes]:
        return (sample.data for sample in self.photos.samples(self._places))


def _content(sample: Sample) -> bytes:
    return hashlib.sha256(sample.data).digest()
