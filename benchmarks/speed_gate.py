"""How often the gate on speed fails a model, while other processes load the machine in bursts.

python -m benchmarks.speed_gate IMAGES [--nights 20] [--load PROCESSES]

Each night times two copies of the bundled model on twelve of the photos, as `nightly` does. The slower one computes
on for 30% of the processor time that it took (`working`), or sleeps for 30% of its time by the clock (`waiting`).
"""

import argparse
import itertools
import json
import multiprocessing
import os
import random
import time
from functools import partial
from pathlib import Path

import numpy as np

from densedet.evaluation.speed import PHOTOS, Detector, speed_check
from densedet.inference.loading import open_model
from densedet.options.runs import NightlyJob

SLOWER = 0.3


def load(seed: int) -> None:
    rng, table = random.Random(seed), np.ones(4_000_000)
    while True:
        until = time.monotonic() + rng.expovariate(1 / 1.5)
        while time.monotonic() < until:
            table += 1
        time.sleep(rng.expovariate(1 / 0.7))


def working(detect: Detector, photo: bytes) -> None:
    started = time.thread_time()
    detect(photo)
    until = time.thread_time() + SLOWER * (time.thread_time() - started)
    while time.thread_time() < until:
        pass


def waiting(detect: Detector, photo: bytes) -> None:
    started = time.perf_counter()
    detect(photo)
    time.sleep(SLOWER * (time.perf_counter() - started))


def measure(images: Path, nights: int) -> dict[str, dict[str, object]]:
    model, files = open_model("bundled"), sorted(images.glob("*.jpg"))
    baseline, own = (partial(model.predictor(threads=1).detect, merger=model.default_merger) for _ in range(2))
    runs = {"unchanged": own, "working": partial(working, own), "waiting": partial(waiting, own)}
    results = {name: [] for name in runs}
    for night, name in itertools.product(range(nights), runs):
        photos, started = [file.read_bytes() for file in random.Random(night).sample(files, PHOTOS)], time.monotonic()
        check = speed_check(baseline, runs[name], photos, NightlyJob.model_fields["speed_tolerance"].default)
        results[name].append((not check.passed, check.run, time.monotonic() - started))
    return {
        name: {
            "failed": int(failed.sum()),
            "least and most relative time": [round(times.min(), 2), round(times.max(), 2)],
            "median seconds": round(np.median(seconds), 1),
        }
        for name, own in results.items()
        for failed, times, seconds in [np.array(own).T]
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", type=Path)
    parser.add_argument("--nights", type=int, default=20)
    parser.add_argument("--load", type=int, default=2 * (os.cpu_count() or 1))
    given = parser.parse_args()
    for seed in range(given.load):
        multiprocessing.Process(target=load, args=(seed,), daemon=True).start()
    print(json.dumps(measure(given.images, given.nights)))
