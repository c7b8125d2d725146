"""Timing tonight's model beside the baseline's. A copy of each is kept, since its file may be written over."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from densedet.errors import DensedetError, InputError
from densedet.evaluation.gate import Comparison
from densedet.evaluation.speed import PHOTOS, Detector, speed_check
from densedet.inference.base import DetectionModel
from densedet.inference.loading import open_kept, open_model
from densedet.inference.runtimes.devices import pick_device
from densedet.options.runs import NightlyJob
from densedet.pipeline.reducing import Finished
from densedet.pipeline.run import Run
from densedet.progress import say
from densedet.storage.location import Location

MODELS = "models"


def keep_model(nights: Location, model: DetectionModel) -> None:
    if model.kept_as and not (file := nights / MODELS / f"{model.fingerprint()}{model.kept_as}").is_file():
        model.keep(file)


def with_speed(
    comparison: Comparison, job: NightlyJob, baseline: Run, tonight: Finished, model: DetectionModel
) -> Comparison:
    """With the check of speed, or with the reason why there can be none."""
    try:
        if not (photos := list(_photos(tonight))):
            raise InputError("no photo has a result")
        before = _detector(_model_of(baseline, job.out, model), baseline, job)
        say("Timing the model beside the baseline's.")
        return comparison.with_check(
            speed_check(before, _detector(model, tonight.run, job), photos, job.speed_tolerance)
        )
    except (DensedetError, MemoryError) as error:
        reason = str(error).rstrip(".") or "the two models do not fit in memory together"
        say(f"Warning: speed is not checked: {reason}.")
        return comparison.model_copy(update={"untimed": reason})


def _model_of(baseline: Run, nights: Location, tonights: DetectionModel) -> DetectionModel:
    fingerprint, folder = baseline.spec.model.sha256, nights / MODELS
    if fingerprint == tonights.fingerprint():
        return tonights
    kept = (partial(open_kept, folder / name) for name in folder.names() if name.startswith(fingerprint))
    for opened in (*kept, partial(open_model, baseline.attempt.model)):
        with suppress(InputError, OSError):
            if (model := opened()).fingerprint() == fingerprint:
                return model
    raise InputError(
        f"the baseline's model, {baseline.attempt.model}, or its weights have changed since. Pin a new night"
    )


def _detector(model: DetectionModel, run: Run, job: NightlyJob) -> Detector:
    """With that run's merger, and tonight's precision. On a cluster, this machine may lack the workers' GPU."""
    device = pick_device("cpu" if job.device == "cpu" else "auto")
    predictor = model.predictor(model.runtime(device, job.precision), threads=1)
    return partial(predictor.detect, merger=run.spec.merger or model.default_merger)


def _photos(tonight: Finished) -> Iterator[bytes]:
    """From the emptiest to the fullest."""
    lines = tonight.reduction.lines
    covered = np.flatnonzero(lines["covered"])
    ordered = covered[np.argsort(lines["labelled"][covered], kind="stable")]
    taken = [int(part[len(part) // 2]) for part in np.array_split(ordered, PHOTOS) if len(part)]
    return map(tonight.run.read_photo, tonight.run.results_at(taken))
