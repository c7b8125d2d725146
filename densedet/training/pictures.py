"""The training pictures, reduced once and kept on disk for random access."""

import functools
import io
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from PIL import Image
from torch.utils.data import DataLoader, Dataset

from densedet.boxes import Size, Targets, rescaled, typical_side
from densedet.errors import InputError, PhotoError
from densedet.inference.scaling import Scaling
from densedet.progress import say, track
from densedet.storage.images import decode
from densedet.storage.sets import PhotoSet
from densedet.storage.shards import Sample
from densedet.threads import in_threads
from densedet.training.scenes import draw_scene
from densedet.training.scenes.products import Cutouts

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

    def attempt(numbered: tuple[int, Sample]) -> Picture | None:
        try:
            return _keep_photo(numbered[1], scaling, folder / f"photo-{numbered[0]}.jpg")
        except PhotoError as error:
            say(f"Left out {numbered[1].photo.id}: {error}.")
            return None

    pictures = list(filter(None, track(in_threads(attempt, enumerate(photos)), "Preparing photos", len(photos))))
    if not any(picture.targets.count for picture in pictures):
        raise InputError(
            f"{photos.folder} has no readable photo with a labelled box, so there is nothing to learn from."
        )
    return pictures


def _keep_photo(sample: Sample, scaling: Scaling, path: Path) -> Picture:
    data, size, targets = sample.readable(), sample.photo.size, sample.photo.targets
    assert targets is not None
    view = scaling.first(size)
    if targets.count:
        side = typical_side(rescaled(targets.boxes[~targets.crowd], size, view))
        view = scaling.refit(size, view, max(side, 1))
    kept = min(size, view.scaled(HEADROOM))
    moved = replace(targets, boxes=rescaled(targets.boxes, size, kept).clip(0, (*kept, *kept)))
    return Picture.keep(path, decode(data, kept), moved, view.width / kept.width)


def keep_scenes(count: int, photos: list[Picture], seed: int, folder: Path, processes: int) -> list[Picture]:
    """Shelves stocked with drawn products and the photos' own. With no `processes`, this one draws them."""
    if not count:
        return []
    rng = Random(seed)
    scenes = _Scenes(seed, _cutouts(rng.sample(photos, min(len(photos), 200)), rng), folder)
    drawn = DataLoader(scenes, batch_size=None, sampler=range(count), num_workers=processes)
    return list(track(drawn, "Drawing scenes", count))


@dataclass(frozen=True)
class _Scenes(Dataset[Picture]):
    """A few are sparse or empty."""

    seed: int
    cutouts: Cutouts
    folder: Path

    def __getitem__(self, number: int) -> Picture:
        rng = Random(f"{self.seed} {number}")
        stocked = rng.choices([0.97, 0.85, 0.4, 0], weights=[60, 30, 6, 4])[0]
        scene = draw_scene(
            2**62 + rng.getrandbits(62),  # far from the seeds of the demo and the tests
            Size(768, 768),
            stocked=stocked,
            aslant=rng.choice([0, 0, rng.random()]),
            piled=rng.choice([0, 0, 0, 0.6]) * (stocked > 0.5),
            fitted=rng.choice([0, 0, 0.3, 0.9]),
            cutouts=self.cutouts,
        )
        return Picture.keep(self.folder / f"scene-{number}.jpg", scene.image, Targets.of(scene.boxes), 1)


def _cutouts(photos: Iterable[Picture], rng: Random) -> Cutouts:
    groups = []
    for photo in photos:
        boxes = photo.targets.boxes[~photo.targets.crowd].round()
        clear = [tuple(box) for box in boxes if min(box[2:] - box[:2]) >= 24 and math.prod(box[2:] - box[:2]) >= 45**2]
        if len(clear) >= 10:
            groups.append([photo.image().crop(box) for box in rng.sample(clear, min(len(clear), 150))])
    return groups
