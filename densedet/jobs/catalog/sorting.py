"""Sorting facings into products: by their labels, or by their likeness."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from densedet.boxes import Floats, Ints
from densedet.errors import InputError
from densedet.formats.retail.catalog import GROUP, name_key
from densedet.inference.loading import open_model
from densedet.inference.runtimes.devices import pick_device
from densedet.jobs.catalog.facings import Facings, Photos, spread
from densedet.options.catalogs import CatalogJob
from densedet.recognition.clustering import group, mislabelled
from densedet.recognition.embedder import vectors_of
from densedet.recognition.exemplars import Exemplars
from densedet.settings import Settings

CANDIDATES = 300
"""Of each product, the most facings among which its references are chosen."""
_MAX_FACINGS = 15_000
"""That are grouped. The time grows with their square."""
_NO_NAMES = ("object", "objects", "product", "products", "item", "sku", "0", "1")


class Suspect(Settings):
    picture: str
    """A file of the catalogue, or a labelled box that was left out of it."""
    product: str
    looks_like: str


class Sorted(NamedTuple):
    facings: Facings
    members: dict[str, Ints]
    """For each product, the facings that may become its references."""
    counts: dict[str, int]
    mislabelled: list[Suspect]


def names_products(classes: Sequence[str], labels: Ints) -> bool:
    """Whether labels say which product each box holds, and not only that it holds one."""
    used = {classes[label].casefold() for label in np.unique(labels)}
    return len(used) > 1 or bool(used.difference(_NO_NAMES))


def by_label(photos: Photos, boxes: dict[int, Floats], labels: Ints) -> Sorted:
    places = np.repeat(list(boxes), [len(each) for each in boxes.values()])
    corners, counts = np.concatenate(list(boxes.values())), np.bincount(labels)
    by_class = np.split(np.argsort(labels, kind="stable"), np.cumsum(counts))
    taken = np.sort([at for own in by_class for at in spread(own.tolist(), CANDIDATES)])
    wanted, firsts = np.unique(places[taken], return_index=True)
    own_boxes = dict(zip(wanted.tolist(), np.split(corners[taken], firsts[1:]), strict=True))
    facings = photos.embedded(list(own_boxes), lambda place, _: own_boxes[place])
    labels = labels[taken[np.isin(places[taken], facings.photos)]]

    classes = sorted(set(labels.tolist()), key=lambda label: -counts[label])
    names = [photos.source.classes[label] for label in classes]
    _require_distinct(names)
    members = [np.flatnonzero(labels == label) for label in classes]
    if not members:
        return Sorted(facings, {}, {}, [])
    order = np.concatenate(members)
    odd = mislabelled(Exemplars(np.array([len(each) for each in members]), facings.embeddings[order]))
    suspects = [
        Suspect(
            picture=f"{photos.source.entries[facings.photos[at]].id} at {facings.boxes[at].astype(int).tolist()}",
            product=photos.source.classes[labels[at]],
            looks_like=names[other],
        )
        for at, other in zip(order[list(odd)], odd.values(), strict=True)
    ]
    sound = [np.setdiff1d(each, order[list(odd)]) for each in members]
    kept = {name: rest if len(rest) else each for name, each, rest in zip(names, members, sound, strict=True)}
    return Sorted(facings, kept, dict(zip(names, counts[classes].tolist(), strict=True)), suspects)


def _require_distinct(names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(name_key(name), name)) != name:
            raise InputError(f"The classes '{other}' and '{name}' would share a folder. Use --rename-classes.")


def by_likeness(photos: Photos, boxes: dict[int, Floats], job: CatalogJob) -> Sorted:
    """Labels without product names still say where the facings are."""
    if photos.source.labelled:
        facings = photos.embedded(spread(list(boxes), job.max_photos), lambda place, _: boxes[place])
    else:
        model = open_model(job.model)
        threshold = model.count_threshold() if job.count_threshold is None else job.count_threshold
        predictor = model.predictor(model.runtime(pick_device(job.device)), threads=1)
        places = spread(range(photos.source.photos), job.max_photos)
        most = -(-_MAX_FACINGS // max(len(places), 1))  # each photo's surest, so that none is embedded in vain
        facings = photos.embedded(
            places, lambda _, pixels: predictor.detect(pixels, model.default_merger).counted(threshold).boxes[:most]
        )
    taken = spread(range(len(facings.boxes)), _MAX_FACINGS)
    facings = Facings._make(column[taken] for column in facings)
    groups = [each for each in group(vectors_of(facings.embeddings), facings.photos) if len(each) >= job.min_facings]
    digits = max(len(str(len(groups))), 3)
    members = {f"{GROUP}{number:0{digits}}": each for number, each in enumerate(groups, 1)}
    return Sorted(facings, members, {name: len(each) for name, each in members.items()}, [])
