"""Everything that decides how weights are learnt."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from densedet.inference.scaling import Scaling
from densedet.settings import Settings, Share
from densedet.training.augment import Augmentation


class Recipe(Settings):
    steps: PositiveInt | None = 2000
    minutes: PositiveFloat | None = None
    """For the whole job. Given alone, it sets no limit on the steps; with `steps`, what comes first ends the job."""
    batch_size: PositiveInt = 8
    """Crops in a step, for each process."""
    crop: Annotated[int, Field(ge=64, multiple_of=32)] = 320
    learning_rate: PositiveFloat = 2e-3
    backbone_rate: NonNegativeFloat = 0.3
    """The backbone's learning rate, as a multiple of the rest's."""
    weight_decay: NonNegativeFloat = 0.05
    pretrained: bool = True
    """Start from the backbone's published weights, and keep its first layers as they are."""
    frozen_stride: Literal[2, 4, 8] = 2
    """Those are the layers down to this stride. They take much of a step's time, and have little to learn."""
    only_shelf_head: bool = Field(default=False, exclude_if=lambda only: not only)
    """Keep all else as it is, and so the products' boxes. A step then takes a third of the time."""
    precision: Literal["auto", "fp32"] = "auto"
    scenes: NonNegativeInt = 0
    """Generated shelves to train on as well, stocked with drawn products and the training photos' own."""
    scene_share: Share = 0.5
    scaling: Scaling | None = None
    """The scale to train at, if it is not the one that the model will run at."""
    augmentation: Augmentation = Augmentation()
    seed: NonNegativeInt = 0

    @model_validator(mode="before")
    @classmethod
    def _ends(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if given.get("minutes") is not None:
            return {"steps": None} | given
        return {key: value for key, value in given.items() if key != "steps" or value is not None}

    def over(self, defaults: Self) -> Self:
        """With what it leaves out taken from `defaults`."""
        own = self.model_dump(exclude_unset=True)
        augmentation = defaults.augmentation.model_dump() | own.get("augmentation", {})
        return self.model_validate(defaults.model_dump(exclude_unset=True) | own | {"augmentation": augmentation})

    def with_rehearsal(self) -> Self:
        """A shelf model trains on some scenes even unasked, or it would forget bare shelves and other shops."""
        by_steps, by_time = (self.steps or math.inf) * self.batch_size / 60, 10 * (self.minutes or math.inf)
        return self.model_copy(update={"scenes": math.ceil(min(by_steps, by_time, 300)), "scene_share": 0.25})


ADAPTING = Recipe(
    batch_size=4,
    crop=256,
    backbone_rate=0.4,
    frozen_stride=4,
    augmentation=Augmentation(zoom=1.2, far_zoom_share=0.02, recolour_share=0, sideways_share=0.03),
)
"""The defaults for training a model further in minutes: many cheap steps, on crops that are close to the photos."""


def scaling_to_adapt(scaling: Scaling) -> Scaling:
    """Large objects are brought down to the ideal size sooner: few fit in a crop, and minutes teach only one size."""
    return scaling.model_copy(update={"largest": min(scaling.largest, max(4 / 3 * scaling.ideal, scaling.smallest))})
