"""Several models in one table, each with a tuned NMS and a tuned EM-Merger."""

import time
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from densedet import __version__
from densedet.errors import InputError
from densedet.inference.base import DetectionModel
from densedet.inference.file import Model
from densedet.inference.loading import open_model
from densedet.jobs.trial import Row, Trial, TrialJob
from densedet.merge import AnyMerger, Em, Nms
from densedet.options.base import Outcome
from densedet.progress import say
from densedet.settings import Settings
from densedet.storage.documents import write_document
from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet, hash_names


class Entrant(Settings):
    model: str
    head: dict[str, Any] = Field(default_factory=dict)
    """Other decoding settings for the same weights, such as `grouping`."""

    def open(self) -> DetectionModel:
        model = open_model(self.model)
        if not self.head:
            return model
        if not isinstance(model, Model):
            raise InputError(f"{self.model} is not densedet's own model, so it has no head settings.")
        return model.decoding_with(self.head)


class LeaderboardJob(TrialJob):
    models: Annotated[
        dict[str, Annotated[Entrant, BeforeValidator(lambda e: {"model": e} if isinstance(e, str) else e)]],
        Field(min_length=1),
    ]
    """By the name to show."""


class TimedRow(Row):
    key: str
    """A hash of the model, the sets and the protocol."""
    photos: int
    seconds_per_photo: float
    """Decoding, network and merger, one photo at a time."""


class Leaderboard(Outcome):
    format_version: int = 1
    out: Location
    entries: list[TimedRow]


def leaderboard(job: LeaderboardJob) -> Leaderboard:
    """It is written after each model. One that was judged before on the same terms keeps its rows."""
    earlier = board.entries if (board := job.claim_out(Leaderboard)) else []
    sets = [PhotoSet.open(folder, labelled=True) for folder in (job.set, job.val)]
    terms = [*(each.manifest.fingerprint() for each in sets), f"{job.max_detections} {job.class_agnostic} {job.device}"]
    models = {name: entrant.open() for name, entrant in job.models.items()}
    keys = {name: hash_names([__version__, name, model.fingerprint(), *terms]) for name, model in models.items()}
    rows = {name: [row for row in earlier if row.key == key] for name, key in keys.items()}
    for name, model in models.items():
        rows[name] = rows[name] or _judged(job, name, model, keys[name])
        outcome = Leaderboard(out=job.out, entries=[row for own in rows.values() for row in own])
        write_document(job.out, outcome)
    return outcome


def _judged(job: LeaderboardJob, name: str, model: DetectionModel, key: str) -> list[TimedRow]:
    say(f"Judging {name}.")
    trial = Trial(job, model)
    methods: dict[str, AnyMerger] = {merger.name: trial.tuned(merger) for merger in (Nms(), Em())}
    trial.predictor.stopwatch.take()  # the validation photos have warmed it up
    rows, photos = trial.rows(methods)
    looking = sum(trial.predictor.stopwatch.take().values()) / photos
    seconds = [looking + _merging_seconds(trial, row.merger) for row in rows]
    return [
        TimedRow.model_validate(dict(row, name=name, key=key, photos=photos, seconds_per_photo=own))
        for row, own in zip(rows, seconds, strict=True)
    ]


def _merging_seconds(trial: Trial, merger: AnyMerger) -> float:
    start = time.perf_counter()
    for photo in trial.proposals:
        merger(photo.candidates)
    return (time.perf_counter() - start) / len(trial.proposals)
