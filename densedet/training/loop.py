"""From labelled photos to trained weights: the pictures, the steps and the checkpoints."""

import os
import tempfile
from collections.abc import Callable

import torch
from torch.utils.data import DataLoader

from densedet.inference.file import Model
from densedet.nets.detector import Detector
from densedet.progress import bar, say
from densedet.training.batches import Batches
from densedet.training.checkpoint import Checkpoint, TrainingSpec
from densedet.training.generated import keep_scenes
from densedet.training.pictures import keep_photos
from densedet.training.ranks import rank
from densedet.training.sources import Examples
from densedet.training.trainer import Trainer

MAX_LOADERS = 12
REHEARSAL = {"scenes": 100, "scene_share": 0.25}
"""A shelf head trains on some scenes even unasked: boxes alone do not show it a bare shelf, and it would forget."""


def start(
    spec: TrainingSpec, init: Model | None, classes: int, device: torch.device, checkpoint: Checkpoint
) -> Trainer:
    """At the first step, or at the checkpoint's."""
    torch.manual_seed(spec.recipe.seed)
    resuming = checkpoint.path.exists()
    detector = Detector(spec.architecture, classes, pretrained=spec.recipe.pretrained and not (resuming or init))
    if init:  # it may lack the shelf head
        detector.load_state_dict(init.detector().state_dict(), strict=False)
    trainer = Trainer(detector, spec.recipe, device)
    if resuming:
        checkpoint.restore(trainer)
        say(f"Resuming after step {trainer.done:,}.")
    elif rank() == 0:
        checkpoint.save(trainer)  # finds an unwritable --out now, not after the training
    return trainer


def optimise(spec: TrainingSpec, trainer: Trainer, sources: list[Examples], after_step: Callable[[], None]) -> None:
    """Take the remaining steps. `after_step` runs in the first process alone."""
    if trainer.done == spec.recipe.steps:
        return
    shelves, loaders = spec.architecture.shelf is not None, _loaders(trainer.device)
    recipe = spec.recipe.model_copy(update=REHEARSAL) if shelves and not spec.recipe.scenes else spec.recipe
    with tempfile.TemporaryFile() as file:
        pictures = [keep_photos(source, recipe.scaling or spec.scaling, file) for source in sources]
        shares = [source.source.share for source in sources]
        scenes = keep_scenes(
            recipe.scenes, pictures, shares, recipe.seed, file, loaders, with_objects=bool(spec.recipe.scenes)
        )
        batches = Batches(pictures, shares, scenes, recipe, rank(), shelves=shelves)
        steps, smoothed = range(trainer.done, recipe.steps), None
        forked = "fork" if loaders else None  # they inherit the file, which has no name to open it by
        loader = DataLoader(batches, None, sampler=steps, num_workers=loaders, multiprocessing_context=forked)
        with bar("Training", recipe.steps, trainer.done) as progress:
            for batch in loader:
                loss = trainer.step(batch)
                if rank() == 0:
                    smoothed = loss if smoothed is None else 0.95 * smoothed + 0.05 * loss
                    progress.advance(note=f"loss {smoothed:.3f}")
                    after_step()


def _loaders(device: torch.device) -> int:
    """Processes that draw and crop. On a CPU they would only take cores from the network."""
    return 0 if device.type == "cpu" else min((os.cpu_count() or 1) // torch.cuda.device_count(), MAX_LOADERS)
