"""Faults planted in labels, as `score` lists them."""

import csv
from itertools import pairwise

import numpy as np
import pytest

from tests.driving import densedet, write_files

SIZE = np.array([1200, 900])
NAMES = [f"{number:02}.jpg" for number in range(40)]
CLASSES = ["cola", "tea", "water", "juice"]
FAULTS = {
    "partly_labelled": lambda boxes: boxes[::2],
    "shifted": lambda boxes: boxes + (30, -25, 30, -25),  # noqa: RUF005
    "scaled": lambda boxes: boxes * 0.8,
    "mirrored": lambda boxes: boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (SIZE[0], 0, SIZE[0], 0),
    "turned": lambda boxes: np.tile(SIZE, 2) - boxes[:, [2, 3, 0, 1]],
    "overlooked_boxes": lambda boxes: boxes[4:],
}


def shelves(rng):
    """Rows of packs of uneven sizes."""
    floors = np.sort(rng.choice(np.arange(200, 880, 130), 4, replace=False) + rng.integers(0, 20))
    edges = 40 + np.cumsum(rng.integers(35, 70, (4, 16)), axis=1)
    rows = [
        (x1, y - rng.integers(60, 100), x2 - 3, y)
        for y, row in zip(floors, edges, strict=True)
        for x1, x2 in pairwise(row)
    ]
    return np.array(rows, float)


def scored(folder, faults=(), renamed=lambda name, label: label, names=NAMES):
    """A photo's first boxes are detected most surely."""
    labels, found, faults = [], ["image,x1,y1,x2,y2,class,score"], dict(faults)
    for name in names:
        boxes = shelves(rng := np.random.default_rng(NAMES.index(name)))
        classes = dict(zip(range(len(boxes)), rng.choice(CLASSES, len(boxes)), strict=True))
        for place, box in enumerate(boxes + rng.normal(0, 1.5, boxes.shape)):
            found.append(",".join(map(str, [name, *box, classes[place], 0.99 - place / 200])))
        own = FAULTS[faults[name]](boxes) if name in faults else boxes
        places = range(len(own)) if len(own) == len(boxes) else [boxes.tolist().index(box) for box in own.tolist()]
        for place, box in zip(places, own, strict=True):
            labels.append(",".join(map(str, [name, *box, renamed(name, classes[place]), *SIZE])))
    write_files(folder, {"l.csv": "\n".join(labels), "p.csv": "\n".join(found)})
    result = densedet("score", "--labels", folder / "l.csv", "--predictions", folder / "p.csv", "--out", folder / "run")
    return result, list(csv.DictReader((folder / "run/label_issues.csv").read_text().splitlines()))


def test_sound_labels_have_no_issue(tmp_path):
    result, rows = scored(tmp_path)
    assert (rows, result["label_issues"]) == ([], {"kinds": {}, "photos": 0, "without": None})


def test_each_fault_is_named_and_the_figures_without_it_are_those_of_the_other_photos(tmp_path):
    faults = dict(zip(NAMES[3::6], FAULTS, strict=False))
    result, rows = scored(tmp_path / "all", faults)
    assert {row["image"]: row["kind"] for row in rows} == faults
    assert rows[-1]["kind"] == "overlooked_boxes"
    assert [float(row["score"]) for row in rows] == sorted((float(row["score"]) for row in rows), reverse=True)
    assert "scaled by 0.80 across" in (tmp_path / "all/run/report.html").read_text()

    others = [name for name in NAMES if faults.get(name, "overlooked_boxes") == "overlooked_boxes"]
    exact, without = scored(tmp_path / "others", faults, names=others)[0]["metrics"], result["label_issues"]["without"]
    assert (result["images"]["scored"], result["label_issues"]["photos"]) == (len(NAMES), 5)
    assert (without["mae"], without["rmse"]) == pytest.approx((exact["mae"], exact["rmse"]))
    assert abs(without["ap"] - exact["ap"]) < 0.2 * (exact["ap"] - result["metrics"]["ap"])


@pytest.mark.parametrize("swapped_in", [NAMES[7:8], NAMES], ids=["one photo", "all photos"])
def test_swapped_classes_are_listed(tmp_path, swapped_in):
    swap = {"cola": "tea", "tea": "cola"}
    _, rows = scored(tmp_path, renamed=lambda name, label: swap.get(label, label) if name in swapped_in else label)
    assert sorted((row["image"], row["kind"]) for row in rows) == [(name, "swapped_classes") for name in swapped_in]
    assert "cola looks like tea" in rows[0]["detail"]
