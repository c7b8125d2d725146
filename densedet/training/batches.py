"""The batch of each training step."""

from random import Random

import numpy as np
import torch
from torch.utils.data import Dataset

from densedet.boxes import Targets
from densedet.training.augment import random_crop
from densedet.training.pictures import Picture
from densedet.training.recipe import Recipe

Batch = tuple[torch.Tensor, list[Targets]]


class Batches(Dataset[Batch]):
    """A batch depends only on the seed, the step and the process, so a resumed run sees what an unbroken one would."""

    def __init__(self, photos: list[Picture], scenes: list[Picture], recipe: Recipe, rank: int) -> None:
        self._photos, self._scenes, self._recipe, self._rank = photos, scenes, recipe, rank

    def __getitem__(self, step: int) -> Batch:
        recipe = self._recipe
        rng = Random(f"{recipe.seed} {step} {self._rank}")
        crops, targets = [], []
        for _ in range(recipe.batch_size):
            picture = rng.choice(self._scenes if self._scenes and rng.random() < recipe.scene_share else self._photos)
            crop, labels = random_crop(
                rng, picture.image(), picture.targets, picture.scale, recipe.crop, recipe.augmentation
            )
            crops.append(np.asarray(crop))
            targets.append(labels)
        return torch.from_numpy(np.stack(crops)), targets
