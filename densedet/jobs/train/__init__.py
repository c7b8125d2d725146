"""Train a detector on photos, and choose its count thresholds on others."""

import itertools
import sys
import time
from dataclasses import replace

import torch

from densedet import __version__
from densedet.errors import InputError
from densedet.formats.labels.classes import ClassMap
from densedet.inference.file import Card, Model
from densedet.inference.runtimes.devices import Device, pick_device
from densedet.inference.runtimes.torch_network import torch_threads
from densedet.jobs.train.job import TrainJob
from densedet.jobs.train.material import open_material, trainable_model
from densedet.jobs.train.outcome import Trained, finished, notes_on, outcome_of, report_of, title_of
from densedet.jobs.train.spec import spec_of
from densedet.progress import say
from densedet.report.training import render_training
from densedet.storage.location import Location
from densedet.threads import cores
from densedet.training.blending import SHARES, blend
from densedet.training.budget import Budget
from densedet.training.checkpoint import Checkpoint, TrainingSpec
from densedet.training.classifying import ClassExamples
from densedet.training.loop import batches_for, optimise, start
from densedet.training.processes import process_group
from densedet.training.pseudo_labels import Boxing
from densedet.training.ranks import rank
from densedet.training.sources import Examples
from densedet.training.trainer import Trainer
from densedet.training.validator import Figures, Validator

_CROPS_FOR_A_PHOTO = 20
"""Photos without labels are boxed only as far as the steps take so many crops of each."""


def train(job: TrainJob) -> Trained | None:
    """Under `torchrun`, only the first process writes the model and has an outcome."""
    started, kind = time.monotonic(), pick_device(job.device)
    device = torch.device(kind)
    # Torch starts a thread for each of the host's cores, whatever share of them a container may use.
    with torch_threads(min(torch.get_num_threads(), cores())):
        with process_group(device):
            init, teacher = (trainable_model(name) if name else None for name in (job.init, job.teacher))
            material = open_material(job, init)
            names = material.sources[0].classes
            ClassMap.between(names, (material.val or material.sources[0]).classes).understood.warn()
            spec = spec_of(job, material, init, teacher)
            if job.out.exists():
                return finished(job.out, spec) if rank() == 0 else None

            checkpoint = Checkpoint(job.out, spec, job.checkpoint_every)
            trainer = start(spec, init, teacher, len(names), device, checkpoint)
            budget = Budget(spec.recipe.minutes, started, trainer.average, device)
            boxing = _boxing(job, spec, kind, budget, resuming=trainer.done > 0)
            try:
                material.box_main(boxing)
            except InputError:
                if not trainer.done:  # it holds nothing, and would turn away the command that gives labels
                    checkpoint.path.remove()
                raise
            validator = Validator(material.hold_out(), names, spec.scaling, trainer, budget, job.threshold_for)
            before = validator.begin(init) if rank() == 0 else None
            material.box_unnamed(boxing, before)
            if trainer.progress < 1:
                _optimise(job, spec, trainer, material.sources, validator, budget, checkpoint)
        if rank() > 0:
            return None
        if init and spec.recipe.minutes and not material.has_gaps:  # validation does not see gaps being forgotten
            share = blend(trainer.average, init.detector(), validator.merit, sum(map(len, material.sources)))
            say(f"Keeping {share:.0%} of the change in the weights.")
        model, after = _final_model(spec, trainer, material.sources, material.held, validator, budget)

    record = {
        "densedet": __version__,
        "spec": spec.model_dump(),
        "steps": trainer.done,
        "validation": (after.by_class or after.one_class).model_dump(),
        "before": before and before.model_dump(),
        "calibrated": validator.calibrated and validator.calibrated.model_dump(),
        "after": after.model_dump(),
    }
    model = replace(model, card=model.card.model_copy(update={"training": record}))
    notes, held_out = notes_on(material, validator.photos), tuple(material.held.names() if material.held else ())
    trained = outcome_of(job.out, model.card).model_copy(update={"held_out": held_out, "notes": notes})
    page = render_training(title_of(trained), trained.table(), trained.notes, trainer.history)
    report_of(job.out).publish(page)
    model.save(job.out)
    checkpoint.path.remove()
    boxing.saved.remove()
    return trained.model_copy(update={"report": report_of(job.out)})


def _boxing(job: TrainJob, spec: TrainingSpec, device: Device, budget: Budget, *, resuming: bool) -> Boxing:
    crops = (spec.recipe.steps or sys.maxsize) * spec.recipe.batch_size
    seconds = 0 if resuming else budget.for_boxing()  # more photos would change those that are held out
    return Boxing(Location(f"{job.out}.checkpoint.boxes"), device, max(crops // _CROPS_FOR_A_PHOTO, 4), seconds)


def _optimise(
    job: TrainJob,
    spec: TrainingSpec,
    trainer: Trainer,
    sources: list[Examples],
    validator: Validator,
    budget: Budget,
    checkpoint: Checkpoint,
) -> None:
    read = [each.at_most(budget.photos(budget.reading * len(sources))) for each in sources]
    if (taken := sum(map(len, read))) < (given := sum(map(len, sources))):
        say(f"Training on {taken:,} of the {given:,} photos: there is no time to read more.")
    reserve = budget.exporting + budget.detecting * len(validator.photos)
    if spec.init:
        reserve += budget.detecting * len(SHARES) * len(validator.few_photos)
    if spec.architecture.classifier:
        reserve += budget.describing * sum(map(len, _for_classes(sources, budget)))
    with batches_for(spec, trainer, read) as batches:
        optimise(
            trainer, batches, budget.for_training(reserve), checkpoint, lambda: validator.if_due(job.validate_every)
        )


def _for_classes(sources: list[Examples], budget: Budget) -> list[Examples]:
    named = [each for each in sources if each.has_objects and not each.pseudo_labelled]
    return [each.at_most(budget.photos(budget.describing * len(named))) for each in named]


def _final_model(
    spec: TrainingSpec,
    trainer: Trainer,
    sources: list[Examples],
    held: Examples | None,
    validator: Validator,
    budget: Budget,
) -> tuple[Model, Figures]:
    """With its classifier, its int8 export and its count thresholds."""
    verdict = None
    if spec.architecture.classifier:
        examples = ClassExamples(trainer.average, spec.scaling)
        for source in _for_classes(sources, budget):
            examples.add(source)
        examples.fit()
        if held:  # once they are scored, these photos teach their classes too, which no other may show
            verdict = validator.end()
            examples.add(validator.photos)
            examples.fit()
    say("Exporting the model.")
    card = Card(architecture=spec.architecture, scaling=spec.scaling, classes=sources[0].classes, count_thresholds={})
    photos = itertools.chain.from_iterable(zip(*(each.files() for each in sources), strict=False))
    model = Model.of(card, trainer.average).with_export(itertools.islice(photos, budget.export_photos))
    after, thresholds = verdict or validator.end(model)
    return replace(model, card=card.model_copy(update={"count_thresholds": thresholds})), after
