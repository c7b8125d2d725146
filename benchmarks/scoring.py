"""Scoring beside its peers, as whole commands on COCO JSON and as a call on arrays. Ours also reads CSV.

python -m benchmarks.scoring [LABELS] [--photos N] [--without NAME]...

Without labels, it generates shelves. Every photo gets 300 simulated detections. pycocotools needs about half a second
for each photo.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hotcoco
import numpy as np

from benchmarks.coco import CATEGORIES, annotations, coco_labels, coco_results, sized
from benchmarks.measuring import run_module
from benchmarks.scorers import MAX_DETECTIONS, SCORERS, accumulated
from benchmarks.simulated import detect, shelf
from densedet import Detections, Targets, score_arrays
from densedet.boxes import Floats
from densedet.formats.labels.reading import read_labels
from densedet.storage.location import Location

SLOW = ("pycocotools", "faster-coco-eval")
ROUNDS = 3
"""The others run this often, and their best time counts."""


def simulated(boxes: Floats, rng: np.random.Generator) -> Detections:
    """One good pass over the labels, filled up with weak duplicates."""
    found = detect(boxes, rng)
    while len(found) < MAX_DETECTIONS and len(boxes):
        more = detect(boxes, rng, jitter=0.2)
        found = Detections.joined([found, Detections.of(more.boxes, more.scores / 3)])
    found = found.best_first()[:MAX_DETECTIONS]
    return Detections.of(found.boxes.round(2), found.scores.round(5))


def as_csv(truth: list[Targets], found: list[Detections], folder: Path) -> tuple[Path, Path]:
    """The labels as SKU-110K has them, and the predictions as `export` writes them."""
    with (folder / "labels.csv").open("w") as labels, (folder / "results.csv").open("w") as results:
        results.write("image_name,x1,y1,x2,y2,class,score\n")
        for photo, (targets, detections) in enumerate(zip(truth, found, strict=True), 1):
            for box in targets.boxes.round(2).tolist():
                labels.write(f"{photo:07d}.jpg,{','.join(f'{corner:g}' for corner in box)},object,5000,5000\n")
            for box, score in zip(detections.boxes.tolist(), detections.scores.tolist(), strict=True):
                results.write(f"{photo:07d}.jpg,{','.join(map(str, box))},object,{score}\n")
    return folder / "labels.csv", folder / "results.csv"


def as_commands(truth: list[Targets], found: list[Detections], peers: list[str], folder: Path) -> dict[str, Any]:
    labels, results = folder / "labels.json", folder / "results.json"
    labels.write_text(json.dumps(coco_labels(truth)))
    results.write_text(json.dumps(coco_results(found)))

    commands = {
        name: (
            "densedet",
            "score",
            "--labels",
            one,
            "--predictions",
            other,
            "--max-detections",
            MAX_DETECTIONS,
            "--json",
        )
        for name, (one, other) in {"densedet": (labels, results), "densedet-csv": as_csv(truth, found, folder)}.items()
    }
    commands |= {name: ("benchmarks.scorers", name, labels, results) for name in peers}
    measured = {}
    for name, command in commands.items():
        runs = [run_module(*command) for _ in range(1 if name in SLOW else ROUNDS)]
        cpu, peak = min(run.cpu_seconds for run in runs), max(run.peak_mib for run in runs)
        measured[name] = {"cpu_seconds": cpu, "peak_mib": peak, "ap": runs[0].output["metrics"]["ap"]}
    return measured


def from_arrays(truth: list[Targets], found: list[Detections]) -> dict[str, Any]:
    """Each side's input is built beforehand, in the form that it takes quickest."""
    labels = annotations(truth)
    rows = [
        np.column_stack([np.full(len(each), photo), sized(each.boxes), each.scores])
        for photo, each in enumerate(found, 1)
    ]

    def streaming() -> float:
        settings = hotcoco.Params("bbox")
        settings.area_rng, settings.area_rng_lbl, settings.max_dets = [[0, 1e10]], ["all"], [MAX_DETECTIONS]
        scorer = hotcoco.StreamingEval(CATEGORIES, "bbox", params=settings)
        for first in range(0, len(truth), 32):
            batch = range(first, min(first + 32, len(truth)))
            boxes = [box for photo in batch for box in labels[photo]]
            scorer.update([{"id": photo + 1} for photo in batch], boxes, np.vstack(rows[first : batch.stop]))
        return accumulated(scorer.finalize())

    ours = lambda: score_arrays(found, truth, max_detections=MAX_DETECTIONS).ap  # noqa: E731
    return {"densedet": _best_of(ours), "hotcoco": _best_of(streaming)}


def _best_of(score: Callable[[], float | None]) -> dict[str, Any]:
    times = []
    for _ in range(ROUNDS):
        start, ap = time.process_time(), score()
        times.append(time.process_time() - start)
    return {"cpu_seconds": round(min(times), 3), "ap": ap}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", nargs="?")
    parser.add_argument("--photos", type=int)
    parser.add_argument("--without", action="append", default=[], choices=SLOW)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    if options.labels:
        file = read_labels(Location.of(options.labels))
        truth = [Targets.of(file.targets.boxes[rows]) for rows in file.rows_by_photo()[: options.photos]]
    else:
        truth = [
            Targets.of(shelf(rng.integers(12, 30), 7, *rng.integers(25, 150, 2))) for _ in range(options.photos or 500)
        ]
    found = [simulated(targets.boxes, rng) for targets in truth]

    with tempfile.TemporaryDirectory() as folder:
        commands = as_commands(truth, found, [name for name in SCORERS if name not in options.without], Path(folder))
    arrays = from_arrays(truth, found)
    aps = [each["ap"] for each in (*commands.values(), *arrays.values())]
    report = {
        "photos": len(truth),
        "commands": commands,
        "arrays": arrays,
        "share_of_hotcoco": round(commands["densedet"]["cpu_seconds"] / commands["hotcoco"]["cpu_seconds"], 2),
        "csv_over_coco": round(commands["densedet-csv"]["cpu_seconds"] / commands["densedet"]["cpu_seconds"], 2),
        "speedup_over_streaming": round(arrays["hotcoco"]["cpu_seconds"] / arrays["densedet"]["cpu_seconds"], 1),
        "greatest_difference_in_ap": max(aps) - min(aps),
    }
    print(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
