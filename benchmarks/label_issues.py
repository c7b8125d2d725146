"""Faults planted in labels: how many `label_issues.csv` lists first, beside cleanlab's ObjectLab.

python -m benchmarks.label_issues LABELS PREDICTIONS THRESHOLD WORK [--rounds N] [--cleanlab PYTHON]

LABELS are in SKU-110K's eight columns, and PREDICTIONS are what `export --format csv` writes. In each round, twelve
photos are spoilt, three in each way. PYTHON is that of an environment with cleanlab, which gets the same boxes.

    partly_labelled   30 to 70% of the labels are dropped: at random, or those on one side
    shifted           by 0.4 to 2 boxes, in any direction
    scaled            by 8 to 30%, up or down, about the corner or the middle
    mirrored          left to right
"""

import argparse
import csv
import json
import pickle
import subprocess
import time
from collections import defaultdict
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.measuring import run_module
from densedet.jobs import registry

KINDS, EACH, FIRST = ("partly_labelled", "shifted", "scaled", "mirrored"), 3, 18
OBJECT_LAB = """
import pickle, sys
from cleanlab.object_detection.rank import get_label_quality_scores
print(*get_label_quality_scores(*pickle.load(open(sys.argv[1], "rb")), verbose=False))
"""
Labels = dict[str, tuple[np.ndarray, np.ndarray]]
"""By photo, its boxes and its size."""


def read_labels(file: Path) -> Labels:
    rows = defaultdict(list)
    for name, *numbers in csv.reader(file.read_text().splitlines()):
        rows[name].append(numbers[:4] + numbers[5:])
    return {name: (table[:, :4], table[0, 4:]) for name, own in rows.items() for table in [np.array(own, float)]}


def spoilt(boxes: np.ndarray, size: np.ndarray, kind: str, rng: np.random.Generator) -> np.ndarray:
    if kind == "partly_labelled":
        order = np.argsort([rng.random(len(boxes)), boxes[:, 0], boxes[:, 1]][rng.integers(3)])
        boxes = boxes[order[: max(round(len(boxes) * rng.uniform(0.3, 0.7)), 1)]]
    elif kind == "shifted":
        angle, side = rng.uniform(0, 2 * np.pi), np.median(boxes[:, 2:] - boxes[:, :2], axis=0)
        boxes = boxes + np.tile(rng.uniform(0.4, 2) * side * (np.cos(angle), np.sin(angle)), 2)
    elif kind == "scaled":
        about = np.tile(size / 2 * rng.integers(2), 2)
        boxes = (boxes - about) * rng.uniform(1.08, 1.3) ** rng.choice([-1, 1]) + about
    else:
        boxes = boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (size[0], 0, size[0], 0)
    boxes = boxes.clip(0, np.tile(size, 2))
    return boxes[(boxes[:, 2:] - boxes[:, :2] > 2).all(axis=1)]


def scored(labels: Path, predictions: Path, threshold: float, out: Path) -> float:
    """Returns the seconds that it took."""
    options = {"labels": labels, "predictions": predictions, "count_threshold": threshold, "out": out}
    started = time.perf_counter()
    registry.perform("score", registry.prepare("score", options))
    return time.perf_counter() - started


def by_object_lab(labels: Labels, given: argparse.Namespace, *, stretched: bool) -> list[str]:
    """It trusts only scores over 0.95, and ignores those under 0.5. `stretched` makes the surer half of them so."""
    rows = list(csv.DictReader(given.predictions.read_text().splitlines()))
    rows = [row for row in rows if float(row["score"]) >= min(given.threshold, 0.5)]
    scores, found = np.array([row["score"] for row in rows], float), defaultdict(list)
    if stretched:
        scores = np.interp(scores, np.quantile(scores, (0, 0.5, 1)), (0.5, 0.95, 1))
    for row, score in zip(rows, scores, strict=True):
        found[row["image_name"]].append([*(float(row[key]) for key in ("x1", "y1", "x2", "y2")), score])
    python, work = given.cleanlab, given.work
    truth = [{"bboxes": boxes, "labels": np.zeros(len(boxes), int)} for boxes, _ in labels.values()]
    (work / "boxes.pickle").write_bytes(pickle.dumps((truth, [np.array([found[name]]) for name in labels])))
    qualities = subprocess.check_output([python, "-c", OBJECT_LAB, work / "boxes.pickle"], text=True).split()
    return [list(labels)[at] for at in np.argsort(np.array(qualities, float), kind="stable")]


def figures(order: list[str], planted: dict[str, str]) -> tuple[int, float]:
    """How many of the planted photos are among the first, and the ranking's average precision."""
    is_planted = np.isin(order, list(planted))
    precisions = np.cumsum(is_planted) / np.arange(1, len(order) + 1)
    return int(is_planted[:FIRST].sum()), float(precisions[is_planted].sum() / len(planted))


def share_of_time(labels: Path, predictions: Path, threshold: float, out: Path) -> dict[str, float]:
    """The processor time that is spent on label issues, over `score --out`'s by the clock."""
    from densedet.evaluation import label_issues, reducer

    spent = []

    def timed(function: Any) -> Any:
        def run(*arguments: Any) -> Any:
            started = time.thread_time()
            result = list(function(*arguments) or ())
            spent.append(time.thread_time() - started)
            return result

        return run

    with (
        mock.patch.object(reducer, "_doubt_labels", timed(reducer._doubt_labels)),
        mock.patch.multiple(label_issues, **{k: timed(getattr(label_issues, k)) for k in ("_of_boxes", "_of_classes")}),
    ):
        seconds = scored(labels, predictions, threshold, out)
    options = "--labels", labels, "--predictions", predictions, "--count-threshold", threshold, "--out", out, "--json"
    wholes = {"of the command": run_module("densedet", "score", *options).seconds, "of a warm call": seconds}
    return {name: round(sum(spent) / whole, 3) for name, whole in wholes.items()}


def measure(given: argparse.Namespace) -> dict[str, Any]:
    clean, results, named = read_labels(given.labels), defaultdict(list), []
    for number in range(given.rounds):
        rng, labels, file = np.random.default_rng(number), dict(clean), given.work / "labels.csv"
        planted = dict(zip(rng.choice(list(clean), EACH * len(KINDS), replace=False), KINDS * EACH, strict=True))
        labels |= {name: (spoilt(*clean[name], kind, rng), clean[name][1]) for name, kind in planted.items()}
        rows = ([name, *box, "object", *size.astype(int)] for name, (own, size) in labels.items() for box in own)
        file.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        scored(file, given.predictions, given.threshold, given.work / "run")
        listed = list(csv.DictReader((given.work / "run/label_issues.csv").read_text().splitlines()))
        results["densedet"].append(figures([row["image"] for row in listed], planted))
        named += [row["kind"] == planted[row["image"]] for row in listed if row["image"] in planted]
        for name, stretched in {"ObjectLab": False, "ObjectLab, stretched": True}.items() if given.cleanlab else ():
            results[name].append(figures(by_object_lab(labels, given, stretched=stretched), planted))
    summary = {
        name: {f"in the first {FIRST}": [n for n, _ in own], "average precision": round(np.mean(own, axis=0)[1], 3)}
        for name, own in results.items()
    }
    share = share_of_time(file, given.predictions, given.threshold, given.work / "run")
    return summary | {"kind named rightly": round(np.mean(named), 3), "share of the time": share}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, kind in {"labels": Path, "predictions": Path, "threshold": float, "work": Path}.items():
        parser.add_argument(name, type=kind)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--cleanlab", type=Path)
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    print(json.dumps(measure(given)))
