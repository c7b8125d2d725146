"""Photos a second beside the peers, with the same weights, photos and cores.

python benchmarks/throughput.py SET [--json] [--model MODEL] [--only NAME]...

SET is labelled, and should hold at least 50 photos for each core. `benchmarks/contenders.py` describes the peers.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch
from rich.console import Console
from rich.table import Table

from benchmarks.measuring import Command, run_module
from benchmarks.scorers import MAX_DETECTIONS
from densedet.inference.devices import compute_type, pick_device

PEERS = ("plain", "ray_data", "floor", "reference")
RATIOS = {
    "speedup_over_plain": ("densedet", "plain"),
    "speedup_over_ray_data": ("densedet", "ray_data"),
    "share_of_floor": ("densedet", "floor"),
    "fp32_speedup_over_plain": ("densedet_fp32", "plain"),
    "fp32_speedup_over_ray_data": ("densedet_fp32", "ray_data"),
    "speedup_over_one_actor": ("densedet", "one_actor"),
}


def steady_rate(ended: list[float]) -> float:
    """The slope of photos done against time, without the start and the tail, where some workers idle."""
    times, done = np.unique(ended, return_counts=True)
    done = done.cumsum()
    steady = (done >= 0.15 * len(ended)) & (done <= 0.95 * len(ended))
    return float(1 / np.polyfit(done[steady], times[steady] - times[0], 1)[0])


def figures(command: Command, ap: float | None, ended: list[float]) -> dict[str, Any]:
    return {"photos_per_second": steady_rate(ended), "seconds": command.seconds, "ap": ap, "peak_mib": command.peak_mib}


def densedet(photos: str, model: str, *options: object) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        protocol = ("--max-detections", MAX_DETECTIONS, "--class-agnostic", "--json")
        command = run_module("densedet", "eval", photos, "--model", model, "--out", folder, *protocol, *options)
        parts = Path(folder).glob("store/detect-*/*.parquet")
        ended = [part.stat().st_mtime for part in parts for _ in range(pq.read_metadata(part).num_rows)]
    return figures(command, command.output["metrics"]["ap"], ended)


def compare(photos: str, model: str, only: list[str], workers: list[object]) -> dict[str, Any]:
    device, cores = pick_device("auto"), len(os.sched_getaffinity(0))
    precision = compute_type(device)
    ours = {"densedet": workers}
    ours |= {"one_actor": ["--workers", 1]} if device.type == "cpu" else {}
    ours |= {"densedet_fp32": [*workers, "--precision", "fp32"]} if precision != torch.float32 else {}

    runs = {name: densedet(photos, model, *options) for name, options in ours.items() if not only or name in only}
    for name in (name for name in PEERS if not only or name in only):
        command = run_module("benchmarks.contenders", name, photos, model, device.type, cores)
        runs[name] = figures(command, **command.output)

    rates = {name: run["photos_per_second"] for name, run in runs.items()}
    if precision == torch.float32:
        rates["densedet_fp32"] = rates.get("densedet")
    ratios = {key: round(rates[a] / rates[b], 2) for key, (a, b) in RATIOS.items() if rates.get(a) and rates.get(b)}
    if {"densedet", "reference"} <= runs.keys():
        ratios["ap_against_reference"] = round(runs["densedet"]["ap"] - runs["reference"]["ap"], 4)
    machine = {
        "cpu": torch.cpu.get_capabilities()["cpu_name"],
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "cores": cores,
        "gpu": torch.cuda.get_device_name() if device.type == "cuda" else None,
        "precision": str(precision).removeprefix("torch."),
    }
    return {"machine": machine, "runs": runs, **ratios}


def show(report: dict[str, Any]) -> None:
    table = Table("", "Photos a second", "Whole command, s", "AP", "Peak MiB", box=None)
    for name, run in report.pop("runs").items():
        ap = "" if run["ap"] is None else f"{run['ap']:.4f}"
        table.add_row(name, f"{run['photos_per_second']:.2f}", f"{run['seconds']:.1f}", ap, str(run["peak_mib"]))
    Console().print(table, *(f"\n{key}: {value}" for key, value in report.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--workers", type=int, help="densedet's; 0 where there is no Ray")
    parser.add_argument(
        "--only", action="append", default=[], choices=["densedet", "densedet_fp32", "one_actor", *PEERS]
    )
    options = parser.parse_args()
    workers = [] if options.workers is None else ["--workers", options.workers]
    report = compare(options.set, options.model, options.only, workers)
    print(json.dumps(report, indent=1)) if options.json else show(report)


if __name__ == "__main__":
    main()
