"""Photos a second beside the peers, on the same photos and cores.

python benchmarks/throughput.py SET [--peers PYTHON] [--json] [--model MODEL] [--only NAME]... [--rounds N]

SET is labelled, and should hold at least 100 photos for each core. PYTHON is the interpreter of an environment with
Ultralytics and OpenVINO (docs/speed.md says how to make it). `peers.py` and `contenders.py` describe the others.
"""

import argparse
import itertools
import json
import re
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
from rich.console import Console
from rich.table import Table

from benchmarks.measuring import Command, run_command, run_module
from benchmarks.scorers import MAX_DETECTIONS
from densedet.inference.loading import open_model
from densedet.inference.runtimes.devices import pick_device
from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet
from densedet.storage.shards import Sample
from densedet.threads import cores

Figures = dict[str, Any]

FEW = 4 * cores()
"""Photos enough for every worker to start."""
_EVAL = ("eval", "--max-detections", MAX_DETECTIONS, "--class-agnostic")
OURS = {
    "densedet": _EVAL,
    "audit": ("audit",),
    "actors": (*_EVAL, "--workers", cores()),
    "one_actor": (*_EVAL, "--workers", 1),
    "densedet_fp32": (*_EVAL, "--precision", "fp32"),
}
PEERS = ("ultralytics", "openvino")
CONTENDERS = ("plain", "ray_data", "floor", "reference")
STEADY_RATIOS = {
    "speedup_over_openvino": ("densedet", "openvino"),
    "actors_speedup_over_openvino": ("actors", "openvino"),
    "audit_share_of_eval": ("audit", "densedet"),
    "speedup_over_plain": ("densedet", "plain"),
    "speedup_over_ray_data": ("densedet", "ray_data"),
    "share_of_floor": ("densedet", "floor"),
    "fp32_speedup_over_plain": ("densedet_fp32", "plain"),
    "fp32_speedup_over_ray_data": ("densedet_fp32", "ray_data"),
    "speedup_over_one_actor": ("actors", "one_actor"),
}
WHOLE_COMMAND_RATIOS = {
    "speedup_over_ultralytics": ("densedet", "ultralytics"),
    "actors_speedup_over_ultralytics": ("actors", "ultralytics"),
    "audit_share_of_eval_command": ("audit", "densedet"),
}


def steady_rate(ended: list[float]) -> float:
    """The slope of photos done against time, without the start and the tail, where some workers idle."""
    times = np.sort(ended)[round(0.15 * len(ended)) : round(0.95 * len(ended))]
    return float(1 / np.polyfit(np.arange(len(times)), times - times[0], 1)[0])


def figures(command: Command, rate: float, ap: float | None = None, mae: float | None = None) -> Figures:
    return {
        "photos_per_second": rate,
        "seconds": command.seconds,
        "ap": ap,
        "mae": mae,
        "peak_mib": command.peak_mib,
        "actor_mib": command.actor_mib or None,
    }


def densedet(photos: PhotoSet, few: Path, model: str, job: str, *options: object) -> Figures:
    """Results are stored in batches, so the steady rate comes from the time that the set takes beyond `few` photos."""
    with tempfile.TemporaryDirectory() as folder:
        short, whole = (
            run_module("densedet", job, source, "--model", model, "--out", Path(folder, name), "--json", *options)
            for name, source in (("short", few), ("whole", photos.folder))
        )
    rate, metrics = (len(photos) - FEW) / (whole.seconds - short.seconds), whole.output.get("metrics", {})
    return figures(whole, rate, metrics.get("ap"), metrics.get("mae"))


def other(*arguments: object) -> Figures:
    command = run_command(*arguments)
    return figures(command, steady_rate(command.output["ended"]), command.output["ap"])


def unpacked(samples: Iterable[Sample], folder: Path) -> Path:
    folder.mkdir()
    for number, sample in enumerate(samples):
        (folder / f"{number:06d}{Path(sample.photo.id).suffix}").write_bytes(sample.data)
    return folder


