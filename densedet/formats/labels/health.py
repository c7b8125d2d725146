"""Signs of trouble in a set's photos and labels. None of them stops a job."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from densedet.boxes import Targets, beyond
from densedet.settings import Settings
from densedet.storage.photos import Photo

SKU110K_SPLITS = {"train": 8219, "val": 588, "test": 2936}
_SKU110K_NAME = re.compile(r"(?:.*/)?(train|val|test)_\d+(?:\.jpg)?", re.IGNORECASE)
_SPARSE = 0.35
"""A photo looks under-labelled below this share of the median photo's count, and of its labelled area."""


class Health(Settings):
    boxes_per_photo: tuple[int, int, int] | None
    """The least, the median and the most."""
    overhanging_boxes: int
    boxes_outside: dict[str, int]
    repeated_boxes: dict[str, int]
    repeated_photos: dict[str, str]
    """Each copy, with the first file that has the same bytes."""
    under_labelled: dict[str, int]
    sku110k: dict[str, tuple[int, int]]
    """For each of SKU-110K's splits that the names suggest and that is not whole: its photos here, and officially."""


def sku110k_splits(ids: Sequence[str]) -> Counter[str]:
    return Counter(named[1].lower() for named in map(_SKU110K_NAME.fullmatch, ids) if named)


def examine(photos: Sequence[Photo], hashes: Sequence[str]) -> Health:
    labelled = [(photo, photo.targets) for photo in photos if photo.targets is not None and not photo.error]
    counts = np.array([targets.count for _, targets in labelled])
    cover = np.array([targets.areas.sum() / (photo.size.width * photo.size.height) for photo, targets in labelled])
    sparse = (counts < _SPARSE * np.median(counts)) & (cover < _SPARSE * np.median(cover)) if labelled else []
    outside = {photo.id: int(beyond(targets.boxes, photo.size).sum()) for photo, targets in labelled}
    crossing = sum(int(((t.boxes < 0) | (t.boxes > (*p.size, *p.size))).any(axis=1).sum()) for p, t in labelled)
    first: dict[str, str] = {}
    originals = {photo.id: first.setdefault(sha, photo.id) for photo, sha in zip(photos, hashes, strict=True) if sha}
    splits = sku110k_splits([photo.id for photo in photos])
    return Health(
        boxes_per_photo=(counts.min(), round(np.median(counts)), counts.max()) if labelled else None,
        overhanging_boxes=crossing - sum(outside.values()),
        boxes_outside={photo: count for photo, count in outside.items() if count},
        repeated_boxes={photo.id: count for photo, targets in labelled if (count := _repeats(targets))},
        repeated_photos={copy: original for copy, original in originals.items() if copy != original},
        under_labelled={photo.id: targets.count for (photo, targets), few in zip(labelled, sparse, strict=True) if few},
        sku110k={
            name: (count, SKU110K_SPLITS[name]) for name, count in splits.items() if count != SKU110K_SPLITS[name]
        },
    )


def _repeats(targets: Targets) -> int:
    return len(targets) - len(set(zip(map(bytes, targets.boxes), targets.labels.tolist(), strict=True)))
