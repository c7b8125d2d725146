"""Reading the facings in the photos that a catalogue is made of."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np

from densedet.boxes import Floats, Ints, beyond
from densedet.errors import PhotoError
from densedet.formats.pack_shots import cut_out
from densedet.inference.embedder import LOOK, Embedder, Looks
from densedet.pipeline.sources import Source
from densedet.progress import track
from densedet.storage.images import read_header, without_rotation
from densedet.storage.photos import Photo
from densedet.storage.shards import rows_of
from densedet.threads import map_on_cores

Result = TypeVar("Result")

_SAMPLED = 7


class Facings(NamedTuple):
    """A row for each."""

    photos: Ints
    """Places in the source."""
    boxes: Floats
    looks: Looks


class Photos:
    """A source's photos. One that cannot be read is noted and left out."""

    def __init__(self, source: Source, unrotated: bool) -> None:
        self.source, self._unrotated = source, unrotated
        self.failures = {entry.id: entry.error for entry in source.entries if entry.error}

    def map(
        self, function: Callable[[int, bytes], Result], places: Sequence[int], title: str
    ) -> Iterator[tuple[int, Result]]:
        def one(place: int) -> tuple[int, Result] | None:
            try:
                return place, function(place, self._read(place))
            except PhotoError as error:
                self.failures[self.source.entries[place].id] = str(error)
                return None

        return filter(None, track(map_on_cores(one, places, len(places)), title, len(places)))

    def embedded(self, places: Sequence[int], boxes_in: Callable[[int, bytes], Floats]) -> Facings:
        embedder = Embedder()

        def embed(place: int, data: bytes) -> Facings:
            boxes = boxes_in(place, data)
            return Facings(np.full(len(boxes), place), boxes, embedder.in_photo(data, read_header(data).upright, boxes))

        none = Facings(np.empty(0, np.int64), np.empty((0, 4)), np.empty(0, LOOK))
        each = [facings for _, facings in self.map(embed, places, "Looking at facings")]
        return Facings(*map(np.concatenate, zip(none, *each, strict=True)))

    def are_pack_shots(self) -> bool:
        """Whether most of a few have a white or transparent ground."""
        verdicts = []
        for place in spread(range(self.source.photos), _SAMPLED):
            with suppress(PhotoError):
                verdicts.append(cut_out(self._read(place)).outline is not None)
        return 2 * sum(verdicts) > len(verdicts)

    def _read(self, place: int) -> bytes:
        entry = self.source.entries[place]
        if entry.error:
            raise PhotoError(entry.error)
        reader = self.source.reader(entry)
        read = next(reader.read_rows([entry])) if reader.is_shard else reader.read_file(entry)
        if read.error:
            raise PhotoError(read.error)
        return without_rotation(read.data) if self._unrotated else read.data


def labelled_boxes(source: Source) -> tuple[dict[int, Floats], Ints]:
    """The boxes by photo, and the classes of them all. A crowd is no facing."""
    boxes, labels = {}, [np.empty(0, np.int64)]
    for place, photo in enumerate(Photo.from_row(row) for table in source.tables() for row in rows_of(table)):
        if (targets := photo.targets) and not photo.error:
            kept = ~targets.crowd & ~beyond(targets.boxes, photo.size)
            boxes[place] = targets.boxes[kept]
            labels.append(targets.labels[kept])
    return boxes, np.concatenate(labels)


def spread(items: Sequence[int], most: int) -> list[int]:
    """No more than so many, evenly from first to last."""
    return [items[at * len(items) // min(most, len(items))] for at in range(min(most, len(items)))]
