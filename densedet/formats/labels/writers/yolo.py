"""A YOLO data set: labels/ and images/ side by side, with the class names in data.yaml and classes.txt."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import yaml

from densedet.boxes import Detections
from densedet.errors import InputError
from densedet.formats.labels.writers import Detected, shares
from densedet.formats.labels.writers.own_folder import Add
from densedet.storage.photos import Photo
from densedet.threads import in_threads

_CONFIG, _NAMES = "data.yaml", "classes.txt"


def file_names(photos: Iterable[str]) -> list[str]:
    """All that `write` may add for photos of these names. Each needs a label file of its own."""
    first: dict[str, str] = {}
    for name in photos:
        if (other := first.setdefault(_label_file(name), name)) != name:
            raise InputError(f"{other} and {name} would share one YOLO label file. Rename one of them.")
    return [_CONFIG, _NAMES, *first, *(f"images/{name}" for name in first.values())]


def write(add: Add, photos: Detected, classes: Sequence[str], original: Callable[[Photo], Path | bytes | None]) -> None:
    """`original` gives a photo's file to link to, or its bytes to copy. Lines have no score, which tools refuse."""

    def write_photo(detected: tuple[Photo, Detections]) -> None:
        photo, detections = detected
        corners = shares(photo, detections)
        boxes = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]]).tolist()
        lines = (
            "{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(label, *box)
            for label, box in zip(detections.labels.tolist(), boxes, strict=True)
        )
        add(_label_file(photo.id), "".join(lines).encode())
        if (content := original(photo)) is not None:
            add(f"images/{photo.id}", content)

    for _ in in_threads(write_photo, photos):
        pass
    add(_NAMES, "".join(f"{name}\n" for name in classes).encode())
    config = {"train": "images", "val": "images", "names": dict(enumerate(classes))}
    add(_CONFIG, yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode())


def _label_file(photo: str) -> str:
    folder, slash, name = photo.rpartition("/")
    return f"labels/{folder}{slash}{name.rpartition('.')[0] or name}.txt"
