"""The state of unfinished training, kept beside the model file that it will become."""

import io
import pickle
import time

import torch

from densedet.errors import InputError
from densedet.inference.scaling import Scaling
from densedet.nets.architecture import Architecture
from densedet.settings import Settings
from densedet.storage.documents import parse_document, require_same
from densedet.storage.location import Location
from densedet.training.recipe import Recipe
from densedet.training.trainer import Trainer

INTERVAL_S = 10
_COST_SHARE = 0.03
"""Checkpoints that are slow to write come less often, so as to take no more than this share of the time."""


class TrainingSpec(Settings):
    """What decides the weights. Only the same spec resumes."""

    format_version: int = 1
    train_set: str
    val_set: str
    """`held out` where the validation photos are some of the training set's."""
    also: tuple[str, ...] = ()
    """For each further source, its fingerprint and settings."""
    gap_class: str | None = None
    class_agnostic: bool = False
    processes: int
    architecture: Architecture
    scaling: Scaling
    recipe: Recipe
    init: str | None = None
    """The fingerprint of the model that gave the first weights."""
    teacher: str | None = None
    """That of the model which it imitates."""


class Checkpoint:
    def __init__(self, model: Location, spec: TrainingSpec, every: int | None = None) -> None:
        """`every` is in steps. By default, it goes by the clock."""
        self.path, self._spec, self._every = Location(f"{model}.checkpoint"), spec, every
        self._due = time.monotonic() + INTERVAL_S

    def save_if_due(self, trainer: Trainer) -> None:
        if trainer.progress == 1 or (trainer.done % self._every == 0 if self._every else time.monotonic() > self._due):
            self.save(trainer)

    def save(self, trainer: Trainer) -> None:
        began, buffer = time.monotonic(), io.BytesIO()
        torch.save({"spec": self._spec.model_dump_json(), "trainer": trainer.state()}, buffer)
        self.path.publish(buffer.getbuffer())
        self._due = began + max(INTERVAL_S, (time.monotonic() - began) / _COST_SHARE)

    def restore(self, trainer: Trainer) -> None:
        try:
            saved = torch.load(io.BytesIO(self.path.read_bytes()), map_location="cpu", weights_only=True)
            spec, state = saved["spec"], saved["trainer"]
        except (RuntimeError, EOFError, KeyError, ValueError, pickle.UnpicklingError):
            raise InputError(f"{self.path} is not a readable checkpoint. Remove it, or choose another --out.") from None
        require_same(self._spec, parse_document(TrainingSpec, spec, self.path), self.path)
        trainer.restore(state)
