"""Other people's scorers, each as its users run it.

python -m benchmarks.scorers NAME LABELS.json RESULTS.json
"""

import contextlib
import importlib
import json
import sys
from typing import Any

import numpy as np

MAX_DETECTIONS = 300
SCORERS = {
    "pycocotools": ("pycocotools.coco", "pycocotools.cocoeval", "COCOeval"),
    "faster-coco-eval": ("faster_coco_eval", "faster_coco_eval", "COCOeval_faster"),
    "hotcoco": ("hotcoco", "hotcoco", "COCOeval"),
}


def average_precision(name: str, labels: Any, results: Any) -> float:
    reading, scoring, evaluator = SCORERS[name]
    with contextlib.redirect_stdout(sys.stderr):
        truth = importlib.import_module(reading).COCO(labels)
        scorer = getattr(importlib.import_module(scoring), evaluator)(truth, truth.loadRes(results), "bbox")
        scorer.params.maxDets = [1, 10, MAX_DETECTIONS]
        scorer.evaluate()
        return accumulated(scorer)


def accumulated(scorer: Any) -> float:
    scorer.accumulate()
    precision = np.asarray(scorer.eval["precision"])[..., 0, -1]
    return float(precision[precision > -1].mean())


if __name__ == "__main__":
    print(json.dumps({"metrics": {"ap": average_precision(*sys.argv[1:])}}))
