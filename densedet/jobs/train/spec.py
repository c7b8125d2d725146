"""From a job, its photos and its first model to what decides the weights."""

from pydantic import ValidationError

from densedet.errors import InputError
from densedet.inference.file import Model
from densedet.inference.scaling import Scaling
from densedet.jobs.train.job import TrainJob
from densedet.jobs.train.material import Material, same_classes
from densedet.nets.architecture import Architecture, PyramidSettings, ShelfSettings
from densedet.nets.presets import preset
from densedet.settings import describe
from densedet.training.checkpoint import TrainingSpec
from densedet.training.classifying import classifier_for
from densedet.training.distillation import require_teachable
from densedet.training.ranks import process_count
from densedet.training.recipe import ADAPTING, scaling_to_adapt

HELD_OUT = "held out"


def spec_of(job: TrainJob, material: Material, init: Model | None, teacher: Model | None) -> TrainingSpec:
    architecture, (main, *others), val = _architecture(job, material, init), material.sources, material.val
    if teacher:
        require_teachable(architecture, len(main.classes), teacher.card)
    if architecture.head_classes(len(main.classes)) > 1 and job.recipe.scenes:
        raise InputError("Generated scenes have one class, and this set has several. Set scenes to 0.")
    scaling, recipe = init.card.scaling if init else Scaling(), job.recipe
    if init and recipe.minutes:
        scaling, recipe = scaling_to_adapt(scaling), recipe.over(ADAPTING)
    return TrainingSpec(
        train_set=main.fingerprint(),
        val_set=val.fingerprint() if val else HELD_OUT,
        also=tuple(f"{each.fingerprint()} {each.source.share} {each.source.complete}" for each in others),
        gap_class=job.gap_class,
        class_agnostic=job.class_agnostic,
        processes=process_count(),
        architecture=architecture,
        scaling=job.scaling or scaling,
        recipe=recipe,
        init=init.fingerprint() if init else None,
        teacher=teacher.fingerprint() if teacher else None,
    )


def _architecture(job: TrainJob, material: Material, init: Model | None) -> Architecture:
    """Gap labels give a network a shelf head, and classes that are new to it a classifier."""
    architecture = init.card.architecture if init else job.architecture or preset(job.detector, job.preset)
    main = material.sources[0]
    names, classifier = main.classes, architecture.classifier
    if init and isinstance(architecture.pyramid, PyramidSettings) and not same_classes(init.classes, names):
        classifier = classifier_for(len(names))
    shelf = job.shelf or architecture.shelf or (ShelfSettings() if material.has_gaps else None)
    parts = {
        "pyramid": architecture.pyramid.model_dump() | ({"foundation": job.foundation} if job.foundation else {}),
        "head": architecture.head.for_labels(polygons=main.photos.has_polygons()),
        "shelf": shelf and shelf.model_copy(update={"hidden": True}),
        "classifier": classifier if len(names) > 1 else None,
    }
    try:
        return Architecture.model_validate(dict(architecture) | parts)
    except ValidationError as error:
        raise InputError(f"architecture: {describe(error)}.") from None
