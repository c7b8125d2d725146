"""Make a catalogue from labelled boxes, from groups of like facings or from pack shots, and check it."""

from collections import Counter
from typing import Literal

import numpy as np

from densedet.errors import InputError, some_of
from densedet.formats.parse_report import ParseReport
from densedet.formats.retail.catalog import Catalog, read_catalog
from densedet.jobs.catalog.facings import Photos, labelled_boxes
from densedet.jobs.catalog.sorting import Suspect, by_label, by_likeness, names_products
from densedet.jobs.catalog.writing import copy_catalog, finish, path_in, require_new, write_references, write_sheet
from densedet.jobs.photos import labelled_source
from densedet.options.base import Outcome
from densedet.options.catalogs import CatalogJob
from densedet.pipeline.dataset_source import DatasetSource
from densedet.pipeline.sources import FolderSource
from densedet.recognition.clustering import mislabelled, twins
from densedet.recognition.exemplars import Exemplars
from densedet.recognition.references import load_references
from densedet.settings import Settings
from densedet.storage.location import Location


class Twins(Settings):
    products: tuple[str, str]
    similarity: float


class Catalogued(Outcome):
    out: Location
    made_from: Literal["labels", "groups", "pack shots"] | None = None
    """None for a catalogue that was only checked."""
    products: int
    references: int
    facings: dict[str, int] = {}  # noqa: RUF012
    """How many of each product the photos show, most first."""
    ungrouped: int = 0
    """Facings that are like too few others to get a folder."""
    mislabelled: list[Suspect]
    indistinguishable: list[Twins]
    failures: dict[str, str] = {}  # noqa: RUF012
    understood: ParseReport = ParseReport()


def catalog(job: CatalogJob) -> Catalogued:
    if job.out is None:
        if job.labels:
            raise InputError("--labels needs --out, the folder for the new catalogue.")
        return _checked(read_catalog(job.images, job.encoding, job.catalog_columns))
    require_new(job.out, job.images)
    source = labelled_source(job.images, job)
    if isinstance(source, DatasetSource) and source.labelled:
        source.read_headers()
    source.understood.warn()
    photos = Photos(source, job.ignore_exif_rotation)
    if not source.labelled and isinstance(source, FolderSource) and photos.are_pack_shots():
        # They are a catalogue already.
        checked = _checked(pack_shots := read_catalog(job.images, job.encoding, job.catalog_columns))
        copy_catalog(pack_shots, job.out)
        finish(job.out)
        return checked.model_copy(update={"out": job.out, "made_from": "pack shots"})

    boxes, labels = labelled_boxes(source) if source.labelled else ({}, np.empty(0, np.int64))
    named = names_products(source.classes, labels)
    made = by_label(photos, boxes, labels) if named else by_likeness(photos, boxes, job)
    if not made.members:
        others = f" {some_of([f'{name}: {cause}' for name, cause in photos.failures.items()])}." * bool(photos.failures)
        advice = "Check the labels" if named else "Give more photos, or --min-facings 1"
        raise InputError(f"{job.images} shows no product to make a catalogue of.{others} {advice}.")
    files = write_references(made, job.out, job.references)
    if named:
        write_sheet(job.out, made.members)
    folders = Counter(file.partition("/")[0] for file in files)
    pictures = Exemplars(np.array(list(folders.values())), made.facings.embeddings[list(files.values())])
    checked = _doubted(job.out, list(made.members), pictures, list(files) if named else None)
    finish(job.out)
    return checked.model_copy(
        update={
            "made_from": "labels" if named else "groups",
            "facings": made.counts,
            "ungrouped": 0 if named else len(made.facings.boxes) - sum(made.counts.values()),
            "mislabelled": made.mislabelled + checked.mislabelled,
            "failures": photos.failures,
            "understood": source.understood,
        }
    )


def _checked(made: Catalog) -> Catalogued:
    gallery = load_references(made).gallery
    files = [path_in(made.folder, each) for name in gallery.names for each in made.products[name].pictures]
    return _doubted(made.folder, gallery.names, Exemplars(np.bincount(gallery.owners), gallery.embeddings), files)


def _doubted(folder: Location, names: list[str], pictures: Exemplars, files: list[str] | None) -> Catalogued:
    """Without the pictures' `files`, none is doubted: groups are of like facings by their making."""
    odd = (
        [(files[at], names[pictures.owners[at]], names[to]) for at, to in mislabelled(pictures).items()]
        if files
        else []
    )
    return Catalogued(
        out=folder,
        products=len(names),
        references=len(pictures.owners),
        mislabelled=[Suspect(picture=file, product=own, looks_like=other) for file, own, other in odd],
        indistinguishable=[
            Twins(products=(names[first], names[second]), similarity=round(similarity, 3))
            for first, second, similarity in twins(pictures)
        ],
    )
