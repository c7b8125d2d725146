"""The jobs that make or examine a model: `train`, `calibrate` and `explain`."""

from typing import Annotated, Literal

from pydantic import NonNegativeInt, PositiveInt

from densedet.options.base import (
    Argument,
    DeviceOption,
    Job,
    MergerOption,
    ModelOption,
    Option,
    OverwriteOption,
    SetArgument,
)
from densedet.storage.location import Location


class TrainOptions(Job):
    """The part of `jobs.train.TrainJob` that the command line reaches. The rest needs torch."""

    set: SetArgument
    val: Annotated[Location, Option("Labelled photos for validation and the count threshold.", "SET")]
    out: Annotated[Location, Option("The model file to write. Its checkpoint lies beside it.", "MODEL")]
    detector: Annotated[Literal["soft-iou", "fsaf", "cornernet", "extremenet"], Option("The kind of head.")] = (
        "soft-iou"
    )
    preset: Annotated[Literal["compact", "paper"], Option("paper is its published network.")] = "compact"
    init: Annotated[str | None, Option("A model to train further: a file, hf://..., or `bundled`.", "MODEL")] = None
    gaps: Annotated[Location | None, Option("A set whose boxes are empty shelf space, to learn gaps from.", "SET")] = (
        None
    )
    gap_class: Annotated[str | None, Option("A class of SET whose boxes are empty shelf space.", "NAME")] = None
    class_agnostic: Annotated[bool, Option("Learn every object as one class.")] = False
    device: DeviceOption = "auto"
    # Short for the recipe's settings of the same names.
    steps: Annotated[PositiveInt | None, Option("Optimiser steps.", default="2000")] = None
    batch_size: Annotated[PositiveInt | None, Option("Crops in a step.", default="8")] = None
    scenes: Annotated[NonNegativeInt | None, Option("Generated shelves to train on as well.", default="0")] = None


class CalibrateJob(Job):
    set: SetArgument
    out: Annotated[Location | None, Option("The calibrated model file to write.", "MODEL", "only print")] = None
    model: ModelOption = "bundled"
    merger: MergerOption = None
    device: DeviceOption = "auto"


class ExplainJob(Job):
    photo: Annotated[Location, Argument("One photo.", "PHOTO")]
    out: Annotated[Location, Option("The .png or .jpg to write.", "FILE")]
    model: ModelOption = "bundled"
    merger: MergerOption = None
    device: DeviceOption = "auto"
    overwrite: OverwriteOption = False
