"""The photos of a training: with labels, without, and for validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from densedet.analytics.shown import GAP_CLASS
from densedet.errors import InputError, some_of
from densedet.formats.labels.classes import shared_classes
from densedet.formats.labels.readers.splits import choose_split, splits_named_by
from densedet.inference.file import Model
from densedet.inference.loading import LARGE_NAME, open_model
from densedet.jobs.corrected_photos import corrected_photos
from densedet.jobs.train.job import TrainJob
from densedet.nets.dinov2 import NoBackboneError
from densedet.options.files import LabelledPhotos
from densedet.progress import say
from densedet.storage.folders import Listing
from densedet.storage.sets import is_set
from densedet.training.photos import LoosePhotos, Photos, open_photos
from densedet.training.pseudo_labels import Boxing, PseudoLabelled
from densedet.training.ranks import process_count
from densedet.training.sources import Examples, Source
from densedet.training.validator import Figures

FEW_LABELLED = 100
"""Beside fewer labelled photos than this, the others of their folder are boxed and learnt from too."""
MOST_UNLABELLED = 2000
_LIKE_SHELVES = 0.6
"""Where the first model's AP50 is lower, the labels mean other things than every facing, such as one brand."""
_UNLABELLED_SHARE = 0.4
"""Of the main set's crops, where it has photos of both kinds."""


@dataclass
class Material:
    sources: list[Examples]
    """The main one first."""
    val: Examples | None
    has_gaps: bool
    held: Examples | None = None
    """The photos that `hold_out` took from the main source."""
    unlabelled_count: int = 0

    def hold_out(self) -> Examples:
        """The photos to validate on: `val`, or else some that leave the main source."""
        if self.val is None:
            self.sources[0], self.held = self.sources[0].held_out()
        return self.val or self.held or self.sources[0]

    def box_main(self, boxing: Boxing) -> None:
        """Where the main source has no labels, give it the large model's boxes."""
        if (main := self.sources[0]).pseudo_labelled:
            self.sources[0] = self._boxed(main, boxing)
            if not self.sources[0].used_classes():
                raise InputError(f"The large model finds no product in {main.photos.folder}. Give it --labels.")

    def box_unnamed(self, boxing: Boxing, before: Figures | None) -> None:
        """Likewise, in half the time, for the photos beside the labelled ones, unless it fails or would mislead."""
        if len(self.sources) == 1 or not self.sources[-1].pseudo_labelled:
            return
        unnamed, without = self.sources.pop(), "The photos without labels are left out."
        if not before or (before.one_class.ap50 or 0) < _LIKE_SHELVES:
            say(f"Your labels are not what a shelf model would box. {without}")
            return
        try:
            boxed = self._boxed(unnamed, replace(boxing, seconds=boxing.seconds and boxing.seconds / 2))
        except NoBackboneError as error:
            say(f"{error} {without}")
        else:
            self.sources += [boxed] if boxed.used_classes() else []

    def _boxed(self, source: Examples, boxing: Boxing) -> Examples:
        assert isinstance(source.photos, PseudoLabelled)
        self.unlabelled_count = len(source)
        return source.only(source.photos.label(boxing))


def open_material(job: TrainJob, init: Model | None) -> Material:
    if (rest := 1 - sum(source.share for source in job.also)) <= 0:
        raise InputError("The shares in `also` leave nothing for the main set. Make their sum less than 1.")
    labels_option = None if init and not job.only_labelled else "--labels"
    photos: Photos | None = corrected_photos(job.set, job)
    job = job.model_copy(update={"gap_class": GAP_CLASS}) if photos else job
    photos = photos or open_photos(
        job.set, job, labels_option, lambda splits, place: choose_split(splits, "train", place)
    )
    if not photos.classes and init:
        photos = _all_unlabelled(photos, init)
    val = _validation_photos(job)
    unnamed = _unnamed(job, photos, val, init)
    source = Source(set=job.set, gaps=job.gaps, share=rest * (1 - _UNLABELLED_SHARE if unnamed else 1))
    main = Examples(source, job.gap_class, agnostic=job.class_agnostic, photos=photos)
    others = [Examples(source, job.gap_class, agnostic=job.class_agnostic) for source in job.also]
    if job.gap_class and job.gap_class not in photos.classes:
        raise InputError(f"--gap-class {job.gap_class} is no class of {job.set}, which has {some_of(photos.classes)}.")
    if not main.has_objects:
        raise InputError(f"{job.set} has no boxes but gaps. Give it as --gaps, beside a set of labelled products.")
    for other in others:
        if other.has_objects and not same_classes(main.classes, other.classes):
            raise InputError(f"{other.source.set} has other classes than {job.set}. Set class_agnostic = true.")
    if unnamed:
        others.append(Examples(Source(set=job.set, share=rest * _UNLABELLED_SHARE), photos=unnamed))
    sources = [main, *others]
    return Material(sources, val, has_gaps=bool(job.gap_class) or any(each.source.gaps for each in sources))


def _all_unlabelled(photos: Photos, init: Model) -> PseudoLabelled:
    if len(init.classes) > 1:
        raise InputError(
            f"{photos.folder} has no labels, and the model's classes cannot be learnt without. Give --labels."
        )
    if process_count() > 1:
        raise InputError("Photos without labels are learnt from in one process. Leave out torchrun.")
    return PseudoLabelled(photos, trainable_model(LARGE_NAME), init.classes)


def _unnamed(job: TrainJob, photos: Photos, val: Examples | None, init: Model | None) -> PseudoLabelled | None:
    """The photos beside a few labelled ones, but for any that may be meant for validation or a test."""
    if not (init and init.has_shelf_head and len(init.classes) == 1 and isinstance(photos, LoosePhotos)):
        return None
    if job.only_labelled or job.split or job.val_split or len(photos.labels) >= FEW_LABELLED or process_count() > 1:
        return None
    loose = val.photos.photos if val and isinstance(val.photos, LoosePhotos) else ()
    validating = {address.file.absolute().joined(".") for _, address in loose}
    files = [
        file
        for file in photos.unnamed
        if splits_named_by(file.path.split("/")) <= {"train", "training"}
        and (job.set / file.path).absolute().joined(".") not in validating
    ]
    if not files:
        return None
    listing = Listing(sorted(Random(0).sample(files, min(len(files), MOST_UNLABELLED))), [], [])
    unlabelled = LoosePhotos.of_folder(job.set, listing, LabelledPhotos(ignore_exif_rotation=job.ignore_exif_rotation))
    return PseudoLabelled(unlabelled, trainable_model(LARGE_NAME))


def _validation_photos(job: TrainJob) -> Examples | None:
    if not (job.val or job.val_labels or job.val_split):
        return None
    folder, labels = job.val or job.set, job.val_labels or (job.labels if job.val_split else None)
    if is_set(folder) and job.val_split:
        raise InputError(f"{folder} is a set, which has no splits. Give --val a set of its own.")
    reading = LabelledPhotos() if is_set(folder) else job
    photos = open_photos(folder, reading.model_copy(update={"labels": labels, "split": job.val_split}), "--val-labels")
    return Examples(Source(set=folder), job.gap_class, agnostic=job.class_agnostic, photos=photos)


def same_classes(old: Sequence[str], new: Sequence[str]) -> bool:
    return len(old) == len(new) and shared_classes(old, new) == {place: place for place in range(len(new))}


def trainable_model(source: str) -> Model:
    if not isinstance(model := open_model(source), Model):
        raise InputError(f"{source} cannot be trained further. Give a model that `densedet train` wrote.")
    return model
