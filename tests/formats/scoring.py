"""Two boxes on a photo of 200 x 100 px, and short ways to score and pack files that hold them."""

import pytest

from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet
from tests.driving import densedet

SIZE = (200, 100)
LEFT, RIGHT = (20, 10, 60, 50), (120, 40, 180, 90)
YOLO_LEFT, YOLO_RIGHT = "0.2 0.3 0.2 0.4", "0.75 0.65 0.3 0.5"
BOTH = {"a.jpg": (SIZE, [(*LEFT, 0, 0.9), (*RIGHT, 1, 0.8)])}


def score(labels, predictions, *options, exits=0):
    return densedet("score", "--labels", labels, "--predictions", predictions, *options, exits=exits)


def ap(labels, predictions, *options):
    return pytest.approx(score(labels, predictions, *options)["metrics"]["ap"], abs=1e-9)


def refused(labels, predictions, *options):
    return score(labels, predictions, *options, exits=2)["error"]


def packed(images, labels, out, *options):
    """Each packed photo's boxes, with the name of each one's class."""
    densedet("pack", images, "--labels", labels, "--out", out, *options)
    photos = PhotoSet.open(Location.of(out))
    return {
        sample.photo.id: [
            (*box, photos.manifest.classes[label])
            for box, label in zip(
                sample.photo.targets.boxes.round(6).tolist(), sample.photo.targets.labels, strict=True
            )
        ]
        for sample in photos
    }
