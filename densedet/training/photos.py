"""Labelled photos to train on, alike whether they lie in a set, a plain folder or a data set."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import pyarrow as pa

from densedet.errors import InputError, PhotoError
from densedet.formats.labels.datasets.opening import Choice, Opening, one_split
from densedet.formats.labels.datasets.photos import DatasetPhotos
from densedet.formats.labels.labelling import label_photos
from densedet.media.images import without_rotation
from densedet.options.files import LabelledPhotos
from densedet.progress import say
from densedet.storage.containers import Address, PhotoReader
from densedet.storage.folders import Listing, require_listed
from densedet.storage.location import File, Location
from densedet.storage.photos import Photo
from densedet.storage.sets import PhotoSet, checked_samples, damaged, hash_names, is_set
from densedet.storage.shards import PHOTO_FIELDS, Sample, read_columns, rows_of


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


def open_photos(
    folder: Location,
    options: LabelledPhotos,
    labels_option: str | None = "--labels",
    choose: Choice = one_split,
) -> Photos:
    """`labels_option` is what an error asks for where there are no labels. With None, such photos have no `classes`."""
    if is_set(folder):
        if given := [name for name in LabelledPhotos.model_fields if getattr(options, name)]:
            option = labels_option if options.labels and labels_option else f"--{given[0].replace('_', '-')}"
            raise InputError(f"{folder} is a set, whose photos and labels are fixed. Leave out {option}.")
        return SetPhotos(folder, labelled=bool(labels_option))
    if isinstance(found := Opening.of(options, choose).open(folder), Listing):
        if labels_option and not options.labels:
            raise InputError(f"{folder} is no set that `pack` wrote. For a folder of photos, give {labels_option}.")
        return LoosePhotos.of_folder(folder, found, options)
    if not (photos := DatasetPhotos(found, options)).labelling.classes and labels_option:
        raise InputError(f"{folder} has no column of boxes. Give {labels_option}.")
    return LoosePhotos.of_dataset(photos, options)


class SetPhotos(Photos):
    def __init__(self, folder: Location, *, labelled: bool = True) -> None:
        self._set = PhotoSet.open(folder, labelled=labelled)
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


@dataclass
class LoosePhotos(Photos):
    """Those of a folder or a data set, which are read where they lie."""

    folder: Location
    classes: tuple[str, ...]
    photos: list[tuple[Photo, Address]]
    as_stored: bool
    unnamed: tuple[File, ...] = ()
    """The photos of a folder that its labels do not name."""

    @classmethod
    def of_folder(cls, folder: Location, listing: Listing, options: LabelledPhotos) -> Self:
        require_listed(folder, listing.unlisted)
        sizes = {file.path: file.size for file in listing.photos}
        labelled = label_photos(folder, list(sizes), options)
        labelled.understood.warn()
        photos = [(photo, Address(folder / photo.id, size=sizes.get(photo.id, 0))) for photo in labelled.photos]
        named = {photo.id for photo in labelled.photos}
        unnamed = tuple(file for file in listing.photos if file.path not in named)
        return cls(folder, labelled.classes, photos, options.ignore_exif_rotation, unnamed)

    @classmethod
    def of_dataset(cls, photos: DatasetPhotos, options: LabelledPhotos) -> Self:
        """In the order of their rows, in which they are quickest to read."""
        for cause in photos.dataset.faults.values():
            say(f"Left out: {cause}.")
        labelled, understood = photos.labelled(photos.headers(photos.listed))
        (photos.understood | understood).warn()
        pairs = zip(labelled, (each.address for each in photos.listed), strict=True)
        ordered = sorted(pairs, key=lambda pair: pair[1].order())
        return cls(photos.dataset.location, photos.labelling.classes, ordered, options.ignore_exif_rotation)

    @cached_property
    def labels(self) -> list[Photo]:
        return [photo for photo, _ in self.photos]

    def samples(self, places: Collection[int]) -> Iterator[Sample]:
        wanted = [self.photos[place] for place in sorted(places)]
        with PhotoReader() as reader:
            for (photo, _), data in zip(wanted, reader.read_all([address for _, address in wanted]), strict=True):
                if photo.error or isinstance(data, PhotoError):
                    yield Sample(replace(photo, error=photo.error or str(data)), b"")
                else:
                    yield Sample(photo, without_rotation(data) if self.as_stored else data)

    def fingerprint(self) -> str:
        """A file is known by its name and length, so that a short training need not read a large folder."""
        each = (f"{hashlib.sha256(photo.digest()).hexdigest()} {address.size}" for photo, address in self.photos)
        return hash_names([*self.classes, *each])

    def has_polygons(self) -> bool:
        return any(photo.targets and photo.targets.extremes is not None for photo in self.labels)
