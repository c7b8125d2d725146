"""Train a detector on a set, and choose its count thresholds on another."""

import os
import tempfile
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import PositiveInt, ValidationInfo, field_validator, model_validator
from torch.utils.data import DataLoader

from densedet import __version__
from densedet.errors import InputError, some_of
from densedet.evaluation.scorer import Metrics
from densedet.formats.classes import ClassMap
from densedet.inference.devices import Device, pick_device, torch_runtime
from densedet.inference.file import Card, Model
from densedet.inference.loading import open_model
from densedet.inference.predictor import Predictor
from densedet.inference.scaling import Scaling
from densedet.merge import MERGERS, Em
from densedet.nets.architecture import Architecture
from densedet.nets.detector import Detector
from densedet.nets.presets import preset
from densedet.options.base import Outcome
from densedet.options.models import TrainOptions
from densedet.progress import bar, say
from densedet.storage.documents import require_same
from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet
from densedet.training.batches import Batches
from densedet.training.checkpoint import Checkpoint, TrainingSpec
from densedet.training.pictures import keep_photos, keep_scenes
from densedet.training.processes import process_group
from densedet.training.ranks import process_count, rank
from densedet.training.recipe import Recipe
from densedet.training.trainer import Trainer
from densedet.training.validation import look_at, validate

MAX_LOADERS = 12


class TrainJob(TrainOptions):
    architecture: Architecture | None = None
    """In place of the preset. What it leaves out is as in the detector's compact one."""
    scaling: Scaling | None = None
    """By default that of the model in `init`."""
    recipe: Recipe = Recipe()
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
    device = torch.device(pick_device(job.device))
    with process_group(device):
        photos, val = PhotoSet.open(job.set, labelled=True), PhotoSet.open(job.val, labelled=True)
        classes = _validation_classes(photos, val)
        init = _initial_model(job.init, photos) if job.init else None
        architecture = init.card.architecture if init else job.architecture or preset(job.detector, job.preset)
        head = architecture.head.for_labels(polygons=photos.has_polygons())
        spec = TrainingSpec(
            train_set=photos.manifest.fingerprint(),
            val_set=val.manifest.fingerprint(),
            processes=process_count(),
            architecture=architecture.model_copy(update={"head": head}),
            scaling=job.scaling or (init.card.scaling if init else Scaling()),
            recipe=job.recipe,
            init=init.fingerprint() if init else None,
        )
        if job.out.exists():
            return _finished(job.out, spec) if rank() == 0 else None

        checkpoint = Checkpoint(job.out, spec)
        trainer = _trainer(spec, init, len(classes.names), device, checkpoint)
        with tempfile.TemporaryDirectory(prefix="densedet-") as folder:
            pictures = keep_photos(photos, job.recipe.scaling or spec.scaling, Path(folder))
            scenes = keep_scenes(job.recipe.scenes, pictures, job.recipe.seed, Path(folder), _loaders(device))
            batches = Batches(pictures, scenes, job.recipe, rank())
            _optimise(job, spec.scaling, trainer, batches, checkpoint, val, classes)
    if rank() > 0:
        return None

    _calibrated(spec, trainer.average, val, classes, pick_device(job.device)).save(job.out)
    checkpoint.path.remove()
    return _finished(job.out, spec)


def _validation_classes(photos: PhotoSet, val: PhotoSet) -> ClassMap:
    """The training set's classes. A small validation set may lack some."""
    names, labelled = photos.manifest.classes, val.manifest.classes
    if len(names) == len(labelled) == 1:
        return ClassMap(names, (0,), (0,))
    places = {name.casefold(): place for place, name in enumerate(names)}
    if unknown := [name for name in labelled if name.casefold() not in places]:
        raise InputError(f"{val.folder} has classes that {photos.folder} lacks: {some_of(unknown)}. Name them alike.")
    return ClassMap(names, tuple(range(len(names))), tuple(places[name.casefold()] for name in labelled))


