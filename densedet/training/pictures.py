"""The training pictures, reduced once and kept on disk for random access."""

import functools
import io
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from PIL import Image

from densedet.boxes import Size, Targets, rescaled, typical_side
from densedet.data.images import decode
from densedet.data.scenes import draw_scene
from densedet.data.scenes.products import Cutouts
from densedet.data.sets import PhotoSet
from densedet.errors import InputError, PhotoError
from densedet.models.scaling import Scaling
from densedet.progress import say, track

HEADROOM = 1.35
"""Photos are kept this much larger than the network sees them, for crops that zoom in."""


@dataclass(frozen=True)
class Picture:
    path: Path
    targets: Targets
    scale: float
    """From the kept picture to the size at which the network would see it."""

    @classmethod
    def keep(cls, path: Path, image: Image.Image, targets: Targets, scale: float) -> "Picture":
        image.save(path, "JPEG", quality=95, subsampling=0)
        return cls(path, targets, scale)

    def image(self) -> Image.Image:
        return _load(self.path)


@functools.lru_cache(maxsize=32)
def _load(path: Path) -> Image.Image:
    return Image.open(io.BytesIO(path.read_bytes()))


def keep_photos(photos: PhotoSet, scaling: Scaling, folder: Path) -> list[Picture]:
    """An unreadable photo is named and left out."""
    pictures: list[Picture] = []
    for sample in track(photos, "Preparing photos", len(photos)):
        photo, targets = sample.photo, sample.photo.targets
        assert targets is not None
        try:
            data, view = sample.readable(), scaling.first(photo.size)
            if targets.count:
                side = typical_side(rescaled(targets.boxes[~targets.crowd], photo.size, view))
                view = scaling.refit(photo.size, view, max(side, 1))
            kept = min(photo.size, view.scaled(HEADROOM))
            image = decode(data, kept)
        except PhotoError as error:
            say(f"Left out {photo.id}: {error}.")
            continue
        moved = replace(targets, boxes=rescaled(targets.boxes, photo.size, kept).clip(0, (*kept, *kept)))
        pictures.append(Picture.keep(folder / f"photo-{len(pictures)}.jpg", image, moved, view.width / kept.width))
    if not any(picture.targets.count for picture in pictures):
        raise InputError(
            f"{photos.folder} has no readable photo with a labelled box, so there is nothing to learn from."
        )
    return pictures


def keep_scenes(count: int, photos: list[Picture], seed: int, folder: Path) -> list[Picture]:
    """Shelves stocked with drawn products and the photos' own; a few are sparse or empty."""
    rng = Random(seed)
    cutouts = _cutouts(rng.sample(photos, min(len(photos), 200)), rng)
    pictures = []
    for number in track(range(count), "Drawing scenes", count):
        stocked = rng.choices([0.97, 0.85, 0.4, 0], weights=[60, 30, 6, 4])[0]
        aslant, piled = rng.choice([0, 0, rng.random()]), rng.choice([0, 0, 0, 0.6]) * (stocked > 0.5)
        seed = 2**62 + rng.getrandbits(62)  # far from the seeds of the demo and the tests
        scene = draw_scene(seed, Size(768, 768), stocked=stocked, aslant=aslant, piled=piled, cutouts=cutouts)
        pictures.append(Picture.keep(folder / f"scene-{number}.jpg", scene.image, Targets.of(scene.boxes), 1))
    return pictures


def _cutouts(photos: Iterable[Picture], rng: Random) -> Cutouts:
    groups = []
    for photo in photos:
        boxes = photo.targets.boxes[~photo.targets.crowd].round()
        clear = [tuple(box) for box in boxes if min(box[2:] - box[:2]) >= 24 and math.prod(box[2:] - box[:2]) >= 45**2]
        if len(clear) >= 10:
            groups.append([photo.image().crop(box) for box in rng.sample(clear, min(len(clear), 150))])
    return groups
