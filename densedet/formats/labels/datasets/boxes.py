"""A data set's own labels or predictions."""

from dataclasses import replace

from densedet.errors import InputError, some_of
from densedet.formats.labels.box_file import BoxFile, Source
from densedet.formats.labels.datasets import flat, objects
from densedet.formats.labels.datasets.dataset import Dataset
from densedet.formats.labels.datasets.opening import Opening, one_split


def boxes_of(dataset: Dataset, source: Source) -> BoxFile | None:
    """None where it has no column of boxes, or one that is null throughout."""
    if leaves := objects.box_leaves(dataset, source):
        return objects.read(dataset, leaves, source) if leaves[0].given.any() or source.scored else None
    return flat.read(dataset, source) if dataset.has_sides or source.columns else None


def read(source: Source) -> BoxFile:
    """Of the data set that `--labels` or `--predictions` names. All of its files must be readable."""
    place, opening = source.place, Opening(source.split, encoding=source.encoding)
    dataset = (opening if source.scored else replace(opening, choose=one_split)).open(place)
    if not isinstance(dataset, Dataset):
        raise InputError(f"{place} holds photos, and no table that describes them. Name the file of the boxes.")
    if dataset.faults:
        raise InputError(f"{some_of(list(dataset.faults.values()), 2)}.")
    if (boxes := boxes_of(dataset, source)) is None:
        raise InputError(
            f"{place} has no boxes among its columns ({some_of([leaf.name for leaf in dataset.leaves], 10)}). Name "
            f"them bbox, or x1, y1, x2 and y2, or say what the columns hold with {source.option('columns')}."
        )
    return boxes
