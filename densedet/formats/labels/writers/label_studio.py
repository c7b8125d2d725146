"""Label Studio's tasks with predictions, and the labelling interface that they fit."""

import json
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

from lxml import etree

from densedet.boxes import Detections
from densedet.formats.labels.writers import Detected, shares
from densedet.storage.location import Location
from densedet.storage.photos import Photo

SETUP = ".label_config.xml"


def write(out: Location, photos: Detected, classes: Sequence[str], url_of: Callable[[str], str]) -> None:
    with out.writing() as file:
        file.write(b"[")
        for number, (photo, detections) in enumerate(photos):
            prediction: dict[str, Any] = {"model_version": "densedet", "result": _regions(photo, detections, classes)}
            if len(detections):
                prediction["score"] = round(float(detections.scores.mean()), 4)
            task = {"data": {"image": url_of(photo.id)}, "predictions": [prediction]}
            file.write(f"{',' if number else ''}\n{json.dumps(task)}".encode())
        file.write(b"\n]\n")


def urls_below(folder: Location, prefix: str | None) -> Callable[[str], str]:
    """How Label Studio finds a photo: after `prefix`, or else through its storage for S3 or for local files."""
    if prefix:
        start = prefix if prefix.endswith(("/", "=")) else f"{prefix}/"
        return lambda name: start + (name if start.startswith("s3://") else quote(name))
    if folder.is_local:
        return lambda name: "/data/local-files/?d=" + quote((folder / name).uri.lstrip("/"))
    return lambda name: (folder / name).uri


def setup(classes: Sequence[str]) -> bytes:
    """A project's labelling interface. Predictions show only where its names are those of their regions."""
    labels = "".join(f"    <Label value={quoteattr(name)}/>\n" for name in classes)
    return (
        '<View>\n  <Image name="image" value="$image" zoom="true" zoomControl="true"/>\n'
        f'  <RectangleLabels name="label" toName="image">\n{labels}  </RectangleLabels>\n</View>\n'
    ).encode()


def is_setup(data: bytes) -> bool:
    """Whether `setup` wrote this, for whatever classes."""
    try:
        return data == setup([label.get("value", "") for label in etree.fromstring(data).iter("Label")])
    except etree.XMLSyntaxError:
        return False


def _regions(photo: Photo, detections: Detections, classes: Sequence[str]) -> list[dict[str, Any]]:
    percent = (100 * shares(photo, detections)).round(4)
    percent[:, 2:] -= percent[:, :2]
    common = {"from_name": "label", "to_name": "image", "type": "rectanglelabels", "image_rotation": 0}
    common |= {"original_width": photo.size.width, "original_height": photo.size.height}
    columns = (percent.round(4).tolist(), detections.labels.tolist(), detections.scores.round(4).tolist())
    return [
        common
        | {
            "id": f"box{number}",
            "score": score,
            "value": dict(zip(("x", "y", "width", "height"), box, strict=True))
            | {"rotation": 0, "rectanglelabels": [classes[label]]},
        }
        for number, (box, label, score) in enumerate(zip(*columns, strict=True))
    ]