def _initial_model(source: str, photos: PhotoSet) -> Model:
    model, names = open_model(source), photos.manifest.classes
    if not isinstance(model, Model):
        raise InputError(f"{source} cannot be trained further. Give --init a model that `densedet train` wrote.")
    same = [name.casefold() for name in names] == [name.casefold() for name in model.classes]
    if not same and not len(names) == len(model.classes) == 1:
        raise InputError(
            f"The model {source} knows {some_of(model.classes)}, but {photos.folder} has {some_of(names)}. "
            "To train a model further, the set needs the same classes, in the same order."
        )
    return model


def _trainer(
    spec: TrainingSpec, init: Model | None, classes: int, device: torch.device, checkpoint: Checkpoint
) -> Trainer:
    if spec.recipe.scenes and classes > 1:
        raise InputError("Generated scenes have one class, and this set has several. Set scenes to 0.")
    torch.manual_seed(spec.recipe.seed)
    resuming = checkpoint.path.exists()
    pretrained = spec.recipe.pretrained and not resuming
    detector = init.detector() if init else Detector(spec.architecture, classes, pretrained=pretrained)
    trainer = Trainer(detector, spec.recipe, device)
    if resuming:
        checkpoint.restore(trainer)
        say(f"Resuming after step {trainer.done:,}.")
    elif rank() == 0:
        checkpoint.save(trainer)  # finds an unwritable --out now, not after the training
    return trainer


def _loaders(device: torch.device) -> int:
    """Processes that draw and crop. On a CPU they would only take cores from the network."""
    return 0 if device.type == "cpu" else min((os.cpu_count() or 1) // torch.cuda.device_count(), MAX_LOADERS)


def _optimise(
    job: TrainJob,
    scaling: Scaling,
    trainer: Trainer,
    batches: Batches,
    checkpoint: Checkpoint,
    val: PhotoSet,
    classes: ClassMap,
) -> None:
    device, steps = pick_device(job.device), job.recipe.steps
    loader = DataLoader(
        batches, batch_size=None, sampler=range(trainer.done, steps), num_workers=_loaders(torch.device(device))
    )
    smoothed = None
    with bar("Training", steps, trainer.done) as progress:
        for batch in loader:
            loss = trainer.step(batch)
            if rank() > 0:
                continue
            smoothed = loss if smoothed is None else 0.95 * smoothed + 0.05 * loss
            progress.advance(note=f"loss {smoothed:.3f}")
            if trainer.done % job.checkpoint_every == 0:
                checkpoint.save(trainer)
            if trainer.done % job.validate_every == 0 and trainer.done < steps:
                seen = look_at(val, Predictor.of(trainer.average, scaling, torch_runtime(device)), Em().min_objectness)
                metrics = validate(seen, [Em()], classes)[0].metrics
                say(f"Step {trainer.done:,}: validation AP {metrics.ap or 0:.3f}, MAE {metrics.mae:.1f}")


def _calibrated(spec: TrainingSpec, detector: Detector, val: PhotoSet, classes: ClassMap, device: Device) -> Model:
    """Thresholds are chosen with the weights as the file will hold them."""
    card = Card(architecture=spec.architecture, scaling=spec.scaling, classes=classes.names, count_thresholds={})
    model = Model.of(card, detector)
    mergers = list(MERGERS.values())
    seen = look_at(val, model.predictor(model.runtime(device)), min(m.min_objectness for m in mergers))
    results = dict(zip(MERGERS, validate(seen, mergers, classes), strict=True))
    record = {"densedet": __version__, "spec": spec.model_dump(), "validation": results["em"].metrics.model_dump()}
    thresholds = {name: result.threshold for name, result in results.items()}
    return Model(card.model_copy(update={"count_thresholds": thresholds, "training": record}), model.weights)


def _finished(path: Location, spec: TrainingSpec) -> Trained:
    try:
        card = Model.load(path).card
        made_by = TrainingSpec.model_validate(card.training["spec"])
    except (InputError, KeyError, OSError):
        raise InputError(f"{path} already exists and is not from this training. Choose another --out.") from None
    require_same(spec, made_by, path)
    metrics = Metrics.model_validate(card.training["validation"])
    return Trained(out=path, steps=spec.recipe.steps, count_thresholds=card.count_thresholds, metrics=metrics)
