"""What only a GPU can show, in parts that each need no network and should take under ten minutes.

python -m benchmarks.gpu_check [PART]... [--data DIR] [--out DIR] [--rehearse]

Each part leaves its figures in OUT/PART.json. docs/gpu.md describes them.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

os.environ["HF_HUB_OFFLINE"] = "1"  # before `measuring` copies the environment

import numpy as np
from huggingface_hub import try_to_load_from_cache

from benchmarks import throughput
from benchmarks.gpu_kit import MOST_PHOTOS, pack, resized, write_sets
from benchmarks.measuring import run_module
from benchmarks.wheels import KIT
from densedet.errors import DensedetError
from densedet.inference.file import Model
from densedet.inference.runtimes.devices import Device, pick_device
from densedet.jobs.warm_up import warm_up
from densedet.media.images import decode, read_header
from densedet.nets.presets import preset
from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet
from densedet.threads import cores

Figures = dict[str, Any]

SAMPLE_BYTES = 40 << 20
AP_TOLERANCE, LEAST_SPEEDUP, SPEED_PIXELS = 0.003, 5, 8e6


@dataclass(frozen=True)
class Trial:
    out: Path
    data: list[Path]
    sets: Path
    """The folder of `train` and `val`: the kit's, or `out`."""
    device: Device
    most_photos: int
    """Of each split."""
    timed_photos: int
    minutes: float
    """Of each training."""


def sample(trial: Trial) -> Figures:
    """The sets `train` and `val`, which the other parts use. It needs no GPU."""
    photos = write_sets(trial.data, trial.sets, SAMPLE_BYTES, trial.most_photos)
    return {"passed": True, "of": ", ".join(map(str, trial.data)) or "generated scenes", **photos}


def doctor(trial: Trial) -> Figures:
    command = sys.executable, "-m", "densedet", "doctor", "--device", trial.device, "--json"
    diagnosis = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    return {"passed": diagnosis.get("ok", False), **diagnosis}


def tests(trial: Trial) -> Figures:
    """Without a GPU they skip."""
    command = sys.executable, "-m", "pytest", "-q", "tests/inference/test_gpu.py"
    done = subprocess.run(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True, check=False)
    print(done.stdout, file=sys.stderr)
    return {"passed": done.returncode == 0, "summary": done.stdout.strip().rpartition("\n")[2]}


def accuracy(trial: Trial) -> Figures:
    """Both precisions on the device, against fp32 on the CPU. int8, the CPU's default, is given beside them."""
    on_device = {
        precision: _score(trial, "bundled", trial.device, "--precision", precision) for precision in ("auto", "fp32")
    }
    on_cpu = {precision: _score(trial, "bundled", "cpu", "--precision", precision) for precision in ("auto", "fp32")}
    difference = max(abs(metrics["ap"] - on_cpu["fp32"]["ap"]) for metrics in on_device.values())
    return {"passed": difference <= AP_TOLERANCE, "ap_difference": difference, "device": on_device, "cpu": on_cpu}


