"""The jobs by name. Each is imported only when it is wanted, since most need heavy libraries."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from densedet.errors import InputError

if TYPE_CHECKING:
    from densedet.options.base import Job, Outcome


class Entry(NamedTuple):
    module: str
    """In `densedet.jobs`. It has a function of its own name, whose parameter `job` says which settings it takes."""
    options: str | None = None
    """The class in `densedet.options` that gives its command. Without one, the job runs only in a workflow."""
    summary: str = ""


JOBS = {
    "demo": Entry("demo", "runs.DemoJob", "Draw shelf scenes, then pack and evaluate them with the bundled model."),
    "audit": Entry(
        "audit",
        "audits.AuditJob",
        "Count facings, find rows and gap candidates, rank the stores, and list the photos to take again.",
    ),
    "review": Entry("review", "audits.ReviewJob", "Correct an audit and name its products in a browser. It learns."),
    "catalog": Entry(
        "catalog",
        "catalogs.CatalogJob",
        "Make a catalogue of products from labelled boxes, like facings or pack shots.",
    ),
    "eval": Entry("evaluate", "runs.EvalJob", "Detect and count objects in photos, and score them against any labels."),
    "predict": Entry(
        "predict", "predicting.PredictJob", "Write counted boxes for a labelling tool, and name the photos to label."
    ),
    "score": Entry("score", "files.ScoreJob", "Score anyone's predictions against labels. It needs no photos."),
    "compare": Entry("compare", "runs.CompareJob", "Exit 1 if RUN is worse than its baseline, or rank several runs."),
    "nightly": Entry(
        "nightly",
        "runs.NightlyJob",
        "Judge tonight's model against a pinned baseline, and keep the history.",
    ),
    "pack": Entry("pack", "files.PackJob", "Pack photos, with or without labels, into Parquet shards."),
    "export": Entry("export", "files.ExportJob", "Write a run's detections for another tool, or a model as ONNX."),
    "status": Entry("status", "runs.StatusJob", "Show a run's progress, failures and throughput, also while it runs."),
    "train": Entry("train", "models.TrainOptions", "Train a detector. A workflow file reaches the rest of the recipe."),
    "calibrate": Entry("calibrate", "models.CalibrateJob", "Choose the count threshold on your own labelled photos."),
    "explain": Entry(
        "explain", "models.ExplainJob", "Draw a photo's candidates, their Gaussian heat map and the merged boxes."
    ),
    "doctor": Entry("doctor", "doctor.DoctorJob", "Check that this machine or a cluster is fit to run, and how fast."),
    "train-embedding": Entry("train_embedding"),
    "ablate": Entry("ablate"),
    "leaderboard": Entry("leaderboard"),
}


def options_type(name: str) -> "type[Job]":
    """The settings that a job's command offers, without importing the job."""
    module, settings = str(JOBS[name].options).split(".")
    kind: type[Job] = getattr(import_module(f"densedet.options.{module}"), settings)
    return kind


def job_type(name: str) -> "type[Job]":
    kind: type[Job] = _function(name).__annotations__["job"]
    return kind


def prepare(name: str, options: Mapping[str, Any]) -> "Job":
    """A job's validated settings."""
    from pydantic import ValidationError

    from densedet.settings import describe

    try:
        return job_type(name).model_validate(options)
    except ValidationError as error:
        unknown = any(fault["type"] == "extra_forbidden" and len(fault["loc"]) == 1 for fault in error.errors())
        hint = f" `{name}` takes {', '.join(job_type(name).model_fields)}." if unknown else ""
        raise InputError(f"{describe(error)}.{hint}") from None


def perform(name: str, job: "Job") -> "Outcome | None":
    outcome: Outcome | None = _function(name)(job)
    return outcome


def _function(name: str) -> Any:
    module = JOBS[name].module
    return getattr(import_module(f"densedet.jobs.{module}"), module)
