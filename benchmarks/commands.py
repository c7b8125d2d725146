"""Every command and Python call, as a whole process, on one photo and on many.

python -m benchmarks.commands SET [--json] [--only NAME]...

SET is labelled. The small input is its first photo, and the large one is all of it. The small case runs twice and its
second time counts, since the first may compile. A command or call that has no case here stops the benchmark.
"""

import argparse
import itertools
import json
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table
from typer.main import get_command

import densedet
from benchmarks.measuring import Command, run_command, run_module
from densedet.cli import app
from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet

COMMANDS = {
    "pack": "pack photos --labels labels.csv --out set",
    "eval": "eval set --out run",
    "export": "export run --format csv --out predictions.csv",
    "eval, a folder": "eval photos --labels labels.csv --out new",
    "eval, again": "eval set --out run",
    "audit": "audit photos --out new",
    "audit --overlays": "audit photos --overlays --out new",
    "catalog": "catalog photos --out products",
    "audit --catalog": "audit photos --catalog products --out new",
    "predict": "predict photos --format cvat --out new/boxes.xml",
    "doctor": "doctor --no-ray",
    "score": "score --labels labels.csv --predictions predictions.csv",
    "score --out": "score --labels labels.csv --predictions predictions.csv --out new",
    "compare": "compare run run --out new",
    "nightly": "nightly set --out new",
    "status": "status run",
    "run": "run workflow.toml",
    "calibrate": "calibrate set --out new",
    "explain": "explain photos/000000{suffix} --out new/method.png",
    "demo": "demo --scenes {scenes} --out new",
    "train": "train set --val set --init bundled --steps {steps} --out new/model",
}
"""In a folder that `lay_out` has filled. `new` is removed before each."""
INPUTS = {"pack": "set", "eval": "run", "export": "predictions.csv", "catalog": "products"}
"""The commands that write what others read."""
UNTIMED = {"submit"}
"""It needs a cluster. The calls `audit`, `catalog`, `score` and `train` are their commands, as `evaluate` is."""

_BOXES = "boxes = [numpy.load(file) for file in sorted(glob.glob('boxes/*'))]"
CALLS = {
    "load_model": "model = densedet.load_model(); [model.predict(photo) for photo in glob.glob('photos/*')]",
    "predict, a folder": "densedet.load_model().predict('photos')",
    "evaluate": "densedet.evaluate('photos', 'labels.csv')",
    "merge_boxes": f"{_BOXES}; [densedet.merge_boxes(each.repeat(20, 0), [0.9] * 20 * len(each)) for each in boxes]",
    "score_arrays": f"{_BOXES}; densedet.score_arrays("
    "[densedet.Detections.of(each + 3, [0.9] * len(each)) for each in boxes], list(map(densedet.Targets.of, boxes)))",
}
"""`load_model` includes a `predict` for each photo."""


def lay_out(photos: PhotoSet, count: int) -> dict[str, object]:
    """Write the first `count` photos and their labels into the working directory. Returns the commands' variables."""
    rows, suffixes = ["image_name,x1,y1,x2,y2"], []
    Path("photos").mkdir(), Path("boxes").mkdir()
    for number, sample in enumerate(itertools.islice(photos, count)):
        suffixes.append(Path(sample.photo.id).suffix)
        Path("photos", name := f"{number:06d}{suffixes[-1]}").write_bytes(sample.data)
        np.save(f"boxes/{number:06d}", sample.photo.targets.boxes)
        rows += [",".join(map(str, [name, *box])) for box in sample.photo.targets.boxes.tolist()]
    Path("labels.csv").write_text("\n".join(rows))
    Path("workflow.toml").write_text('[[step]]\njob = "eval"\nset = "set"\nout = "new"\n')
    return {"suffix": suffixes[0], "scenes": min(count, 12), "steps": min(count, 10)}


def run_case(name: str, variables: dict[str, object]) -> Command:
    if name in CALLS:
        return run_command(sys.executable, "-c", f"import glob, numpy, densedet; {CALLS[name]}; print(0)")
    for stale in map(Path, ("new", INPUTS.get(name, "new"))):
        shutil.rmtree(stale) if stale.is_dir() else stale.unlink(missing_ok=True)
    return run_module("densedet", *COMMANDS[name].format(**variables).split(), "--json")


def time_all(photos: PhotoSet, only: list[str]) -> dict[str, dict[str, dict[str, float]]]:
    names = [name for name in COMMANDS | CALLS if not only or name in only or name in INPUTS]
    report = {name: {} for name in names}
    for size, count, runs in (("small", 1, 2), ("large", len(photos), 1)):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            variables = lay_out(photos, count)
            for name in names:
                *_, last = (run_case(name, variables) for _ in range(1 if name == "train" else runs))
                report[name][size] = {key: getattr(last, key) for key in ("seconds", "cpu_seconds", "peak_mib")}
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--only", action="append", default=[], choices=[*COMMANDS, *CALLS])
    options = parser.parse_args()
    offered = {*get_command(app).list_commands(None), *(name for name in densedet.__all__ if name.islower())}
    if missing := offered - UNTIMED - COMMANDS.keys() - CALLS.keys():
        raise SystemExit(f"Add a case for {', '.join(sorted(missing))}.")

    photos = PhotoSet.open(Location.of(options.set).absolute(), labelled=True)
    report = time_all(photos, options.only)
    if options.json:
        print(json.dumps({"photos": len(photos), "cases": report}, indent=1))
        return
    table = Table("", "1 photo, s", "CPU s", "MiB", f"{len(photos):,} photos, s", "CPU s", "MiB", box=None)
    for name, sizes in report.items():
        table.add_row(name, *(str(value) for size in sizes.values() for value in size.values()))
    Console().print(table)


if __name__ == "__main__":
    main()
