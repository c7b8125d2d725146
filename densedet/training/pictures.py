"""The training pictures, reduced once and kept on disk for random access."""

import functools
import io
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from densedet.boxes import Floats, Size, Targets, rescaled, typical_side
from densedet.errors import InputError, PhotoError
from densedet.inference.scaling import Scaling
from densedet.media.images import decode, encode_jpeg
from densedet.progress import say, track
from densedet.threads import in_threads
from densedet.training.augment import Labelled
from densedet.training.shelf_labels import ShelfLabels, from_boxes
from densedet.training.sources import Example, Examples
from densedet.training.spool import Spool


@dataclass(frozen=True)
class Encoded:
    """A picture on its way to the disk."""

    jpeg: bytes
    targets: Targets
    shelves: ShelfLabels
    scale: float
    """From the kept picture to the size at which the network would see it."""

    def kept(self, spool: Spool) -> "Picture":
        return Picture((spool, spool.append(self.jpeg), len(self.jpeg)), self.targets, self.shelves, self.scale)


@dataclass(frozen=True)
class Picture:
    place: tuple[Spool, int, int]
    """Its file, its start there and its length."""
    targets: Targets
    shelves: ShelfLabels
    scale: float

    def load(self) -> Labelled:
        return Labelled(_decoded(*self.place), self.targets, self.shelves)


@functools.lru_cache(maxsize=96)
def _decoded(spool: Spool, start: int, length: int) -> Image.Image:
    return Image.open(io.BytesIO(spool.read(start, length)))


def keep_photos(examples: Examples, scaling: Scaling, zoom: float, spool: Spool) -> list[Picture]:
    """Each is `zoom` times as large as the network would see it, for crops that zoom in.

    An unreadable photo is named and left out.
    """

    def attempt(example: Example) -> Encoded | None:
        try:
            return _reduced(example, scaling, zoom, complete=examples.source.complete)
        except PhotoError as error:
            say(f"Left out {example.sample.photo.id}: {error}.")
            return None

    reduced = track(in_threads(attempt, examples), "Preparing photos", len(examples))
    pictures = [photo.kept(spool) for photo in reduced if photo]
    if not any(picture.targets.count or len(picture.shelves.gaps) for picture in pictures):
        raise InputError(
            f"{examples.photos.folder} has no readable photo with a labelled box, so there is nothing to learn from."
        )
    return pictures


def shelving(boxes: Floats, size: Size) -> Floats:
    """The box that holds these products and any unlabelled neighbours. Under 8 products say nothing about it."""
    if len(boxes) < 8:
        return np.array([0, 0, *size], float)
    margin = np.median(boxes[:, 2:] - boxes[:, :2], axis=0) * (2, 1.5)
    return np.hstack([boxes[:, :2].min(axis=0) - margin, boxes[:, 2:].max(axis=0) + margin]).clip(0, (*size, *size))


def view_size(example: Example, scaling: Scaling) -> Size:
    """The size at which a network that found the labelled boxes would see the photo."""
    size, objects, gaps = example.sample.photo.size, example.objects, example.gaps
    view = scaling.first(size)
    if objects and objects.count:
        return scaling.refit(size, view, max(typical_side(rescaled(objects.boxes[~objects.crowd], size, view)), 1))
    if gaps is not None and len(gaps):
        return scaling.refit(size, view, max(typical_side(rescaled(gaps, size, view)) / 2, 1))  # a gap fits several
    return view


def _reduced(example: Example, scaling: Scaling, zoom: float, *, complete: bool) -> Encoded:
    data, size = example.sample.readable(), example.sample.photo.size
    targets, gaps = Targets.of(()) if example.objects is None else example.objects, example.gaps
    view = view_size(example, scaling)
    kept = min(size, view.scaled(zoom))
    targets = replace(targets, boxes=rescaled(targets.boxes, size, kept).clip(0, (*kept, *kept)))
    gaps = None if gaps is None else rescaled(gaps, size, kept)

    products = targets.boxes[~targets.crowd]
    region = shelving(products[:0] if complete else products, kept)
    if example.objects is None:
        targets = Targets.of(region, crowd=True)
    elif not complete:
        labelled = products if gaps is None else np.vstack([products, gaps])
        targets = Targets.joined([targets, Targets.of(_uncovered(region, labelled), crowd=True)])
    return Encoded(
        encode_jpeg(decode(data, kept), 95), targets, from_boxes(products, gaps, region), view.width / kept.width
    )


def _uncovered(region: Floats, boxes: Floats, step: int = 16) -> Floats:
    """Strips, `step` pixels high, that fill what `boxes` leave of a region."""
    x, strips = np.arange(region[0], region[2] + 4, 4), []
    for top in np.arange(region[1], region[3], step):
        crossing = boxes[(boxes[:, 1] < top + step / 2) & (top + step / 2 < boxes[:, 3])]
        free = ~((crossing[:, :1] < x) & (x < crossing[:, 2:3])).any(axis=0)
        for start, stop in np.flatnonzero(np.diff(free, prepend=False, append=False)).reshape(-1, 2):
            strips.append((x[start], top, x[stop - 1], top + step))
    return np.array(strips).reshape(-1, 4)
