"""The jobs that run a model over many photos, and those that read their runs."""

import re
from typing import Annotated, Literal

from pydantic import AliasChoices, BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from densedet.options.base import (
    Argument,
    DeviceOption,
    Job,
    MergerOption,
    ModelOption,
    Option,
    RunArgument,
)
from densedet.options.files import IgnoreRotationOption, LabelledPhotos, Locating, Scoring
from densedet.settings import Share
from densedet.storage.location import Location

PHOTOS = Argument("Photos on a disk or S3: a folder tree, Parquet, WebDataset tars or a set.", "IMAGES_OR_SET")
WorkersOption = Annotated[
    NonNegativeInt | None,
    Option(
        "Ray actors; 0 works in this process.",
        default="a few for each GPU, or one for each core; 0 for a small job on CPUs",
    ),
]


class Resources(Job):
    """Where work runs, and on how much hardware. All of it may change when a run is resumed."""

    workers: WorkersOption = None
    address: Annotated[str | None, Option("A Ray cluster.", "HOST:PORT", "embedded")] = None
    device: DeviceOption = "auto"
    gpus_per_worker: Annotated[
        Annotated[float, Field(ge=0.01, le=1)] | None,
        Option("A whole GPU or a share of one.", default="by its cores and memory; 1 with --workers"),
    ] = None
    threads_per_worker: Annotated[
        PositiveInt | None, Option("CPU cores for each worker.", default="1, or a GPU's share")
    ] = None
    shard_timeout: Annotated[PositiveFloat, Option("Seconds until a worker counts as hung.")] = 600


class Detecting(Resources, Locating):
    """What decides a photo's detections."""

    model: ModelOption = "bundled"
    merger: MergerOption = None
    precision: Annotated[Literal["auto", "fp32"], Option("auto is the fastest that this machine has.")] = "auto"
    ignore_exif_rotation: IgnoreRotationOption = False
    max_failed: Annotated[Share, Option("The share of photos that may fail.")] = 0.01


class Tolerances(Job):
    """How much worse than its baseline a run may be."""

    ap_tolerance: Annotated[Share, Option("The drop that passes.")] = 0.005
    mae_tolerance: Annotated[NonNegativeFloat, Option("The rise that passes.")] = 0.5
    rmse_tolerance: Annotated[NonNegativeFloat, Option("The rise that passes.")] = 1.0
    coverage_tolerance: Annotated[Share, Option("The share of photos that may lose their results.")] = 0


class EvalJob(Scoring, Detecting, LabelledPhotos):
    set: Annotated[Location, PHOTOS, Field(validation_alias=AliasChoices("set", "images"))]
    out: Annotated[Location, Option("The run to write or bring up to date.", "RUN")]


class CompareJob(Tolerances):
    baseline: Annotated[Location, Argument("The run to be no worse than.", "BASELINE_RUN")]
    run: RunArgument
    others: Annotated[tuple[Location, ...], Argument("More runs. All are then ranked.", "[RUNS]...")] = ()
    by: Annotated[Literal["ap", "mae", "rmse"], Option("What ranks three runs or more.")] = "ap"
    out: Annotated[Location | None, Option("Where the verdict's files go.", "DIR", "RUN; none for a ranking")] = None


def _tags(given: object) -> object:
    """From NAME=VALUE, several of them with commas between, a list of such, or a table."""
    if isinstance(given, dict):
        return {name: str(value) for name, value in given.items()}
    texts = given if isinstance(given, list | tuple) else [given]
    pairs = [pair.partition("=") for text in texts for pair in re.split(r",\s*(?=[\w.-]+=)", str(text)) if pair]
    if bare := [name for name, sign, _ in pairs if not sign]:
        raise ValueError(f"write '{bare[0]}' as NAME=VALUE")
    return {name.strip(): value for name, _, value in pairs}


class NightlyJob(EvalJob, Tolerances):
    out: Annotated[Location, Option("The history, and a run for each night.", "DIR")]
    pin: Annotated[bool, Option("Make tonight the baseline, if it passes.")] = False
    tags: Annotated[
        dict[Annotated[str, Field(pattern=r"^[\w.-]{1,100}$")], Annotated[str, Field(max_length=1000)]],
        BeforeValidator(_tags),
        Option("Your own facts about tonight, such as commit=abc123. It may be repeated.", "NAME=VALUE", "none"),
    ] = {}  # noqa: RUF012
    speed_tolerance: Annotated[NonNegativeFloat, Option("The share by which a model may be slower.")] = 0.15
    mlflow: Annotated[str | None, Option("An MLflow server to send the nights to.", "URL")] = None
    experiment: Annotated[str, Option("Their experiment there.", "NAME")] = "densedet"


class StatusJob(Job):
    run: RunArgument


class DemoJob(Job):
    out: Annotated[Location, Option("Where everything goes.", "DIR")] = Location("densedet-demo")
    scenes: Annotated[PositiveInt, Option("How many to draw.")] = 12
    workers: WorkersOption = None
