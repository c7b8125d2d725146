"""The reducer on stored runs of 30,000 and 300,000 photos, each with 150 labels and 200 detections.

Its precision is checked against a plain sort of everything in memory, which needs about 4 GB.
"""

import json
import tempfile
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from benchmarks.measuring import measure
from densedet.boxes import Detections, Floats, Size, Targets
from densedet.evaluation.matching import match
from densedet.evaluation.scorer import Protocol
from densedet.runs.folder import Run
from densedet.runs.reducer import reduce
from densedet.runs.results import PhotoResult, to_table
from densedet.runs.tasks import Done
from densedet.storage.location import Location
from densedet.storage.photos import Photo
from tests.made_up import start_run

LABELS, DETECTIONS, SHARD = 150, 200, 60


def matched_shard() -> pa.Table:
    rng = np.random.default_rng(0)
    truth = np.array([[110.0 * x, 170 * y, 110 * x + 100, 170 * y + 160] for y in range(10) for x in range(15)])
    results = []
    for number in range(SHARD):
        boxes = (truth[rng.permutation(DETECTIONS) % LABELS] + rng.normal(0, 8, (DETECTIONS, 4))).round()
        detections, targets = Detections.of(boxes, np.linspace(1, 0, DETECTIONS)), Targets.of(truth)
        results.append(
            PhotoResult(Photo(str(number), Size(1650, 1700), targets), detections, match(detections, targets))
        )
    return to_table(results)


def scores_by_shard(shards: int) -> Iterator[Floats]:
    """Every shard has the same boxes in the same order, and scores of its own with many ties."""
    rng = np.random.default_rng(1)
    for _ in range(shards):
        yield -np.sort(-rng.random((SHARD, DETECTIONS)).round(6)).ravel()


def store(folder: Location, shards: int) -> None:
    table, offsets = matched_shard(), np.arange(SHARD + 1, dtype=np.int32) * DETECTIONS
    with start_run(folder, shards * SHARD, shards) as run:
        for index, scores in enumerate(scores_by_shard(shards)):
            scored = table.set_column(
                table.column_names.index("scores"), "scores", pa.ListArray.from_arrays(offsets, scores)
            )
            run.publish(index, Done(scored, {}), class_agnostic=False)


def reduced(folder: Location) -> Floats:
    run = Run.open(folder)
    return reduce(run.spec, run.results(class_agnostic=False), Protocol()).scores.precision[0, 0]


def plain_precision(shards: int) -> Floats:
    order = np.argsort(-np.concatenate(list(scores_by_shard(shards))), kind="stable")
    hits = np.tile(np.concatenate(matched_shard()["hits"].to_numpy()).astype(np.uint16), shards)[order]
    curves = []
    for threshold in range(10):
        places = np.flatnonzero(hits >> threshold & 1)
        right = np.arange(1, len(places) + 1)
        best_from_here = np.append(np.maximum.accumulate((right / (places + 1))[::-1])[::-1], 0)
        curves.append(best_from_here[np.searchsorted(right / (shards * SHARD * LABELS), np.linspace(0, 1, 101))])
    return np.array(curves)


def main() -> None:
    report = {}
    for photos in (30_000, 300_000):
        with tempfile.TemporaryDirectory() as folder:
            store(Location(folder), photos // SHARD)
            precision, seconds, peak = measure(reduced, Location(folder))
        gap = float(np.abs(precision - plain_precision(photos // SHARD)).max())
        report[photos] = {"cpu_seconds": seconds, "peak_mib": peak, "largest_difference": gap}
    ratio = report[300_000]["cpu_seconds"] / report[30_000]["cpu_seconds"]
    print(json.dumps({**report, "tenfold_over_single": round(ratio, 1)}, indent=1))


if __name__ == "__main__":
    main()
