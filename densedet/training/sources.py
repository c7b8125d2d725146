"""The labelled photos that a training draws on, with their products and their gaps."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pydantic import model_validator

from densedet.boxes import Floats, Targets
from densedet.formats.categories import DEFAULT_CLASS
from densedet.settings import Settings, Share
from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet
from densedet.storage.shards import Sample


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
    """A source, opened. Boxes of `gap_class` are gaps, and `agnostic` makes all others one class."""

    def __init__(self, source: Source, gap_class: str | None = None, *, agnostic: bool = False) -> None:
        self.source = source
        self.sets = [PhotoSet.open(folder, labelled=True) for folder in (source.set, source.gaps) if folder]
        names = self.sets[0].manifest.classes if source.set else ()
        self._gap_label = names.index(gap_class) if gap_class in names else None
        kept = tuple(name for name in names if name != gap_class)
        self.classes = (DEFAULT_CLASS,) if agnostic or not kept else kept
        self._numbers = np.array([self.classes.index(name) if name in self.classes else 0 for name in names], np.int64)
        self.has_objects = bool(kept)

    def used_classes(self) -> set[int]:
        """The numbers of the classes that have a box."""
        return {label for example in self if example.objects for label in example.objects.labels.tolist()}

    def __len__(self) -> int:
        """At most: the two sets may share photos."""
        return sum(map(len, self.sets))

    def fingerprint(self) -> str:
        """Of the photos and labels, wherever they lie."""
        return " ".join(photos.manifest.fingerprint() for photos in self.sets)

    def __iter__(self) -> Iterator[Example]:
        gap_photos = self.sets[-1] if self.source.gaps else ()
        gaps = {
            _content(sample): sample.photo.targets.boxes for sample in gap_photos if sample.photo.targets is not None
        }
        paired = set()
        for sample in self.sets[0] if self.source.set else ():
            targets = sample.photo.targets
            assert targets is not None
            is_gap = targets.labels == self._gap_label
            own = [targets.boxes[is_gap]] if self._gap_label is not None else []
            if gaps and (content := _content(sample)) in gaps:
                own.append(gaps[content])
                paired.add(content)
            objects = replace(targets, labels=self._numbers[targets.labels])[~is_gap]
            yield Example(sample, objects if self.has_objects else None, np.vstack(own) if own else None)
        for sample in gap_photos:
            if (content := _content(sample)) not in paired:
                yield Example(sample, None, gaps[content])

    def files(self) -> Iterator[bytes]:
        return (sample.data for sample in self.sets[0])


def _content(sample: Sample) -> bytes:
    return hashlib.sha256(sample.data).digest()
