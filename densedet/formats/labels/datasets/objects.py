"""The boxes of a data set whose rows hold lists of them, as Hugging Face's `objects` do."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from densedet.boxes import Floats, Ints, Targets
from densedet.errors import InputError, PhotoError, some_of
from densedet.formats.columns import LAYOUTS, corners, parse_columns
from densedet.formats.labels.box_file import BoxFile, Source, size_of
from densedet.formats.labels.categories import DEFAULT_CLASS, Category, Classes
from densedet.formats.labels.datasets import bbox, headings
from densedet.formats.labels.datasets.dataset import Dataset
from densedet.formats.labels.datasets.leaves import Leaf, best
from densedet.formats.names import Entry
from densedet.storage.containers import PhotoReader

_MEASURED = 32
"""The most photos that are opened for their size."""


def box_leaves(dataset: Dataset, source: Source) -> list[Leaf]:
    """One leaf that has four numbers for each box, or four leaves. None if the rows hold no lists of boxes."""
    listed = [leaf for leaf in dataset.leaves if leaf.lengths]
    found = [[leaf] for leaf in best(listed, headings.BOX)]
    for parent in dict.fromkeys(leaf.path[:-1] for leaf in listed):
        siblings = [leaf for leaf in listed if leaf.path[:-1] == parent]
        sides = {
            side: best(siblings, [*own, *side[:1] * (side in ("x1", "y1"))]) for side, own in headings.SIDES.items()
        }
        layout = next((layout for layout in LAYOUTS if all(sides[side] for side in layout)), None)
        found += [[sides[side][0] for side in layout]] if layout else []
    if len(found) > 1:  # labels beside predictions
        found = [own for own in found if bool(_beside(dataset, own, headings.SCORE)) == source.scored] or found
    if len(found) > 1:
        names = some_of([own[0].name for own in found])
        raise InputError(f"{dataset.location} has several columns of boxes ({names}). Write a table that has one.")
    return found[0] if found else []


def read(dataset: Dataset, leaves: list[Leaf], source: Source) -> BoxFile:
    """A row whose boxes are null is not labelled. One whose list is empty shows nothing."""
    rows, numbers = _numbers(dataset, leaves)
    given = np.ones_like(leaves[0].given) if dataset.has_row_per_box else leaves[0].given
    labelled = np.unique(dataset.owners[given])
    owners = np.searchsorted(labelled, dataset.owners[rows])
    used = {"bbox": ", ".join(leaf.name for leaf in leaves)}

    def column(meaning: str, names: Sequence[str]) -> Leaf | None:
        """With a value for each box. A name outranks a number."""
        if not (found := _beside(dataset, leaves, names)):
            return None
        leaf = min(found, key=lambda leaf: leaf.is_numeric and leaf.path not in dataset.class_names)
        used[meaning] = leaf.name
        if not leaf.lengths:
            return replace(leaf, values=leaf.values.take(rows))
        for row in np.flatnonzero(leaf.counts != np.bincount(rows, minlength=len(leaf.counts)))[:1]:
            raise InputError(f"{dataset.origin(row)}: {leaf.name} does not have one value for each box. Correct it.")
        return leaf

    classes, labels = _classes(dataset, column("class", headings.CLASS + headings.CLASS_ID), rows)
    crowd, area = column("crowd", headings.CROWD), column("area", headings.AREA)
    score = column("score", headings.SCORE) if source.scored else None
    photos, areas = _entries(dataset, labelled), area.numbers() if area else None

    if source.columns:
        layout = tuple(parse_columns(source.columns, source.option("columns"), 4))
    elif len(leaves) == 4 and leaves[0].key != "x":
        layout = next(
            each for each in LAYOUTS if all(a.key in headings.SIDES[b] for a, b in zip(leaves, each, strict=True))
        )
    else:
        extents = np.array([photo.size or (np.inf, np.inf) for photo in photos], float).reshape(-1, 2)[owners]
        layout = bbox.settle(
            numbers,
            owners,
            areas,
            extents,
            lambda: _measured(dataset, dataset.owners[rows]),
            name=leaves[0].name,
            origin=str(dataset.location),
            option=source.option("columns"),
        )
    used[",".join(layout)] = used.pop("bbox")
    targets = Targets.of(corners(numbers, layout), labels, crowd.numbers() > 0 if crowd else False)
    if areas is not None:
        targets = replace(targets, areas=np.where(np.isnan(areas), targets.areas, areas))
    return BoxFile(
        photos=photos,
        classes=classes,
        owners=owners,
        targets=targets,
        scores=score.numbers() if score else None,
        origin_of=lambda box: dataset.origin(rows[box]),
        understood=source.read_as(dataset.format, used),
        relative=bbox.are_shares(numbers),
    )


def _beside(dataset: Dataset, boxes: list[Leaf], names: Sequence[str]) -> list[Leaf]:
    """The leaves of these names that say something of each box: those nearest to the boxes' own."""
    parent = boxes[0].path[:-1]
    fitting = [leaf for leaf in best(dataset.leaves, names) if leaf.lengths or dataset.has_row_per_box]
    nearest = ([leaf for leaf in fitting if leaf.path[:-1] == own] for own in (parent, parent[:-1][:1] or parent))
    return next(filter(None, nearest), [])


