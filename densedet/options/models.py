"""The jobs that make or examine a model: `train`, `calibrate` and `explain`."""

from typing import Annotated, Literal

from pydantic import AliasChoices, Field, NonNegativeInt, PositiveFloat, PositiveInt

from densedet.options.base import (
    Argument,
    DeviceOption,
    Job,
    MergerOption,
    ModelOption,
    Option,
    OverwriteOption,
)
from densedet.options.files import LabelledPhotos
from densedet.storage.location import Location


class _Learning(LabelledPhotos):
    set: Annotated[
        Location,
        Argument("Photos with --labels, a data set that holds its own, a set, or a corrected audit.", "IMAGES_OR_SET"),
        Field(validation_alias=AliasChoices("set", "images")),
    ]
    metadata: None = None


class TrainOptions(_Learning):
    """The part of `jobs.train.TrainJob` that the command line reaches. The rest needs torch."""

    set: Annotated[
        Location,
        Argument("Photos, a data set, a set or a corrected audit. With --init, it needs no labels.", "IMAGES_OR_SET"),
        Field(validation_alias=AliasChoices("set", "images")),
    ]
    out: Annotated[Location, Option("The model file to write. Its checkpoint and curves lie beside it.", "MODEL")]
    init: Annotated[
        str | None, Option("A model to train further: `bundled`, `bundled-large`, a file or hf://...", "MODEL")
    ] = None
    minutes: Annotated[PositiveFloat | None, Option("End after about this long, in place of --steps.")] = None
    only_labelled: Annotated[bool, Option("With --init, learn nothing from photos that have no labels.")] = False
    val: Annotated[
        Location | None,
        Option("Photos for validation and the count threshold.", "IMAGES_OR_SET", "some of the training photos"),
    ] = None
    val_labels: Annotated[
        Location | None, Option("Their labels. Without --val, they name photos in IMAGES.", "PATH")
    ] = None
    val_split: Annotated[str | None, Option("The split of the labels to validate on.", "NAME")] = None
    detector: Annotated[Literal["soft-iou", "fsaf", "cornernet", "extremenet"], Option("The kind of head.")] = (
        "soft-iou"
    )
    preset: Annotated[Literal["compact", "paper"], Option("paper is its published network.")] = "compact"
    gaps: Annotated[Location | None, Option("A set whose boxes are empty shelf space, to learn gaps from.", "SET")] = (
        None
    )
    gap_class: Annotated[str | None, Option("A class of SET whose boxes are empty shelf space.", "NAME")] = None
    class_agnostic: Annotated[bool, Option("Learn every object as one class.")] = False
    device: DeviceOption = "auto"
    # These and `minutes` are short for the recipe's settings of the same names.
    steps: Annotated[PositiveInt | None, Option("Optimiser steps.", default="2000")] = None
    batch_size: Annotated[PositiveInt | None, Option("Crops in a step.", default="8; 4 with --init and --minutes")] = (
        None
    )
    scenes: Annotated[NonNegativeInt | None, Option("Generated shelves to train on as well.", default="0")] = None


class CalibrateJob(_Learning):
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