def speed(trial: Trial) -> Figures:
    """`eval` and `audit` at 8 MP beside the plain loop, and the rates that decoding and the network would allow."""
    with tempfile.TemporaryDirectory() as folder:
        warm_up(Path(folder), audits=(audits := bool(find_spec("duckdb"))))  # or compiling would be timed
    samples = itertools.islice(PhotoSet.open(Location.of(trial.sets / "val")), trial.most_photos)
    originals = ((each.data, each.photo.targets.boxes) for each in samples)
    large = [resized(photo, lambda size: (SPEED_PIXELS / size.width / size.height) ** 0.5, 85) for photo in originals]
    # Bytes after a JPEG's end make each copy a new photo, whose result cannot be reused.
    copies = ((data + str(n).encode(), boxes) for n, (data, boxes) in enumerate(itertools.cycle(large)))
    ours = {"eval": throughput.OURS["densedet"], **({"audit": throughput.OURS["audit"]} if audits else {})}
    threads = "--workers", 0
    if find_spec("ray"):
        ours["eval in threads"] = *ours["eval"], *threads
    else:
        ours = {name: (*command, *threads) for name, command in ours.items()}
    with tempfile.TemporaryDirectory() as folder:
        pack(itertools.islice(copies, trial.timed_photos), timed := Path(folder, "set"))
        photos = PhotoSet.open(Location.of(timed))
        few = throughput.unpacked(itertools.islice(photos, throughput.FEW), Path(folder, "few"))
        runs = {
            name: throughput.densedet(photos, few, "bundled", *command, "--device", trial.device)
            for name, command in ours.items()
        }
        pack(itertools.islice(copies, max(trial.timed_photos // 8, 8)), fewer := Path(folder, "fewer"))
        contender = sys.executable, "-m", "benchmarks.contenders", "plain"
        plain = throughput.other(*contender, fewer, "bundled", trial.device, cores())
    rate = runs["eval"]["photos_per_second"]
    ceilings, speedup = _ceilings([data for data, _ in large], trial), rate / plain["photos_per_second"]
    lowest = min(ceilings, key=ceilings.__getitem__)
    return {
        "passed": speedup >= LEAST_SPEEDUP or trial.device == "cpu",
        "photos_per_second": rate,
        "through_ray": "eval in threads" in runs,
        "speedup_over_plain": speedup,
        "limited_by": lowest if rate > 0.7 * ceilings[lowest] else "neither: reading, merging, matching or Python",
        "ceilings": ceilings,
        "runs": runs | {"plain": plain},
    }


def bundled(trial: Trial) -> Figures:
    """The bundled model, trained further. It is left in OUT only if it scores better on `val`."""
    figures = _train(trial, "bundled", 'init = "bundled"', "scenes = 200" if trial.device == "cuda" else "")
    before = _score(trial, "bundled", trial.device)
    if not (better := figures["metrics"]["ap"] > before["ap"]):
        Path(figures.pop("model")).unlink()
    return figures | {"before": before, "better": better}


def paper(trial: Trial) -> Figures:
    """The paper's network. Its backbone starts from ImageNet's weights if Hugging Face's cache has them."""
    backbone = preset("soft-iou", "paper").pyramid.backbone
    pretrained = isinstance(try_to_load_from_cache(f"timm/{backbone}", "model.safetensors"), str)
    recipe = "crop = 512" if trial.device == "cuda" else "crop = 128\nbatch_size = 2\nsteps = 2"
    recipe += "" if pretrained else "\npretrained = false\nbackbone_rate = 1"
    return _train(trial, "paper", 'preset = "paper"', f"learning_rate = 1e-3\n{recipe}") | {"pretrained": pretrained}


PARTS = {part.__name__: part for part in (sample, doctor, tests, accuracy, speed, bundled, paper)}


def _score(trial: Trial, model: object, device: Device, *options: object) -> Figures:
    with tempfile.TemporaryDirectory() as run:
        where = "--model", model, "--device", device, "--out", run, "--workers", 0, "--threads-per-worker", cores()
        scored = run_module("densedet", *throughput.OURS["densedet"], trial.sets / "val", *where, *options, "--json")
    return {name: scored.output["metrics"][name] for name in ("ap", "ap50", "ap75", "mae")}


def _ceilings(files: list[bytes], trial: Trial) -> dict[str, float]:
    """Photos a second of each step alone, on every core, for the first pass."""
    model = Model.load()
    predictor = model.predictor(model.runtime(trial.device), threads=1)
    network = predictor._network

    def decoded(data: bytes) -> Any:
        return decode(data, model.card.scaling.first(read_header(data).upright))

    def rate(step: Callable[[Any], Any], items: list[Any]) -> float:
        with ThreadPoolExecutor(predictor.concurrency(cores())) as threads:
            list(threads.map(step, items))
            start, count = time.perf_counter(), max(trial.timed_photos // 4, 1)
            sum(
                1
                for _ in threads.map(lambda item: step(item) and None, itertools.islice(itertools.cycle(items), count))
            )
            return count / (time.perf_counter() - start)

    pictures = [
        np.asarray(picture.crop((0, 0, *(side + -side % network.side_step for side in picture.size))))
        for picture in map(decoded, files)
    ]
    return {"decoding": rate(decoded, files), "the network": rate(network, pictures)}


def _train(trial: Trial, name: str, settings: str, recipe: str) -> Figures:
    """Training holds out photos of its own, so `val` chooses nothing."""
    model = trial.out / f"{name}.safetensors"
    (workflow := trial.out / f"{name}.toml").write_text(
        f'[[step]]\njob = "train"\nset = {json.dumps(str(trial.sets / "train"))}\nout = {json.dumps(str(model))}\n'
        f'device = "{trial.device}"\nminutes = {trial.minutes}\n{settings}\n[step.recipe]\n{recipe}\n'
    )
    [trained] = run_module("densedet", "run", workflow, "--json").output["steps"]
    metrics = _score(trial, model, trial.device)
    return {"passed": True, "model": str(model), "steps": trained["steps"], "metrics": metrics}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--data", type=Path, action="append", default=[], help="photos in SKU-110K's layout")
    parser.add_argument("--out", type=Path, default=Path("out/gpu-check"))
    parser.add_argument("--minutes", type=float, default=7, help="of each training")
    parser.add_argument("--rehearse", action="store_true", help="on the CPU and tiny: it shows only that the parts run")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    try:
        device = "cpu" if options.rehearse or options.parts == ["sample"] else pick_device("cuda")
    except DensedetError as error:
        sys.exit(f"{error}\nFor this script, that is --rehearse.")
    sizes = (3, 6 * throughput.FEW, 0.2) if options.rehearse else (MOST_PHOTOS, 4000, options.minutes)
    own_photos = options.data or "sample" in options.parts
    if own_photos and (options.out / "val").exists():
        parser.error(f"{options.out} has its photos already. Leave out `sample` and --data, or choose another --out")
    from_kit = (KIT / "val").exists() and not (own_photos or (options.out / "val").exists())
    sets = (KIT if from_kit else options.out).absolute()
    trial, failed = Trial(options.out.absolute(), options.data, sets, device, *sizes), []
    trial.out.mkdir(parents=True, exist_ok=True)
    has_photos = (sets / "val").exists()
    for name in [name for name in PARTS if (not has_photos if name == "sample" else name in (options.parts or PARTS))]:
        start = time.monotonic()
        try:
            figures = PARTS[name](trial)
        except (RuntimeError, DensedetError) as error:
            figures = {"passed": False, "error": str(error)}
        text = json.dumps({"part": name, "on": device, "seconds": round(time.monotonic() - start)} | figures, indent=1)
        (trial.out / f"{name}.json").write_text(text)
        print(text, flush=True)
        failed += [name] * (not figures["passed"])
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
