"""Drawn scenes to train on: their mix, and the pieces of real photos that they wear."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from random import Random

import numpy as np
from PIL import Image
from torch.utils.data import DataLoader, Dataset

from densedet.boxes import Floats, Size, typical_side
from densedet.media.images import encode_jpeg
from densedet.progress import track
from densedet.training.augment import Labelled
from densedet.training.paint_out import empty_patches
from densedet.training.pictures import Encoded, Picture, shelving
from densedet.training.scenes import Scene, draw_scene
from densedet.training.scenes.products import Cutouts
from densedet.training.scenes.room import Backdrops
from densedet.training.spool import Spool

_MOST_PATCHES = 1000


@dataclass(frozen=True)
class Scenes:
    pictures: list[Picture] = field(default_factory=list)
    patches: list[Image.Image] = field(default_factory=list)
    """Empty space from them, to paint real products out with."""
    backdrops: Backdrops = ()


def keep_scenes(
    count: int,
    sources: list[list[Picture]],
    shares: list[float],
    seed: int,
    ideal: float,
    spool: Spool,
    processes: int,
    *,
    with_objects: bool,
) -> Scenes:
    """With no `processes`, this one draws them. Without objects, they teach only the shelf head."""
    if not count:
        return Scenes()
    rng = Random(seed)
    photos = [photo for source in sources for photo in rng.sample(source, min(len(source), 200))]
    # A source lends by its share, however many photos it has.
    lenders = [
        photo
        for source, share in zip(sources, shares, strict=True)
        for photo in rng.sample(source, min(len(source), round(40 * share)))
    ]
    scenes = Scenes(backdrops=_backdrops(photos))
    drawing = _Drawing(seed, ideal, _cutouts(lenders, rng), scenes.backdrops)
    drawn = DataLoader(drawing, batch_size=None, sampler=range(count), num_workers=processes, collate_fn=tuple)
    for scene, patches in track(drawn, "Drawing scenes", count):
        unlabelled = replace(scene.targets, crowd=np.ones(len(scene.targets), bool))
        scenes.pictures.append((scene if with_objects else replace(scene, targets=unlabelled)).kept(spool))
        scenes.patches.extend(patches[: _MOST_PATCHES - len(scenes.patches)])
    return scenes


def varied_scene(rng: Random, cutouts: Cutouts = (), backdrops: Backdrops = ()) -> Scene:
    """Most are well stocked and seen from the front. Some are sparse, bare, aslant, piled, hung or behind glass."""
    spirals = rng.random() < 0.08
    return draw_scene(
        2**62 + rng.getrandbits(62),  # far from the seeds of the demo and the tests
        Size(768, 1024),
        stocked=rng.choices([0.97, 0.9, 0.75, 0.35, 0], weights=[48, 33, 12, 5, 2])[0],
        aslant=rng.choice([0, rng.random()]),
        piled=rng.choice([0] * 19 + [0.6]),
        hung=rng.choice([0] * 14 + [0.5, 1]),
        jostled=rng.choice([0, 0.1, 0.3, 0.7]),
        printed=0.7,
        closeness=rng.choice([1, 1, rng.uniform(1, 1.8)]),
        fitted=1 if spirals else rng.choice([0, 0, 0, 0.3, 0.95]),
        fitting="spirals" if spirals else rng.choice(("pushers", "pushers", "pushers", "fence")),
        cutouts=cutouts,
        backdrops=backdrops,
    )


@dataclass(frozen=True)
class _Drawing(Dataset[tuple[Encoded, list[Image.Image]]]):
    seed: int
    ideal: float
    """The side of the median product, in pixels, to which a scene is brought as far as it stays sharp."""
    cutouts: Cutouts
    backdrops: Backdrops

    def __getitem__(self, number: int) -> tuple[Encoded, list[Image.Image]]:
        rng = Random(f"{self.seed} {number}")
        scene = varied_scene(rng, self.cutouts, self.backdrops)
        scale = min(self.ideal / max(typical_side(scene.boxes), 1), 1.2) if len(scene.boxes) else 1
        encoded = Encoded(encode_jpeg(scene.image, rng.randint(75, 95)), scene.targets, scene.shelves, scale)
        return encoded, empty_patches(Labelled(scene.image, scene.targets, scene.shelves), rng)


def clear_boxes(boxes: Floats, rng: Random) -> list[tuple[float, float, float, float]]:
    """Those of a photo's N x 4 that a scene may wear. A photo with few lends none."""
    boxes = boxes.round()
    sizes = boxes[:, 2:] - boxes[:, :2]
    clear = boxes[(sizes.min(axis=1) >= 20) & (sizes.prod(axis=1) >= 36**2)].tolist()
    # Round things are mostly loose fruit.
    clear = [box for box in clear if not 0.8 < (box[2] - box[0]) / (box[3] - box[1]) < 1.4 or rng.random() < 0.1]
    return [tuple(box) for box in rng.sample(clear, min(len(clear), 150))] if len(clear) >= 20 else []


def _cutouts(photos: Iterable[Picture], rng: Random) -> Cutouts:
    lent = ((photo, clear_boxes(photo.targets.boxes[~photo.targets.crowd], rng)) for photo in photos)
    return [list(map(photo.load().image.crop, boxes)) for photo, boxes in lent if boxes]


def _backdrops(photos: Iterable[Picture]) -> Backdrops:
    """The margins of photos, around their products."""
    backdrops = []
    for photo in photos:
        image = photo.load().image
        (width, height), products = image.size, photo.targets.boxes[~photo.targets.crowd]
        left, top, right, bottom = shelving(products, Size(width, height)).tolist()
        for margin in ((0, 0, width, top), (0, bottom, width, height), (0, 0, left, height), (right, 0, width, height)):
            if min(margin[2] - margin[0], margin[3] - margin[1]) > 120:
                backdrops.append(image.crop(margin).reduce(3))
    return backdrops
