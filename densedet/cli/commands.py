"""The commands and their options. An option that is left out takes the job's own default."""

import os
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from densedet import __version__
from densedet.cli.exits import reporting
from densedet.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_FORMATS = "SKU-110K CSV, COCO, YOLO, Pascal VOC or CARPK."

Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Set = Annotated[str, Argument(metavar="SET", help="A folder or s3:// URI that `pack` wrote.")]
Run = Annotated[str, Argument(metavar="RUN", help="A folder or s3:// URI that `eval` or `score` wrote.")]
Workflow = Annotated[str, Argument(metavar="WORKFLOW", help="A TOML file of jobs.")]
Variables = Annotated[list[str] | None, Option("--var", metavar="NAME=VALUE", help="Set one of the file's variables.")]
Model = Annotated[
    str | None,
    Option(metavar="FILE", help="A densedet or YOLO .onnx file, here, on s3:// or on hf://.", show_default="bundled"),
]
Merger = Annotated[
    Literal["em", "em-paper", "nms", "soft-nms"] | None,
    Option(help="How candidates become detections.", show_default="em"),
]
Device = Annotated[Literal["auto", "cpu", "cuda"] | None, Option(help="Where the network runs.", show_default="auto")]
Workers = Annotated[
    int | None, Option(help="Ray actors; 0 works in this process.", show_default="one for each GPU or core")
]
Split = Annotated[str | None, Option(metavar="NAME", help="Which split of the labels, such as val.")]
Metadata = Annotated[str | None, Option(metavar="CSV", help="An image column, and others to slice errors by.")]
MaxDetections = Annotated[int | None, Option(help="For AP; published results use 300.", show_default="no cap")]
ClassAgnostic = Annotated[bool, Option("--class-agnostic", help="Score every box as one class.")]
Verify = Annotated[bool, Option("--verify", help="Score again with pycocotools, and fail on a difference.")]
Threshold = Annotated[float | None, Option(help="The least score that counts.", show_default="the model's")]
MaxFailed = Annotated[float | None, Option(help="The share of photos that may fail.", show_default="0.01")]
Address = Annotated[str | None, Option(metavar="HOST:PORT", help="A Ray cluster.", show_default="embedded")]
Gpus = Annotated[float | None, Option(help="A whole GPU or a share of one.", show_default="1")]
Threads = Annotated[int | None, Option(help="CPU cores for each worker.", show_default="1, or a GPU's share")]
Timeout = Annotated[float | None, Option(help="Seconds until a worker counts as hung.", show_default="600")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace --out if it exists.")]


def _version(asked: bool) -> None:
    if asked:
        print(f"densedet {__version__}")
        raise typer.Exit


@app.callback()
def main(version: Annotated[bool, Option("--version", callback=_version, help="Print the version.")] = False) -> None:
    """Find and count objects in densely packed photos. Start with `densedet demo`."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or numpy's idle threads spin, on every core


@app.command()
def demo(
    out: Annotated[
        str | None, Option(metavar="DIR", help="Where everything goes.", show_default="densedet-demo")
    ] = None,
    scenes: Annotated[int | None, Option(help="How many to draw.", show_default="12")] = None,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Draw shelf scenes, then pack and evaluate them with the bundled model."""
    _do("demo", **locals())


@app.command()
def pack(
    images: Annotated[str, Argument(metavar="IMAGES", help="A folder tree or s3:// prefix of photos.")],
    out: Annotated[str, Option(metavar="SET", help="The set to write.")],
    labels: Annotated[str | None, Option(metavar="PATH", help=f"{_FORMATS} Only the photos named are packed.")] = None,
    split: Split = None,
    metadata: Metadata = None,
    shard_size: Annotated[int | None, Option(help="Photos in a shard.", show_default="up to 64")] = None,
    label_frame: Annotated[
        Literal["upright", "stored"] | None, Option(help="Whether boxes were drawn after or before EXIF rotation.")
    ] = None,
    json: Json = False,
) -> None:
    """Pack photos, with or without labels, into Parquet shards."""
    _do("pack", **locals())


@app.command("eval")
def evaluate(
    set: Set,
    out: Annotated[str, Option(metavar="RUN", help="The run to write or resume.")],
    model: Model = None,
    merger: Merger = None,
    precision: Annotated[
        Literal["auto", "fp32"] | None, Option(help="auto is half precision where it is native.")
    ] = None,
    max_detections: MaxDetections = None,
    count_threshold: Threshold = None,
    class_agnostic: ClassAgnostic = False,
    verify: Verify = False,
    max_failed: MaxFailed = None,
    workers: Workers = None,
    address: Address = None,
    device: Device = None,
    gpus_per_worker: Gpus = None,
    threads_per_worker: Threads = None,
    shard_timeout: Timeout = None,
    json: Json = False,
) -> None:
    """Detect and count the objects in a set, and score them if it has labels."""
    _do("eval", **locals())


@app.command()
def audit(
    images: Annotated[str, Argument(metavar="IMAGES_OR_SET", help="A folder tree, an s3:// prefix or a set.")],
    out: Annotated[str, Option(metavar="RUN", help="The audit to write or resume.")],
    metadata: Annotated[
        str | None, Option(metavar="CSV", help="image or folder, with store, aisle, bay and date.")
    ] = None,
    pattern: Annotated[str | None, Option(help="The same from each photo's path, as in '{store}/{date}/*'.")] = None,
    date_order: Annotated[Literal["day-first", "month-first"] | None, Option(help="For dates like 01/02/2026.")] = None,
    overlays: Annotated[bool, Option("--overlays", help="Also draw every photo at full size.")] = False,
    model: Model = None,
    merger: Merger = None,
    count_threshold: Threshold = None,
    max_failed: MaxFailed = None,
    workers: Workers = None,
    address: Address = None,
    device: Device = None,
    gpus_per_worker: Gpus = None,
    threads_per_worker: Threads = None,
    shard_timeout: Timeout = None,
    json: Json = False,
) -> None:
    """Count facings, find rows and gap candidates, rank the stores, and list the photos to take again."""
    _do("audit", **locals())


@app.command()
def score(
    labels: Annotated[str, Option(metavar="PATH", help=_FORMATS)],
    predictions: Annotated[str, Option(metavar="PATH", help="COCO results, CSV, or a folder of YOLO text files.")],
    out: Annotated[str | None, Option(metavar="RUN", help="Also write a run, with its report.")] = None,
    split: Split = None,
    metadata: Metadata = None,
    max_detections: MaxDetections = None,
    count_threshold: Annotated[float | None, Option(help="The least score that counts.", show_default="0.5")] = None,
    class_agnostic: ClassAgnostic = False,
    skip_unknown_photos: Annotated[
        bool, Option("--skip-unknown-photos", help="Leave out photos without labels.")
    ] = False,
    verify: Verify = False,
    json: Json = False,
) -> None:
    """Score anyone's predictions against labels. It needs no photos."""
    _do("score", **locals())


@app.command()
def compare(
    baseline: Annotated[str, Argument(metavar="BASELINE_RUN", help="The run to be no worse than.")],
    run: Run,
    out: Annotated[str | None, Option(metavar="DIR", help="Where the verdict's files go.", show_default="RUN")] = None,
    ap_tolerance: Annotated[float | None, Option(help="The drop that passes.", show_default="0.005")] = None,
    mae_tolerance: Annotated[float | None, Option(help="The rise that passes.", show_default="0.5")] = None,
    rmse_tolerance: Annotated[float | None, Option(help="The rise that passes.", show_default="1")] = None,
    coverage_tolerance: Annotated[
        float | None, Option(help="The share of photos that may be lost.", show_default="0")
    ] = None,
    json: Json = False,
) -> None:
    """The regression gate: exit 1 if RUN is worse than its baseline."""
    _do("compare", **locals())


@app.command()
def export(
    run: Run,
    format: Annotated[Literal["coco", "csv"], Option(help="COCO JSON, or a CSV row for each box.")],
    out: Annotated[str, Option(metavar="FILE", help="The file to write.")],
    counted: Annotated[bool, Option("--counted", help="Only those at or above the count threshold.")] = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write a run's detections, in pixels of the upright original photos."""
    _do("export", **locals())


@app.command()
def status(run: Run, json: Json = False) -> None:
    """Show a run's progress, failures and throughput, also while it runs."""
    _do("status", **locals())


@app.command()
def train(
    set: Set,
    val: Annotated[str, Option(metavar="SET", help="Labelled photos for validation and the count threshold.")],
    out: Annotated[str, Option(metavar="MODEL", help="The model file to write. Its checkpoint lies beside it.")],
    detector: Annotated[
        Literal["soft-iou", "fsaf", "cornernet", "extremenet"] | None,
        Option(help="The kind of head.", show_default="soft-iou"),
    ] = None,
    preset: Annotated[
        Literal["compact", "paper"] | None, Option(help="paper is its published network.", show_default="compact")
    ] = None,
    init: Annotated[
        str | None, Option(metavar="MODEL", help="A model to train further: a file, hf://..., or `bundled`.")
    ] = None,
    steps: Annotated[int | None, Option(help="Optimiser steps.", show_default="2000")] = None,
    batch_size: Annotated[int | None, Option(help="Crops in a step.", show_default="8")] = None,
    scenes: Annotated[int | None, Option(help="Generated shelves to train on as well.", show_default="0")] = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Train a detector. A workflow file reaches the rest of the recipe."""
    options = dict(locals())
    recipe = _given({key: options.pop(key) for key in ("steps", "batch_size", "scenes")})
    _do("train", **options, recipe=recipe)


@app.command()
def calibrate(
    set: Set,
    out: Annotated[str, Option(metavar="MODEL", help="The calibrated model file to write.")],
    model: Model = None,
    merger: Merger = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Choose the count threshold on your own labelled photos."""
    _do("calibrate", **locals())


@app.command()
def explain(
    photo: Annotated[str, Argument(metavar="PHOTO", help="One photo.")],
    out: Annotated[str, Option(metavar="FILE", help="The .png or .jpg to write.")],
    model: Model = None,
    merger: Merger = None,
    device: Device = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Draw a photo's candidates, their Gaussian heat map and the merged boxes."""
    _do("explain", **locals())


@app.command("run")
def run_workflow(
    workflow: Workflow,
    var: Variables = None,
    address: Annotated[
        str | None, Option(metavar="HOST:PORT", help="A Ray cluster for the steps that use one.")
    ] = None,
    json: Json = False,
) -> None:
    """Run the jobs of a workflow file in order."""
    with reporting(json) as results:
        from densedet.cli.show import conclude
        from densedet.jobs.workflow import read_workflow, run_steps

        results["steps"] = []
        for name, outcome in run_steps(read_workflow(workflow, _variables(var), address)):
            results["steps"].append({"job": name})
            conclude(name, outcome, results["steps"][-1] if json else None)


@app.command()
def submit(
    workflow: Workflow,
    address: Annotated[str, Option(metavar="URL", help="The cluster's dashboard, as in http://head:8265.")],
    var: Variables = None,
    detach: Annotated[bool, Option("--detach", help="Return at once, without following the log.")] = False,
    json: Json = False,
) -> None:
    """Run a workflow on a cluster as a Ray job, and exit with its exit code."""
    with reporting(json) as results:
        from densedet.cli.show import conclude
        from densedet.jobs import submit as job

        conclude("submit", job.submit(workflow, _variables(var), address, detach=detach), results if json else None)


def _do(name: str, /, json: bool, **options: Any) -> None:
    with reporting(json) as results:
        from densedet.cli.show import conclude
        from densedet.jobs.catalogue import perform, prepare

        if outcome := perform(name, prepare(name, _given(options))):
            conclude(name, outcome, results if json else None)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def _variables(settings: list[str] | None) -> dict[str, str]:
    if bare := [setting for setting in settings or () if "=" not in setting]:
        raise InputError(f"--var {bare[0]} has no value. Write it as NAME=VALUE.")
    return dict(setting.split("=", 1) for setting in settings or ())
