"""Several models in one table, each with a tuned NMS and a tuned EM-Merger."""

import time
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from densedet.data.documents import write_document
from densedet.data.location import Location
from densedet.errors import InputError
from densedet.jobs.job import Outcome
from densedet.jobs.trial import Row, Trial, TrialJob
from densedet.merge import AnyMerger, Em, Nms
from densedet.models.base import DetectionModel
from densedet.models.file import Model
from densedet.models.loading import open_model
from densedet.progress import say
from densedet.settings import Settings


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
    seconds_per_photo: float
    """Decoding, network and merger, one photo at a time."""


class Leaderboard(Outcome):
    format_version: int = 1
    out: Location
    photos: int
    entries: list[TimedRow]


def leaderboard(job: LeaderboardJob) -> Leaderboard:
    job.require_out(Leaderboard)
    entries = []
    for name, model in {name: entrant.open() for name, entrant in job.models.items()}.items():
        say(f"Judging {name}.")
        trial = Trial(job, model)
        methods: dict[str, AnyMerger] = {merger.name: trial.tuned(merger) for merger in (Nms(), Em())}
        trial.predictor.stopwatch.take()  # the validation photos have warmed it up
        rows, photos = trial.rows(methods)
        looking = sum(trial.predictor.stopwatch.take().values()) / photos
        entries += [
            TimedRow.model_validate(
                dict(row, name=name, seconds_per_photo=looking + _merging_seconds(trial, row.merger))
            )
            for row in rows
        ]
    outcome = Leaderboard(out=job.out, photos=photos, entries=entries)
    write_document(job.out, outcome)
    return outcome


def _merging_seconds(trial: Trial, merger: AnyMerger) -> float:
    start = time.perf_counter()
    for photo in trial.seen:
        merger(photo.candidates)
    return (time.perf_counter() - start) / len(trial.seen)
