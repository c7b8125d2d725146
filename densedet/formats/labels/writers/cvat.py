"""CVAT's XML for images, version 1.1, and the labels for its task."""

import json
from collections.abc import Sequence

from lxml import etree
from lxml.builder import E

from densedet.errors import InputError
from densedet.formats.labels.writers import Detected, shares
from densedet.storage.location import Location

SETUP = ".labels.json"
_FIRST_ID = 1_000_000_000
"""Where no photo of the task has an image's name, CVAT takes its id for a frame number. With these it refuses."""


def write(out: Location, photos: Detected, classes: Sequence[str]) -> None:
    """Scores are left out: CVAT would keep one on a box that a person has since corrected."""
    with out.writing() as file:
        file.write(b'<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>\n')
        labels = (E.label(E.name(_text(name)), E.type("rectangle"), E.attributes()) for name in classes)
        file.write(_encoded(E.meta(E.task(E.mode("annotation"), E.labels(*labels)))))
        for number, (photo, detections) in enumerate(photos, _FIRST_ID):
            corners = shares(photo, detections) * (*photo.size, *photo.size)
            size = {side: str(pixels) for side, pixels in photo.size._asdict().items()}
            image = E.image(id=str(number), name=_text(photo.id), **size)
            for box, label in zip(corners.tolist(), detections.labels.tolist(), strict=True):
                place = {key: f"{value:.2f}" for key, value in zip(("xtl", "ytl", "xbr", "ybr"), box, strict=True)}
                image.append(E.box(label=classes[label], source="auto", occluded="0", z_order="0", **place))
            file.write(_encoded(image))
        file.write(b"</annotations>\n")


def setup(classes: Sequence[str]) -> bytes:
    """What the Raw tab of a task's labels takes. CVAT refuses boxes of a label that the task lacks."""
    labels = [{"name": name, "type": "rectangle", "attributes": []} for name in classes]
    return json.dumps(labels, indent=1, ensure_ascii=False).encode()


def is_setup(data: bytes) -> bool:
    """Whether `setup` wrote this, for whatever classes."""
    try:
        return data == setup([label["name"] for label in json.loads(data)])
    except (ValueError, TypeError, KeyError):
        return False


def _text(name: str) -> str:
    try:
        E.name(name)
    except ValueError:
        raise InputError(f"XML cannot hold the name {name!r}. Rename it, or choose another --format.") from None
    return name


def _encoded(element: etree._Element) -> bytes:
    return etree.tostring(element, encoding="utf-8", pretty_print=True)
