"""A YOLO data set: labels/ and images/ side by side, with the class names in data.yaml and classes.txt."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import yaml

from densedet.boxes import Detections
from densedet.errors import InputError
from densedet.formats.writers import Detected, shares
from densedet.storage.location import Location
from densedet.storage.photos import Photo
from densedet.threads import in_threads

_CONFIG, _NAMES, _UNFINISHED = "data.yaml", "classes.txt", ".densedet-unfinished"
_MARK = b"# Boxes that densedet predicted.\n"


def require_free(out: Location, *, overwrite: bool) -> None:
    """Only a data set that `write` made may be replaced, since people correct label files in place."""
    if out.is_file() or (out.names() and not (out / _UNFINISHED).is_file() and not (overwrite and _is_ours(out))):
        mend = "Choose another --out, or pass --overwrite" if _is_ours(out) else "Choose a new or empty folder"
        raise InputError(f"{out} already exists. {mend}.")


def require_file_names(names: Iterable[str]) -> None:
    """Each photo needs a label file of its own, within the folder. A key on S3 need be no path."""
    first: dict[str, str] = {}
    for name in names:
        if {"", ".", ".."} & set(name.removesuffix("/").split("/")):
            raise InputError(f"{name} cannot name a YOLO label file. Rename it, or choose another --format.")
        if (other := first.setdefault(_label_file(name), name)) != name:
            raise InputError(f"{other} and {name} would share one YOLO label file. Rename one of them.")


def write(
    out: Location, photos: Detected, classes: Sequence[str], original: Callable[[Photo], Path | bytes | None]
) -> None:
    """`original` gives a photo's file to link to, or its bytes to copy. Lines have no score, which tools refuse."""

    def write_photo(detected: tuple[Photo, Detections]) -> None:
        photo, detections = detected
        corners = shares(photo, detections)
        boxes = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]]).tolist()
        lines = (
            "{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(label, *box)
            for label, box in zip(detections.labels.tolist(), boxes, strict=True)
        )
        (out / "labels" / _label_file(photo.id)).publish("".join(lines).encode())
        if isinstance(content := original(photo), Path):
            (link := Path((out / "images" / photo.id).uri)).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(content)
        elif content is not None:
            (out / "images" / photo.id).publish(content)

    (out / _UNFINISHED).publish(b"")
    for folder in (out / "labels", out / "images"):
        folder.remove_all()
    for _ in in_threads(write_photo, photos):
        pass
    (out / _NAMES).publish("".join(f"{name}\n" for name in classes).encode())
    config = {"train": "images", "val": "images", "names": dict(enumerate(classes))}
    (out / _CONFIG).publish(_MARK + yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode())
    (out / _UNFINISHED).remove()


def _is_ours(out: Location) -> bool:
    return (out / _CONFIG).is_file() and (out / _CONFIG).read_bytes().startswith(_MARK)


def _label_file(photo: str) -> str:
    folder, slash, name = photo.rpartition("/")
    return f"{folder}{slash}{name.rpartition('.')[0] or name}.txt"
