"""Everything that decides how weights are learnt."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from densedet.inference.scaling import Scaling
from densedet.settings import Settings, Share
from densedet.training.augment import Augmentation


class Recipe(Settings):
    steps: PositiveInt = 2000
    batch_size: PositiveInt = 8
    """Crops in a step, for each process."""
    crop: Annotated[int, Field(ge=64, multiple_of=32)] = 320
    learning_rate: PositiveFloat = 2e-3
    backbone_rate: NonNegativeFloat = 0.3
    """The backbone's learning rate, as a multiple of the rest's."""
    weight_decay: NonNegativeFloat = 0.05
    pretrained: bool = True
    """Start from the backbone's published weights, and keep its stem as it is."""
    scenes: NonNegativeInt = 0
    """Generated shelves to train on as well, stocked with drawn products and the training photos' own."""
    scene_share: Share = 0.5
    scaling: Scaling | None = None
    """The scale to train at, if it is not the one that the model will run at."""
    augmentation: Augmentation = Augmentation()
    seed: NonNegativeInt = 0
