"""The reducer on stored runs of 30,000 and 300,000 photos, each with 150 labels and 200 detections.

python -m benchmarks.reducer [PHOTOS ...]

Two Ray actors reduce, so the driver's CPU time is the part that only it can do. Precision is checked against a plain
sort of everything in memory, which needs about 4 GB. Last, 10,000 classes are scored in one process.
"""

import json
import sys
import tempfile
import time
from collections.abc import Iterator

import numpy as np
import psutil
import pyarrow as pa

from benchmarks.measuring import measure
from densedet.boxes import Detections, Floats, Size, Targets
from densedet.evaluation.matching import Batch, match
from densedet.evaluation.scorer import Protocol
from densedet.formats.labels.classes import ClassMap
from densedet.jobs.score import reduce_photos
from densedet.options.runs import Resources
from densedet.pipeline.records import Attempt, Inputs, ModelIdentity, RunSpec
from densedet.pipeline.reducing import reduce_run
from densedet.pipeline.results import DETECTION_COLUMNS, detection_row
from densedet.pipeline.run import Run
from densedet.pipeline.sources import photo_tables
from densedet.pipeline.workers import RAY_FROM_ITEMS, Setup, Workers
from densedet.storage.folders import ATTEMPT
from densedet.storage.location import Location
from densedet.storage.photos import Photo

LABELS, DETECTIONS, PART, WORKERS, CLASSES = 150, 200, 250, 2, 10_000
TRUTH = np.array([[110.0 * x, 170 * y, 110 * x + 100, 170 * y + 160] for y in range(10) for x in range(15)])


def part_of_boxes() -> list[tuple[Detections, Targets]]:
    rng = np.random.default_rng(0)
    boxes = (TRUTH[rng.permutation(DETECTIONS) % LABELS] + rng.normal(0, 8, (DETECTIONS, 4)) for _ in range(PART))
    return [(Detections.of(each.round(), np.linspace(1, 0, DETECTIONS)), Targets.of(TRUTH)) for each in boxes]


def scores_by_part(parts: int) -> Iterator[Floats]:
    """Every part has the same boxes in the same order, and scores of its own with many ties."""
    rng = np.random.default_rng(1)
    for _ in range(parts):
        yield -np.sort(-rng.random((PART, DETECTIONS)).round(6)).ravel()


def store(folder: Location, photos: int) -> None:
    spec = RunSpec(kind="score", model=ModelIdentity(sha256="", classes=("object",)))
    inputs = Inputs(photos=photos, shards=photos // PART, classes=("object",), labelled=True)
    keys, offsets = [f"{number:064x}" for number in range(photos)], np.arange(PART + 1, dtype=np.int32) * DETECTIONS
    with Run.locked(folder, spec) as empty:
        run = empty.begin(Attempt(source=folder, model="simulated", inputs=inputs))
        stored = run.stored("detect", DETECTION_COLUMNS)
        rows = pa.Table.from_pylist([detection_row(detections) for detections, _ in part_of_boxes()], stored.schema)
        for first, scores in zip(range(0, photos, PART), scores_by_part(photos // PART), strict=True):
            own = {"key": pa.array(keys[first : first + PART]), "scores": pa.ListArray.from_arrays(offsets, scores)}
            stored.add(pa.table({name: own.get(name, rows[name]) for name in rows.column_names}))
        targets = Targets.of(TRUTH)
        listed = [Photo(f"{number}.jpg", Size(1650, 1700), targets) for number in range(photos)]
        run.write_inputs(photo_tables(listed), keys, [None] * photos)


def reduced(folder: Location) -> tuple[Floats, float, float]:
    """The precision, and the CPU seconds of the driver and of Ray's other processes, without Ray's start."""

    def others() -> float:
        return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))

    with Workers(Resources(workers=WORKERS, device="cpu")) as workers:
        workers.setup = Setup(run=folder / ATTEMPT)
        list(workers.map(time.sleep, [0.3] * RAY_FROM_ITEMS, RAY_FROM_ITEMS))
        started = time.process_time(), others()
        precision = reduce_run(Run.open(folder), Protocol(), workers.map).scores.precision[0, 0]
        return precision, time.process_time() - started[0], others() - started[1]


def plain_precision(parts: int) -> Floats:
    order = np.argsort(-np.concatenate(list(scores_by_part(parts))), kind="stable")
    hits = np.tile(match(Batch.of(part_of_boxes())).hits.astype(np.uint16), parts)[order]
    curves = []
    for threshold in range(10):
        places = np.flatnonzero(hits >> threshold & 1)
        right = np.arange(1, len(places) + 1)
        best_from_here = np.append(np.maximum.accumulate((right / (places + 1))[::-1])[::-1], 0)
        curves.append(best_from_here[np.searchsorted(right / (parts * PART * LABELS), np.linspace(0, 1, 101))])
    return np.array(curves)


def many_classes() -> float | None:
    rng, boxes = np.random.default_rng(0), []
    for _ in range(2000):
        labels = rng.integers(0, CLASSES, LABELS)
        detections = Detections.of(TRUTH + rng.normal(0, 8, TRUTH.shape), rng.random(LABELS), labels)
        boxes.append((detections, Targets.of(TRUTH, labels)))
    names = [f"class {number}" for number in range(CLASSES)]
    photos = [Photo(f"{number}.jpg", Size(1650, 1700)) for number in range(len(boxes))]
    return reduce_photos(photos, boxes, ClassMap.between(names, names), Protocol(), sliced=True).scores.metrics.ap


def main(sizes: list[int]) -> None:
    report: dict[object, object] = {}
    for photos in sizes:
        with tempfile.TemporaryDirectory() as folder:
            store(Location(folder), photos)
            (precision, driver, workers), _, peak = measure(reduced, Location(folder))
        report[photos] = {
            "driver_photos_per_second": round(photos / driver),
            "driver_cpu_seconds": round(driver, 1),
            "workers_cpu_seconds": round(workers, 1),
            "driver_peak_mib": peak,
            "largest_difference": float(np.abs(precision - plain_precision(photos // PART)).max()),
        }
    _, seconds, peak = measure(many_classes)
    print(json.dumps(report | {f"{CLASSES} classes": {"cpu_seconds": seconds, "peak_mib": peak}}, indent=1))


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [30_000, 300_000])
