"""The batch of each training step."""

from random import Random
from typing import NamedTuple

import numpy as np
from torch.utils.data import Dataset

from densedet.boxes import Targets
from densedet.training.augment import Labelled, disturbed, random_crop
from densedet.training.generated import Scenes
from densedet.training.occluders import occluded
from densedet.training.paint_out import painted_out, with_plain_gaps
from densedet.training.pictures import Picture
from densedet.training.recipe import Recipe

_PAINTED_SHARE = 0.3
"""Of real crops, for a shelf head. Otherwise it would learn that a real photo is never empty."""
_PLAIN_SHARE = 0.3
"""Of the crops that have gaps."""


class Batch(NamedTuple):
    """Of arrays, which leave a loader through a pipe. Tensors would go through /dev/shm: 64 MB in a container."""

    pictures: np.ndarray
    """`uint8` RGB, crops x side x side x 3."""
    targets: list[Targets]
    shelves: np.ndarray | None = None
    """The shelf head's targets, as `ShelfHead.loss` takes them."""


class Batches(Dataset[Batch]):
    """A batch depends only on the seed, the step and the process, so a resumed run sees what an unbroken one would."""

    def __init__(
        self,
        sources: list[list[Picture]],
        shares: list[float],
        scenes: Scenes,
        recipe: Recipe,
        rank: int,
        *,
        shelves: bool,
    ) -> None:
        self._sources, self._shares, self._scenes = sources, shares, scenes
        self._recipe, self._rank, self._shelves = recipe, rank, shelves

    def __getitem__(self, step: int) -> Batch:
        rng = Random(f"{self._recipe.seed} {step} {self._rank}")
        crops = [self._crop(rng) for _ in range(self._recipe.batch_size)]
        side = self._recipe.crop
        maps = [crop.shelves.maps(side, crop.targets, crop.turns, crop.hidden) for crop in crops if self._shelves]
        return Batch(
            np.stack([np.asarray(crop.image) for crop in crops]),
            [crop.targets for crop in crops],
            np.stack(maps) if maps else None,
        )

    def _crop(self, rng: Random) -> Labelled:
        recipe, scenes = self._recipe, self._scenes
        drawn = bool(scenes.pictures) and rng.random() < recipe.scene_share
        picture = rng.choice(scenes.pictures if drawn else rng.choices(self._sources, self._shares)[0])
        crop = random_crop(rng, picture.load(), picture.scale, recipe.crop, recipe.augmentation)
        if self._shelves and scenes.patches and not drawn and rng.random() < _PAINTED_SHARE:
            crop = painted_out(rng, crop, scenes.patches)
        if self._shelves and len(crop.shelves.gaps) and rng.random() < _PLAIN_SHARE:
            crop = with_plain_gaps(rng, crop)
        if self._shelves and rng.random() < recipe.augmentation.occluded_share:
            crop = occluded(rng, crop, scenes.backdrops)
        return disturbed(rng, crop, recipe.augmentation)