def _numbers(dataset: Dataset, leaves: list[Leaf]) -> tuple[Ints, Floats]:
    """Each box's row, and its four numbers."""
    first, each = leaves[0], 4 // len(leaves)
    wrong = (first.counts % each > 0) | np.any([leaf.counts != first.counts for leaf in leaves], axis=0)
    if len(leaves) == 1 and len(first.lengths) > 1:
        wrong |= first.counts != 4 * first.lengths[0]
    if wrong.any():
        raise InputError(
            f"{dataset.origin(int(wrong.argmax()))}: a box of {first.name} is not four numbers. Correct it."
        )
    rows = np.repeat(np.arange(len(first.counts)), first.counts // each)
    try:
        return rows, np.stack([leaf.numbers() for leaf in leaves], axis=1).reshape(-1, 4)
    except pa.ArrowException as error:
        raise InputError(f"{dataset.location}: {first.name} holds other things than numbers ({error}).") from None


def _classes(dataset: Dataset, leaf: Leaf | None, rows: Ints) -> tuple[Classes, Ints]:
    if leaf is None:
        return Classes.named([DEFAULT_CLASS]), np.zeros(len(rows), np.int64)
    if not leaf.is_numeric:
        encoded = leaf.values.cast(pa.large_string()).fill_null("").dictionary_encode()
        classes, places = Classes.of_boxes([name.strip() or DEFAULT_CLASS for name in encoded.dictionary.to_pylist()])
        return classes, places[encoded.indices.to_numpy()]
    numbers, names = leaf.numbers(), dataset.class_names.get(leaf.path)
    for box in np.flatnonzero(~((numbers >= 0) & (numbers % 1 == 0) & (numbers < (len(names) if names else np.inf))))[
        :1
    ]:
        raise InputError(
            f"{dataset.origin(rows[box])}: {leaf.name} is {numbers[box]:g}, which is no class. Correct it."
        )
    used, labels = np.unique(numbers.astype(np.int64), return_inverse=True)
    if names:
        listed = tuple(Category(name, str(number), number in used) for number, name in enumerate(names))
        return Classes(listed, declared=True, numbering="from 0"), used[labels]
    is_coco = leaf.key.startswith("categoryid")
    return Classes(tuple(Category(None, str(each)) for each in used), numbering="coco" if is_coco else "from 0"), labels


def _entries(dataset: Dataset, places: Ints) -> list[Entry]:
    """Of some of the data set's photos."""
    sides = [leaf.numbers() for leaf in dataset.size_leaves]
    ids = next((leaf.texts() for leaf in best(dataset.scalars, ["imageid"])), None)
    return [
        Entry(
            dataset.ids[place],
            dataset.origin(row),
            size_of(*np.nan_to_num([side[row] for side in sides]).tolist()) if sides else None,
            (ids[row] or None) if ids else None,
        )
        for place, row in zip(places.tolist(), dataset.rows[places].tolist(), strict=True)
    ]


def _measured(dataset: Dataset, photos: Ints) -> Floats:
    """For each of `photos`, a width and height that hold it however it is turned, or infinity if it was not opened."""
    from densedet.media.images import read_header  # Pillow is slow to import, and mostly not needed

    extents = np.full((len(dataset.ids), 2), np.inf)
    with PhotoReader() as reader:
        for place in np.unique(photos)[:_MEASURED].tolist():
            with suppress(PhotoError, InputError):  # labels are of use without their photos
                header = read_header(reader.read(dataset.addresses[place]))
                extents[place] = np.maximum(header.stored, header.upright)
    return extents[photos]
