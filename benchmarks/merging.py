"""The mergers against torchvision's NMS on the same candidates, and on ten times as many.

python -m benchmarks.merging SET [MODEL]
"""

import json
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torchvision.ops import nms

from densedet.boxes import Candidates, Size
from densedet.inference.file import Model
from densedet.merge import MERGERS, Em, Nms
from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet


def milliseconds(function: Callable[[Any], Any], inputs: Sequence[Any]) -> float:
    """CPU time for one input: the best of three passes, the first of which also compiles."""
    passes = []
    for _ in range(3):
        start = time.process_time()
        for each in inputs:
            function(each)
        passes.append(time.process_time() - start)
    return round(1000 * min(passes) / len(inputs), 3)


def side_by_side(found: Candidates, copies: int) -> Candidates:
    frame, shift = Size(copies * found.frame.width, found.frame.height), found.frame.width
    moved = (found.boxes + (copy * shift, 0) * 2 for copy in range(copies))
    return Candidates.joined([replace(found, boxes=boxes, frame=frame) for boxes in moved])


def main(photos: Location, model: Location | None = None) -> None:
    torch.set_num_threads(1)
    predictor, em = Model.load(model).predictor(), Em()
    proposed = (predictor.propose(sample.data, em.min_objectness).candidates for sample in PhotoSet.open(photos))
    found = [each[each.objectness > em.min_objectness] for each in proposed]
    tensors = [(torch.tensor(each.boxes).float(), torch.tensor(em.scores(each)).float()) for each in found]

    times = {name: milliseconds(merger, found) for name, merger in MERGERS.items()}
    times["torchvision"] = milliseconds(lambda pair: nms(*pair, Nms().iou), tensors)
    tenfold = milliseconds(em, [side_by_side(each, 10) for each in found])
    report = {
        "candidates": sum(map(len, found)) // len(found),
        "milliseconds": times,
        "em_over_torchvision": round(times["em"] / times["torchvision"], 3),
        "em_tenfold_over_single": round(tenfold / times["em"], 1),
    }
    print(json.dumps(report, indent=1))


if __name__ == "__main__":
    main(*map(Location.of, sys.argv[1:]))
