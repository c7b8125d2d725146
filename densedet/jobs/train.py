"""Train a detector on a set, and choose its count thresholds on another."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import torch
from pydantic import PositiveInt, ValidationError, ValidationInfo, field_validator, model_validator

from densedet import __version__
from densedet.errors import InputError, some_of
from densedet.evaluation.scorer import Metrics
from densedet.formats.classes import ClassMap, shared_classes
from densedet.inference.devices import Device, pick_device, torch_runtime
from densedet.inference.file import Card, Model
from densedet.inference.loading import open_model
from densedet.inference.predictor import Predictor
from densedet.inference.scaling import Scaling
from densedet.merge import MERGERS, Em
from densedet.nets.architecture import Architecture, ShelfSettings
from densedet.nets.presets import preset
from densedet.options.base import Outcome
from densedet.options.models import TrainOptions
from densedet.progress import say
from densedet.settings import describe
from densedet.storage.documents import require_same
from densedet.storage.location import Location
from densedet.training.checkpoint import Checkpoint, TrainingSpec
from densedet.training.loop import optimise, start
from densedet.training.processes import process_group
from densedet.training.ranks import process_count, rank
from densedet.training.recipe import Recipe
from densedet.training.sources import Examples, Source
from densedet.training.validation import Objective, propose_all, validate


class TrainJob(TrainOptions):
    architecture: Architecture | None = None
    """In place of the preset. What it leaves out is as in the detector's compact one."""
    scaling: Scaling | None = None
    """By default that of the model in `init`."""
    also: tuple[Source, ...] = ()
    """Further photos to train on."""
    recipe: Recipe = Recipe()
    threshold_for: Objective = "mae"
    validate_every: PositiveInt = 1000
    checkpoint_every: PositiveInt = 100

    @model_validator(mode="before")
    @classmethod
    def _into_recipe(cls, given: dict[str, Any]) -> dict[str, Any]:
        short = {key: given[key] for key in ("steps", "batch_size", "scenes") if key in given}
        return given | {"recipe": dict(given.get("recipe", {})) | short} if short else given

    @field_validator("architecture", mode="before")
    @classmethod
    def _completed(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, dict) or not all(isinstance(part, dict) for part in given.values()):
            return given
        detector = info.data.get("detector", "soft-iou")
        if (named := given.get("head", {}).get("name", detector)) != detector:
            raise ValueError(f"its head is {named}, but `detector` is {detector}. Name the head in `detector` alone")
        compact = preset(detector).model_dump(exclude_unset=True)
        if given.get("pyramid", {}).get("backbone") == "hourglass":
            del compact["pyramid"]
        return {part: compact.get(part, {}) | given.get(part, {}) for part in compact | given}

    @model_validator(mode="after")
    def _one_architecture(self) -> Self:
        if self.init and (given := self.model_fields_set & {"detector", "preset", "architecture"}):
            raise ValueError(f"the model in `init` brings its own architecture. Leave out `{min(given)}`")
        return self


class Trained(Outcome):
    out: Location
    steps: int
    count_thresholds: dict[str, float]
    metrics: Metrics
    """Of the default merger, on the validation set."""


def train(job: TrainJob) -> Trained | None:
    """Under `torchrun`, only the first process writes the model and has an outcome."""
    device = pick_device(job.device)
    with process_group(torch.device(device)):
        sources = _sources(job)
        val = Examples(Source(set=job.val), job.gap_class, agnostic=job.class_agnostic)
        names, classes = sources[0].classes, ClassMap.between(sources[0].classes, val.classes)
        classes.understood.warn()
        init = _initial_model(job.init, sources[0]) if job.init else None
        spec = _spec(job, sources, val, init)
        if job.out.exists():
            return _finished(job.out, spec) if rank() == 0 else None

        checkpoint = Checkpoint(job.out, spec)
        trainer = start(spec, init, len(names), torch.device(device), checkpoint)

        def after_step() -> None:
            if trainer.done % job.checkpoint_every == 0:
                checkpoint.save(trainer)
            if trainer.done % job.validate_every == 0 and trainer.done < spec.recipe.steps:
                predictor = Predictor.of(trainer.average, spec.scaling, torch_runtime(device))
                metrics = validate(propose_all(val, predictor, Em().min_objectness), [Em()], classes)[0].metrics
                say(f"Step {trainer.done:,}: validation AP {metrics.ap or 0:.3f}, MAE {metrics.mae:.1f}")

        optimise(spec, trainer, sources, after_step)
    if rank() > 0:
        return None

    card = Card(architecture=spec.architecture, scaling=spec.scaling, classes=names, count_thresholds={})
    photos = itertools.chain.from_iterable(zip(*(each.files() for each in sources), strict=False))
    _calibrated(
        Model.of(card, trainer.average).with_export(photos), spec, val, classes, device, job.threshold_for
    ).save(job.out)
    checkpoint.path.remove()
    return _finished(job.out, spec)


