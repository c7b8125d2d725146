"""The jobs by name. Each is imported only when it is wanted, since most need heavy libraries."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from pydantic import ValidationError

from densedet.errors import InputError
from densedet.jobs.job import Job, Outcome
from densedet.settings import describe

# A job's module holds its settings class, and a function with the module's own name.
JOBS = {
    "pack": ("pack", "PackJob"),
    "eval": ("evaluate", "EvalJob"),
    "audit": ("audit", "AuditJob"),
    "score": ("score", "ScoreJob"),
    "compare": ("compare", "CompareJob"),
    "nightly": ("nightly", "NightlyJob"),
    "export": ("export", "ExportJob"),
    "train": ("train", "TrainJob"),
    "calibrate": ("calibrate", "CalibrateJob"),
    "ablate": ("ablate", "AblateJob"),
    "leaderboard": ("leaderboard", "LeaderboardJob"),
    "explain": ("explain", "ExplainJob"),
    "status": ("status", "StatusJob"),
    "demo": ("demo", "DemoJob"),
}


def job_type(name: str) -> type[Job]:
    module, settings = JOBS[name]
    kind: type[Job] = getattr(import_module(f"densedet.jobs.{module}"), settings)
    return kind


def prepare(name: str, options: Mapping[str, Any]) -> Job:
    try:
        return job_type(name).model_validate(options)
    except ValidationError as error:
        unknown = any(fault["type"] == "extra_forbidden" and len(fault["loc"]) == 1 for fault in error.errors())
        hint = f" `{name}` takes {', '.join(job_type(name).model_fields)}." if unknown else ""
        raise InputError(f"{describe(error)}.{hint}") from None


def perform(name: str, job: Job) -> Outcome | None:
    module, _ = JOBS[name]
    outcome: Outcome | None = getattr(import_module(f"densedet.jobs.{module}"), module)(job)
    return outcome
