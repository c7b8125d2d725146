"""Every setting of a training."""

from typing import Any, Self

from pydantic import PositiveInt, ValidationInfo, field_validator, model_validator

from densedet.inference.scaling import Scaling
from densedet.nets.architecture import Architecture, FoundationSettings, ShelfSettings
from densedet.nets.presets import preset
from densedet.options.models import TrainOptions
from densedet.training.recipe import Recipe
from densedet.training.sources import Source
from densedet.training.validation import Objective


class TrainJob(TrainOptions):
    architecture: Architecture | None = None
    """In place of the preset. What it leaves out is as in the detector's compact one."""
    foundation: FoundationSettings | None = None
    """Adds a frozen foundation model's features to the network, also to that of `init`."""
    shelf: ShelfSettings | None = None
    """Another shelf head than the network has, also than that of `init`."""
    teacher: str | None = None
    """A model with a foundation, whose answers and features the network learns beside the labels."""
    scaling: Scaling | None = None
    """By default that of the model in `init`, narrowed where there are `minutes`."""
    also: tuple[Source, ...] = ()
    """Further photos to train on."""
    recipe: Recipe = Recipe()
    """With `init` and `minutes`, what it leaves out is as in `ADAPTING`."""
    threshold_for: Objective = "steady"
    validate_every: PositiveInt | None = None
    checkpoint_every: PositiveInt | None = None
    """Both are in steps. By default they go by the clock, and take a few percent of the time."""

    @model_validator(mode="before")
    @classmethod
    def _into_recipe(cls, given: dict[str, Any]) -> dict[str, Any]:
        short = {key: given[key] for key in ("steps", "minutes", "batch_size", "scenes") if given.get(key) is not None}
        return given | {"recipe": dict(given.get("recipe", {})) | short} if short else given

    @field_validator("architecture", mode="before")
    @classmethod
    def _completed(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, dict) or not all(isinstance(part, dict) for part in given.values()):
            return given
        detector = info.data.get("detector", "soft-iou")
        if (named := given.get("head", {}).get("name", detector)) != detector:
            raise ValueError(f"its head is {named}, but `detector` is {detector}. Name the head in `detector` alone")
        compact = preset(detector).model_dump(exclude_unset=True)
        if given.get("pyramid", {}).get("backbone") == "hourglass":
            del compact["pyramid"]
        return {part: compact.get(part, {}) | given.get(part, {}) for part in compact | given}

    @model_validator(mode="after")
    def _one_architecture(self) -> Self:
        if self.init and (given := self.model_fields_set & {"detector", "preset", "architecture"}):
            raise ValueError(f"the model in `init` brings its own architecture. Leave out `{min(given)}`")
        return self