def _sources(job: TrainJob) -> list[Examples]:
    """The main set first."""
    if (rest := 1 - sum(source.share for source in job.also)) <= 0:
        raise InputError("The shares in `also` leave nothing for the main set. Make their sum less than 1.")
    main = Source(set=job.set, gaps=job.gaps, share=rest)
    sources = [Examples(source, job.gap_class, agnostic=job.class_agnostic) for source in (main, *job.also)]
    names = sources[0].classes
    if job.gap_class and job.gap_class not in (labelled := sources[0].sets[0].manifest.classes):
        raise InputError(f"--gap-class {job.gap_class} is no class of {job.set}, which has {some_of(labelled)}.")
    if not sources[0].has_objects:
        raise InputError(f"{job.set} has no boxes but gaps. Give it as --gaps, beside a set of labelled products.")
    for other in sources[1:]:
        if other.has_objects and not _same_classes(names, other.classes):
            raise InputError(f"{other.source.set} has other classes than {job.set}. Set class_agnostic = true.")
    if job.recipe.scenes and len(names) > 1:
        raise InputError("Generated scenes have one class, and this set has several. Set scenes to 0.")
    return sources


def _same_classes(old: Sequence[str], new: Sequence[str]) -> bool:
    return len(old) == len(new) and shared_classes(old, new) == {place: place for place in range(len(new))}


def _initial_model(source: str, examples: Examples) -> Model:
    model = open_model(source)
    if not isinstance(model, Model):
        raise InputError(f"{source} cannot be trained further. Give --init a model that `densedet train` wrote.")
    if not _same_classes(model.classes, examples.classes):
        raise InputError(
            f"The model {source} knows {some_of(model.classes)}, but {examples.source.set} has "
            f"{some_of(examples.classes)}. To train a model further, the set needs the same classes, in the same "
            "order. --class-agnostic makes them one, and --gap-class takes one for empty space."
        )
    return model


def _spec(job: TrainJob, sources: list[Examples], val: Examples, init: Model | None) -> TrainingSpec:
    """Gap labels give a network a shelf head, if it has none."""
    architecture = init.card.architecture if init else job.architecture or preset(job.detector, job.preset)
    has_gaps = job.gap_class or any(each.source.gaps for each in sources)
    parts = {
        "head": architecture.head.for_labels(polygons=sources[0].sets[0].has_polygons()),
        "shelf": architecture.shelf or (ShelfSettings() if has_gaps else None),
    }
    try:
        architecture = Architecture.model_validate(dict(architecture) | parts)
    except ValidationError as error:
        raise InputError(f"architecture: {describe(error)}.") from None
    return TrainingSpec(
        train_set=sources[0].fingerprint(),
        val_set=val.fingerprint(),
        also=tuple(f"{each.fingerprint()} {each.source.share} {each.source.complete}" for each in sources[1:]),
        gap_class=job.gap_class,
        class_agnostic=job.class_agnostic,
        processes=process_count(),
        architecture=architecture,
        scaling=job.scaling or (init.card.scaling if init else Scaling()),
        recipe=job.recipe,
        init=init.fingerprint() if init else None,
    )


def _calibrated(
    model: Model, spec: TrainingSpec, val: Examples, classes: ClassMap, device: Device, objective: Objective
) -> Model:
    """Thresholds are chosen with the weights and the export that the file will hold."""
    mergers = list(MERGERS.values())
    proposals = propose_all(val, model.predictor(model.runtime(device)), min(m.min_objectness for m in mergers))
    results = dict(zip(MERGERS, validate(proposals, mergers, classes, objective=objective), strict=True))
    record = {"densedet": __version__, "spec": spec.model_dump(), "validation": results["em"].metrics.model_dump()}
    thresholds = {name: result.threshold for name, result in results.items()}
    return replace(model, card=model.card.model_copy(update={"count_thresholds": thresholds, "training": record}))


def _finished(path: Location, spec: TrainingSpec) -> Trained:
    try:
        card = Model.load(path).card
        made_by = TrainingSpec.model_validate(card.training["spec"])
    except (InputError, KeyError, OSError):
        raise InputError(f"{path} already exists and is not from this training. Choose another --out.") from None
    require_same(spec, made_by, path)
    metrics = Metrics.model_validate(card.training["validation"])
    return Trained(out=path, steps=spec.recipe.steps, count_thresholds=card.count_thresholds, metrics=metrics)
