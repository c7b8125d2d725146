"""From labelled photos to trained weights: the pictures, the steps and the checkpoints."""

import itertools
import math
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import distributed
from torch.utils.data import DataLoader

from densedet.errors import STOP_SIGNALS
from densedet.inference.file import Model
from densedet.nets.detector import Detector
from densedet.progress import bar, say
from densedet.threads import cores
from densedet.training.batches import Batch, Batches
from densedet.training.checkpoint import Checkpoint, TrainingSpec
from densedet.training.generated import keep_scenes
from densedet.training.pictures import keep_photos
from densedet.training.ranks import rank
from densedet.training.sources import Examples
from densedet.training.spool import Spool
from densedet.training.trainer import Trainer

MAX_LOADERS = 12


def start(
    spec: TrainingSpec,
    init: Model | None,
    teacher: Model | None,
    classes: int,
    device: torch.device,
    checkpoint: Checkpoint,
) -> Trainer:
    """At the first step, or at the checkpoint's."""
    torch.manual_seed(spec.recipe.seed)
    resuming = checkpoint.path.exists()
    detector = Detector(spec.architecture, classes, pretrained=spec.recipe.pretrained and not (resuming or init))
    if init:
        detector.borrow(init.detector())
    trainer = Trainer(detector, spec.recipe, device, teacher.detector() if teacher else None)
    if resuming:
        checkpoint.restore(trainer)
        say(f"Resuming after step {trainer.done:,}.")
    elif rank() == 0:
        checkpoint.save(trainer)  # finds an unwritable --out now, not after the training
    return trainer


@contextmanager
def batches_for(spec: TrainingSpec, trainer: Trainer, sources: list[Examples]) -> Iterator[Iterable[Batch]]:
    """Those of the steps to come, without end."""
    with tempfile.TemporaryFile() as file:
        loaders = loader_count(trainer.device)
        yield DataLoader(
            _batches(spec, sources, Spool(file), loaders),
            batch_size=None,
            sampler=itertools.count(trainer.done),
            collate_fn=Batch._make,  # the default would make tensors of the arrays
            num_workers=loaders,
        )


def _batches(spec: TrainingSpec, sources: list[Examples], spool: Spool, loaders: int) -> Batches:
    shelves, asked = spec.architecture.shelf is not None, bool(spec.recipe.scenes)
    recipe = spec.recipe.with_rehearsal() if shelves and not asked else spec.recipe
    scaling, zoom = recipe.scaling or spec.scaling, recipe.augmentation.zoom
    pictures = [keep_photos(source, scaling, zoom, spool) for source in sources]
    shares = [source.source.share for source in sources]
    one_class = spec.architecture.head_classes(len(sources[0].classes)) == 1
    with_objects = asked or (one_class and spec.init is not None)
    scenes = keep_scenes(
        recipe.scenes, pictures, shares, recipe.seed, scaling.ideal, spool, loaders, with_objects=with_objects
    )
    return Batches(pictures, shares, scenes, recipe, rank(), shelves=shelves)


def loader_count(device: torch.device) -> int:
    """Processes that draw and crop. On a CPU they would only take cores from the network."""
    own_cores = cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return 0 if device.type == "cpu" else min(max(own_cores - 1, 0), MAX_LOADERS)


def optimise(
    trainer: Trainer,
    batches: Iterable[Batch],
    seconds: float | None,
    checkpoint: Checkpoint,
    after_step: Callable[[], None],
) -> None:
    """Take the remaining steps. `seconds` is for the whole schedule. `after_step` runs in the first process alone."""
    began, spent, smoothed = time.monotonic(), trainer.time_share, None
    percent = 100 * trainer.progress
    with bar("Training", 100, percent, unit="%") as progress:
        for batch in batches:
            with _uninterrupted(lambda: checkpoint.save(trainer) if rank() == 0 else None):
                loss = trainer.step(batch)
                if seconds:
                    trainer.time_share = _agreed(spent + (time.monotonic() - began) / seconds, trainer.device)
            if rank() == 0:
                if math.isfinite(loss):
                    smoothed = loss if smoothed is None else 0.95 * smoothed + 0.05 * loss
                progress.advance(
                    100 * trainer.progress - percent, f"step {trainer.done:,}, loss {smoothed or loss:.3f}"
                )
                percent = 100 * trainer.progress
                checkpoint.save_if_due(trainer)
                after_step()
            if trainer.progress == 1:
                return


def _agreed(share: float, device: torch.device) -> float:
    """The first process's, so that all take the same steps at the same rate."""
    if not distributed.is_initialized():
        return share
    value = torch.tensor(share, dtype=torch.float64, device=device)
    distributed.broadcast(value, 0)
    return value.item()


@contextmanager
def _uninterrupted(before_stopping: Callable[[], None]) -> Iterator[None]:
    """A first Ctrl-C or stop signal waits for the block, since half a step cannot be saved. A second does not."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handlers = {number: handler for number in STOP_SIGNALS if callable(handler := signal.getsignal(number))}
    heard: list[int] = []

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def wait(number: int, _: object) -> None:
        heard.append(number)
        restore()

    for number in handlers:
        signal.signal(number, wait)
    try:
        yield
    finally:
        restore()
    if heard:
        before_stopping()
        signal.raise_signal(heard[0])
