"""Labelled photos to train on, alike whether they lie in a set or in a plain folder."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property

import pyarrow as pa

from densedet.errors import InputError, PhotoError
from densedet.formats.labelling import label_photos
from densedet.options.files import LabelledPhotos
from densedet.storage.folders import list_photos, read_file, require_listed
from densedet.storage.images import without_rotation
from densedet.storage.location import Location
from densedet.storage.photos import Photo
from densedet.storage.sets import PhotoSet, checked_samples, damaged, hash_names, is_set
from densedet.storage.shards import PHOTO_FIELDS, Sample, read_columns, rows_of
from densedet.threads import in_threads


class Photos(ABC):
    folder: Location
    classes: tuple[str, ...]

    @property
    @abstractmethod
    def labels(self) -> list[Photo]:
        """Every photo, without its pixels."""

    @abstractmethod
    def samples(self, places: Collection[int]) -> Iterator[Sample]:
        """The photos at these places in `labels`, in that list's order."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Of the photos and labels, wherever they lie."""

    @abstractmethod
    def has_polygons(self) -> bool: ...


def open_photos(folder: Location, options: LabelledPhotos, labels_option: str = "--labels") -> Photos:
    if is_set(folder):
        if given := [name for name in LabelledPhotos.model_fields if getattr(options, name)]:
            option = labels_option if options.labels else f"--{given[0].replace('_', '-')}"
            raise InputError(f"{folder} is a set, whose photos and labels are fixed. Leave out {option}.")
        return SetPhotos(folder)
    if not options.labels:
        raise InputError(f"{folder} is no set that `pack` wrote. For a folder of photos, give {labels_option}.")
    return FolderPhotos(folder, options)


class SetPhotos(Photos):
    def __init__(self, folder: Location) -> None:
        self._set = PhotoSet.open(folder, labelled=True)
        self.folder, self.classes = folder, self._set.manifest.classes

    @cached_property
    def labels(self) -> list[Photo]:
        photos: list[Photo] = []
        for shard in self._set.manifest.shards:
            try:
                table = read_columns(self.folder / shard.name, [name for name, _ in PHOTO_FIELDS])
            except (OSError, pa.ArrowException):
                raise damaged(self.folder / shard.name) from None
            photos += map(Photo.from_row, rows_of(table))
        return photos

    def samples(self, places: Collection[int]) -> Iterator[Sample]:
        first = 0
        for shard in self._set.manifest.shards:
            if any(place in places for place in range(first, first + shard.photos)):
                numbered = enumerate(checked_samples(self.folder, shard), first)
                yield from (sample for place, sample in numbered if place in places)
            first += shard.photos

    def fingerprint(self) -> str:
        return self._set.manifest.fingerprint()

    def has_polygons(self) -> bool:
        return self._set.has_polygons()


class FolderPhotos(Photos):
    def __init__(self, folder: Location, options: LabelledPhotos) -> None:
        listing = list_photos(folder)
        require_listed(folder, listing.unlisted)
        self._bytes = {file.path: file.size for file in listing.photos}
        labelled = label_photos(folder, list(self._bytes), options)
        labelled.understood.warn()
        self.folder, self.classes, self._labels = folder, labelled.classes, labelled.photos
        self._as_stored = options.ignore_exif_rotation

    @property
    def labels(self) -> list[Photo]:
        return self._labels

    def samples(self, places: Collection[int]) -> Iterator[Sample]:
        return in_threads(self._sample, (self._labels[place] for place in sorted(places)))

    def _sample(self, photo: Photo) -> Sample:
        try:
            data = b"" if photo.error else read_file(self.folder / photo.id)
            return Sample(photo, without_rotation(data) if data and self._as_stored else data)
        except PhotoError as error:
            return Sample(replace(photo, error=str(error)), b"")

    def fingerprint(self) -> str:
        """A file is known by its name and length, so that a short training need not read a large folder."""
        each = (f"{hashlib.sha256(photo.digest()).hexdigest()} {self._bytes[photo.id]}" for photo in self._labels)
        return hash_names([*self.classes, *each])

    def has_polygons(self) -> bool:
        return any(photo.targets and photo.targets.extremes is not None for photo in self._labels)
