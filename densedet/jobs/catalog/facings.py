"""Reading the facings in the photos that a catalogue is made of."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from densedet.boxes import Floats, Ints, Size, beyond
from densedet.errors import PhotoError
from densedet.formats.retail.catalog import LONG_SIDE
from densedet.formats.retail.pack_shots import cut_out
from densedet.media.images import without_rotation
from densedet.media.one_thread import one_opencv_thread
from densedet.media.pixels import Pixels, jpeg_of
from densedet.pipeline.sources import Read, Source
from densedet.progress import track
from densedet.recognition.embedder import EMBEDDING, Embedder, Embeddings, facings_in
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
    embeddings: Embeddings
    pictures: np.ndarray
    """Each one's JPEG file, so that no photo is decoded again for those that become references."""


class Photos:
    """A source's photos. One that cannot be read is noted and left out."""

    def __init__(self, source: Source, unrotated: bool) -> None:
        self.source, self._unrotated = source, unrotated
        self.failures = {entry.id: entry.error for entry in source.entries if entry.error}

    def map(
        self, function: Callable[[int, bytes], Result], places: Sequence[int], title: str
    ) -> Iterator[tuple[int, Result]]:
        """Each readable photo's place and result, in the order in which they are quickest to read."""
        entries = self.source.entries
        places = sorted((place for place in places if not entries[place].error), key=lambda at: entries[at].order())

        def one(numbered: tuple[int, Read]) -> tuple[int, Result] | None:
            place, (data, _, fault, _) = numbered
            try:
                if fault:
                    raise PhotoError(fault)
                return place, function(place, without_rotation(data) if self._unrotated else data)
            except PhotoError as error:
                self.failures[entries[place].id] = str(error)
                return None

        reads = zip(places, self.source.read(entries[place] for place in places), strict=True)
        return filter(None, track(map_on_cores(one, reads, len(places)), title, len(places)))

    def embedded(self, places: Sequence[int], boxes_in: Callable[[int, Pixels], Floats]) -> Facings:
        embedder = Embedder()

        @one_opencv_thread
        def embed(place: int, data: bytes) -> Facings:
            boxes = boxes_in(place, pixels := Pixels(data, for_crops=True))
            facings = facings_in(pixels, boxes)
            pictures = np.array(list(map(_as_jpeg, facings)), object)
            return Facings(np.full(len(boxes), place), boxes, embedder.of_facings(facings), pictures)

        none = Facings(np.empty(0, np.int64), np.empty((0, 4)), np.empty(0, EMBEDDING), np.empty(0, object))
        found = dict(self.map(embed, places, "Looking at facings"))
        each = [found[place] for place in places if place in found]
        return Facings(*map(np.concatenate, zip(none, *each, strict=True)))

    def are_pack_shots(self) -> bool:
        """Whether most of a few have a white or transparent ground."""
        sampled = spread(range(self.source.photos), _SAMPLED)
        verdicts = dict(self.map(lambda _, data: cut_out(data).outline is not None, sampled, "Looking at photos"))
        return 2 * sum(verdicts.values()) > len(verdicts)


def _as_jpeg(facing: np.ndarray) -> bytes:
    size = Size(*facing.shape[1::-1])
    return jpeg_of(facing, size.scaled(min(LONG_SIDE / max(size), 1)), 95)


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