def entrants(options: argparse.Namespace, device: str, folder: Path) -> dict[str, Callable[[], Figures]]:
    """By name. What the peers need is made here, outside their time."""
    photos = PhotoSet.open(Location.of(options.set))
    if len(photos) < 2 * FEW:
        raise SystemExit("The set is too small to have a steady state.")
    few = unpacked(itertools.islice(photos, FEW), folder / "few")
    workers = () if options.workers is None else ("--workers", options.workers)
    each = {
        name: partial(densedet, photos, few, options.model, *job, *(() if "--workers" in job else workers))
        for name, job in OURS.items()
        if device == "cpu" or "--workers" not in job
    }
    if options.peers:
        files = unpacked(photos, folder / "photos")
        peer = (options.peers, Path(__file__).with_name("peers.py"))
        run_command(*peer, "prepare", folder)
        each |= {name: partial(other, *peer, name, folder, files, cores()) for name in PEERS}
    contender = (sys.executable, "-m", "benchmarks.contenders")
    each |= {name: partial(other, *contender, name, options.set, options.model, device, cores()) for name in CONTENDERS}
    return {name: run for name, run in each.items() if not options.only or name in options.only}


def compare(options: argparse.Namespace) -> dict[str, Any]:
    """The entrants take turns, round after round, and each figure is the median."""
    runtime = open_model(options.model).runtime(pick_device("auto"))
    with tempfile.TemporaryDirectory() as folder:
        each = entrants(options, runtime.device, Path(folder))
        rounds = [{name: run() for name, run in each.items()} for _ in range(options.rounds)]
    runs = {
        name: {key: value and statistics.median(one[name][key] for one in rounds) for key, value in first.items()}
        for name, first in rounds[0].items()
    }

    ratios = {}
    for key, (ours, theirs) in (WHOLE_COMMAND_RATIOS | STEADY_RATIOS).items():
        if ours in runs and theirs in runs:
            steady = runs[ours]["photos_per_second"] / runs[theirs]["photos_per_second"]
            ratios[key] = round(steady if key in STEADY_RATIOS else runs[theirs]["seconds"] / runs[ours]["seconds"], 2)
    for figure, exact in (("ap", "reference"), ("ap", "densedet_fp32"), ("mae", "densedet_fp32")):
        if "densedet" in runs and exact in runs:
            key = f"{figure}_against_{exact.removeprefix('densedet_')}"
            ratios[key] = round(runs["densedet"][figure] - runs[exact][figure], 4)
    cpu = Path("/proc/cpuinfo").read_text()
    machine = {
        "cpu": next(iter(re.findall(r"model name\s*: (.*)", cpu)), None),
        "instructions": [name for name in ("avx2", "avx512_vnni", "avx_vnni", "avx512_bf16") if name in cpu.split()],
        "cores": cores(),
    }
    return {"machine": machine | runtime.model_dump(exclude={"export"}), "runs": runs, **ratios}


def show(report: dict[str, Any]) -> None:
    table = Table("", "Photos a second", "Whole command, s", "AP", "MAE", "Peak MiB", "An actor's", box=None)
    for name, run in report.pop("runs").items():
        table.add_row(name, *("" if value is None else f"{value:.4g}" for value in run.values()))
    Console().print(table, *(f"\n{key}: {value}" for key, value in report.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set")
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--workers", type=int, help="densedet's; 0 where there is no Ray")
    parser.add_argument("--only", action="append", default=[], choices=[*OURS, *PEERS, *CONTENDERS])
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    if not options.peers and set(options.only) & set(PEERS):
        parser.error("Ultralytics and OpenVINO need --peers")
    if not options.peers and not options.only:
        print("Without --peers, Ultralytics and OpenVINO are left out.", file=sys.stderr)
    report = compare(options)
    print(json.dumps(report, indent=1)) if options.json else show(report)


if __name__ == "__main__":
    main()
