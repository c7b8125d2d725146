"""An audit's corrected photos as labelled ones, for `train` and `calibrate`."""

import hashlib
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from densedet.analytics.files import DECISIONS
from densedet.analytics.shown import GAP_CLASS, Shown, read_rows, shown_photos
from densedet.boxes import Targets, boxes_in
from densedet.errors import IncompleteError, InputError, PhotoError
from densedet.formats.retail.corrections import read_corrections
from densedet.media.images import decode, encode_jpeg
from densedet.options.files import LabelledPhotos
from densedet.pipeline.run import Run
from densedet.progress import say
from densedet.storage.documents import is_document
from densedet.storage.folders import CORRECTIONS, RUN_SPEC
from densedet.storage.location import Location
from densedet.storage.photos import Photo
from densedet.storage.sets import hash_names
from densedet.storage.shards import Sample
from densedet.training.photos import Photos

_OF_BOXES = ("not_product", "add_product", "not_gap", "add_gap")


class CorrectedPhotos(Photos):
    """Each has all its boxes as the audit has them, with gaps as a class, and ignored regions as crowds."""

    def __init__(self, run: Run, names: Collection[str]) -> None:
        self._run, self.folder, self.classes = run, run.folder, (*run.spec.model.classes, GAP_CLASS)
        self._photos = [
            (each, replace(each.photo, targets=self._targets(shown)))
            for each, shown in shown_photos(run, names)
            if shown
        ]

    @property
    def labels(self) -> list[Photo]:
        return [photo for _, photo in self._photos]

    def samples(self, places: Collection[int]) -> Iterator[Sample]:
        for result, photo in (self._photos[place] for place in sorted(places)):
            try:
                yield Sample(photo, _without_ignored(self._run.read_photo(result), photo.targets))
            except PhotoError as error:
                yield Sample(replace(photo, error=str(error)), b"")

    def fingerprint(self) -> str:
        each = (
            f"{hashlib.sha256(photo.digest()).hexdigest()} {result.row['content']}" for result, photo in self._photos
        )
        return hash_names([*self.classes, *each])

    def has_polygons(self) -> bool:
        return False

    def _targets(self, shown: Shown) -> Targets:
        facings = shown.facings.to_pydict()
        pairs = zip(facings["product"], facings["class"], strict=True)
        labels = [self.classes.index(product if product in self.classes[:-1] else kind) for product, kind in pairs]
        return Targets.joined(
            [
                Targets.of(boxes_in(shown.facings), np.array(labels, np.int64)),
                Targets.of(boxes_in(shown.gaps), len(self.classes) - 1),
                Targets.of(boxes_in(shown.ignored), crowd=True),
            ]
        )


def _without_ignored(data: bytes, targets: Targets | None) -> bytes:
    """The photo with those regions grey, since a count takes in whatever is found in a crowd."""
    if not (targets and targets.crowd.any()):
        return data
    picture = decode(data)
    for box in targets.boxes[targets.crowd].round().astype(int).tolist():
        picture.paste("grey", box)
    return encode_jpeg(picture, 95)


def corrected_photos(images: Location, job: LabelledPhotos) -> CorrectedPhotos | None:
    """Those of the audit that the photos or the labels are, by its folder or its corrections. None if they are none.

    They are the photos in which a box was corrected. A name says nothing of a photo's other boxes, so photos with
    names alone are taken only where there are no others.
    """
    folder = job.labels or images
    folder = folder.parent if folder.name == CORRECTIONS else folder
    if not (is_document(folder / RUN_SPEC, "model") and (run := Run.open(folder)).spec.kind == "audit"):
        return None
    if not (rows := read_corrections(folder / CORRECTIONS, job.encoding)):
        raise InputError(f"{folder} has no corrections to learn from. Make some with `densedet review`.")
    decided = read_rows(folder, DECISIONS).to_pylist() if (folder / f"{DECISIONS}.parquet").is_file() else []
    if not run.summary.is_file() or [(row.line, row.action) for row in rows] != [
        (row["line"], row["action"]) for row in decided
    ]:
        raise IncompleteError(f"{folder} has not taken in its latest corrections. Run its `audit` again.")
    applied = [row for row in decided if row["status"] == "applied" and row["x1"] is not None]
    names = {row["image"] for row in [row for row in applied if row["action"] in _OF_BOXES] or applied}
    if not names:
        raise InputError(f"No correction in {folder} fits a box. See {DECISIONS}.csv there.")
    say(f"Taking the {len(names):,} corrected photos of {folder} as labelled.")
    return CorrectedPhotos(run, names)
