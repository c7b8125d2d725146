"""The training-loop metric beside torchmetrics', on the same tensors and under the same cap.

python -m benchmarks.metric LABELS [--photos N]

Every photo gets 300 simulated detections. torchmetrics needs about half a second for each with pycocotools.
"""

import argparse
import json
import time

import numpy as np
import torch
from torchmetrics.detection import MeanAveragePrecision

import densedet
from benchmarks.scorers import MAX_DETECTIONS
from benchmarks.scoring import simulated
from densedet.formats.labels.reading import read_labels
from densedet.storage.location import Location

BATCH = 8
KEYS = ("map_50", "map_75", "map_small", "map_medium", "map_large", "mar_1", "mar_10", f"mar_{MAX_DETECTIONS}")
"""With pycocotools, torchmetrics gives no `map` unless the cap is 100."""


def main(labels: Location, photos: int) -> None:
    rng, preds, target = np.random.default_rng(0), [], []
    file = read_labels(labels)
    for rows in file.rows_by_photo()[:photos]:
        found = simulated(truth := file.targets.boxes[rows], rng)
        preds.append(as_tensors(boxes=found.boxes, scores=found.scores))
        target.append(as_tensors(boxes=truth))

    cap = {"max_detection_thresholds": [1, 10, MAX_DETECTIONS]}
    metrics = {"densedet": densedet.MeanAveragePrecision(**cap)}
    for backend in ("pycocotools", "faster_coco_eval"):
        metrics[backend] = MeanAveragePrecision(**cap, backend=backend)
        metrics[backend].warn_on_many_detections = False
    metrics["densedet"](preds[:1], target[:1])  # the first use after installing compiles its loops
    metrics["densedet"].reset()
    figures, results = {}, {}
    for name, metric in metrics.items():
        started = time.process_time()
        for first in range(0, len(preds), BATCH):
            metric.update(preds[first : first + BATCH], target[first : first + BATCH])
        results[name] = metric.compute()
        seconds = time.process_time() - started
        gap = max(abs(float(results[name][key]) - results["densedet"][key]) for key in KEYS)
        figures[name] = {"cpu_seconds": round(seconds, 3), "map": float(results[name]["map"]), "difference": gap}
        figures[name]["ratio"] = round(seconds / figures["densedet"]["cpu_seconds"], 1)
    print(json.dumps(figures, indent=1))


def as_tensors(**columns: np.ndarray) -> dict[str, torch.Tensor]:
    tensors = {name: torch.tensor(column, dtype=torch.float32) for name, column in columns.items()}
    return tensors | {"labels": torch.zeros(len(columns["boxes"]), dtype=torch.int64)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Location.of)
    parser.add_argument("--photos", type=int, default=500)
    main(**vars(parser.parse_args()))
