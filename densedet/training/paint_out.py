"""Making a gap in a real photo, by painting products out with empty space from a drawn scene."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageStat

from densedet.boxes import Floats, areas_of, enclosing, mostly_shared
from densedet.training.augment import Labelled
from densedet.training.scenes.paint import colour, grey, mottle, shaded
from densedet.training.shelf_labels import quads_of


def empty_patches(scene: Labelled, rng: Random, most: int = 2) -> list[Image.Image]:
    """Pictures of a scene's gaps, without what overlaps their sides."""
    boxes = np.hstack([scene.shelves.gaps.min(axis=1), scene.shelves.gaps.max(axis=1)])
    sizes = boxes[:, 2:] - boxes[:, :2]
    boxes = (boxes + np.tile(sizes, 2) * (0.15, 0.08, -0.15, -0.05))[(sizes > 20).all(axis=1)]
    boxes = boxes[(boxes == boxes.clip(0, scene.image.size * 2)).all(axis=1)].tolist()
    return [scene.image.crop(tuple(box)) for box in rng.sample(boxes, min(most, len(boxes)))]


def painted_out(rng: Random, crop: Labelled, patches: Sequence[Image.Image]) -> Labelled:
    """Without one to six neighbours that stand on a known shelf edge. Unchanged where there are none."""
    boxes = crop.targets.boxes
    feet = np.column_stack([boxes[:, ::2].mean(axis=1), boxes[:, 3]])
    on_edge = np.abs(feet[:, None] - crop.shelves.edges.reshape(-1, 2)).sum(axis=2).min(axis=1, initial=np.inf) < 4
    sizes = boxes[:, 2:] - boxes[:, :2]
    if not len(standing := np.flatnonzero(on_edge & ~crop.targets.crowd & (sizes[:, 1] > sizes[:, 0]))):
        return crop
    first = rng.choice(standing.tolist())
    along, down = ((feet[standing] - feet[first]) / sizes[first]).T
    run = boxes[standing[(along >= 0) & (along < rng.choice([0.5, 0.5, 1.5, 2.5, 5.5])) & (np.abs(down) < 0.1)]]
    hole = enclosing(run)

    left, top, right, bottom = hole.round().astype(int).tolist()
    mask = Image.new("L", crop.image.size)
    mask.paste(255, (left + 1, top - 2, right - 1, bottom))
    paint, patch = crop.image.copy(), rng.choice(patches).resize((right - left + 4, bottom - top + 6))
    if rng.random() < 0.3:  # a plain back panel, or one that is out of focus
        patch = _mean_colour(crop.image, patch.size)
    elif rng.random() < 0.6:  # the shop's own light
        patch = Image.blend(patch.convert("L").convert("RGB"), _mean_colour(crop.image, patch.size), 0.25)
    paint.paste(shaded(patch, rng.uniform(0.25, 1.1)), (left - 2, top - 4))
    image = Image.composite(paint, crop.image, mask.filter(ImageFilter.BoxBlur(0.7)))

    def elsewhere(others: Floats) -> np.ndarray:
        return np.asarray(~mostly_shared(others, hole) | (areas_of(others) > 2 * areas_of(hole[None])))

    products = crop.shelves.products
    shelves = replace(
        crop.shelves,
        gaps=np.vstack([crop.shelves.gaps, quads_of(hole[None])]),
        products=products[elsewhere(np.hstack([products.min(axis=1), products.max(axis=1)]))],
    )
    return Labelled(image, crop.targets[elsewhere(boxes)], shelves)


def with_plain_gaps(rng: Random, crop: Labelled) -> Labelled:
    """Its gaps in one tone, as deep shadow shows them. Else only occluders are plain, and plain would mean hidden."""
    mask = Image.new("L", crop.image.size)
    for gap in crop.shelves.gaps:
        ImageDraw.Draw(mask).polygon(gap.ravel().tolist(), 255)
    tone = rng.choice([grey(rng, 8, 60), grey(rng, 8, 60), grey(rng, 60, 190), colour(rng), None, None])
    paint = Image.new("RGB", mask.size, tone) if tone else _mean_colour(crop.image, mask.size)
    paint = shaded(
        paint, rng.uniform(0.3, 1) * (1 + rng.choice([0, 0.1, 0.2]) * mottle(rng, mask.size, rng.randint(3, 20)))
    )
    paint = Image.blend(paint, crop.image, rng.choice([0, 0, 0.1]))
    return replace(crop, image=Image.composite(paint, crop.image, mask.filter(ImageFilter.BoxBlur(0.7))))


def _mean_colour(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    return Image.new("RGB", size, tuple(map(round, ImageStat.Stat(image).mean)))
