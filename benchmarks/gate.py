"""How often the gate is wrong, on simulated detectors over real labels, and how long `compare` takes.

python -m benchmarks.gate LABELS

Fifteen runs of one quality give 105 pairs that should pass. Each of them against seven runs that are about 0.01 AP
worse gives 105 that should fail.
"""

import itertools
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import run_module
from benchmarks.simulated import detect
from densedet import score_arrays
from densedet.boxes import Detections, Size
from densedet.evaluation.gate import Evaluated, Setup, compare_runs
from densedet.evaluation.scorer import Protocol
from densedet.formats.labels.classes import ClassMap
from densedet.formats.labels.reading import read_labels
from densedet.jobs.score import reduce_photos
from densedet.jobs.scoring import summarise
from densedet.options.runs import Tolerances
from densedet.storage.location import Location
from densedet.storage.photos import Photo

JITTER, DROP = 0.06, 0.01


def simulate(photos: list[Photo], seed: int, jitter: float) -> list[Detections]:
    rng = np.random.default_rng(seed)
    return [detect(photo.targets.boxes, rng, jitter=jitter) for photo in photos]


def evaluated(photos: list[Photo], detections: list[Detections]) -> Evaluated:
    boxes = [(own, photo.targets) for photo, own in zip(photos, detections, strict=True)]
    reduction = reduce_photos(photos, boxes, ClassMap.between(["object"], ["object"]), Protocol(), sliced=False)
    summary = summarise(reduction, Protocol(), verified=False, seconds=0)
    setup = Setup(model="", weights="", merger=None, precision=None, count_threshold=0.5, densedet="")
    return Evaluated(Location("simulated"), summary, reduction, setup, None, None)


def cpu_seconds(*arguments: object) -> float:
    return run_module("densedet", *arguments, "--json").cpu_seconds


def timings(folder: Path, labels: Location, photos: list[Photo]) -> dict[str, float]:
    for seed in (0, 1):
        with (folder / f"{seed}.csv").open("w") as file:
            for photo, found in zip(photos, simulate(photos, seed, JITTER), strict=True):
                rows = np.column_stack([found.boxes.round(2), found.scores.round(5)]).tolist()
                file.writelines(f"{photo.id},{','.join(map(str, row))}\n" for row in rows)
        score = cpu_seconds("score", "--labels", labels, "--predictions", file.name, "--out", folder / f"run-{seed}")
    compare = cpu_seconds("compare", folder / "run-0", folder / "run-1")
    return {"score_seconds": score, "compare_seconds": compare, "compare_over_score": round(compare / score, 2)}


def main(labels: Location) -> None:
    file = read_labels(labels)
    entries = zip(file.photos, file.rows_by_photo(), strict=True)
    photos = [Photo(entry.name, entry.size or Size(0, 0), file.targets[rows]) for entry, rows in entries]
    truth = [photo.targets for photo in photos]
    sharp, blunt = (score_arrays(simulate(photos, 0, jitter), truth).ap for jitter in (JITTER, 1.05 * JITTER))
    worse_jitter = JITTER * (1 + 0.05 * DROP / (sharp - blunt))

    with tempfile.TemporaryDirectory() as folder:
        qualities = enumerate([JITTER] * 15 + [worse_jitter] * 7)
        runs = [evaluated(photos, simulate(photos, seed, jitter)) for seed, jitter in qualities]
        equal = [compare_runs(*pair, Tolerances()) for pair in itertools.combinations(runs[:15], 2)]
        worse = [compare_runs(*pair, Tolerances()) for pair in itertools.product(runs[:15], runs[15:])]
        report = {
            "photos": len(photos),
            "pairs": len(equal),
            "equal_pairs_failed": sum(not each.passed for each in equal),
            "mean_drop_in_ap": round(-float(np.mean([each.checks[0].change for each in worse])), 4),
            "worse_pairs_failed_on_ap": sum(not each.checks[0].passed for each in worse),
            **timings(Path(folder), labels, photos),
        }
    print(json.dumps(report, indent=1))


if __name__ == "__main__":
    main(Location.of(sys.argv[1]))
