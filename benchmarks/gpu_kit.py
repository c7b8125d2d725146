"""A small folder to carry to a GPU's machine that has no network: the wheels that it lacks, and labelled photos.

python -m benchmarks.gpu_kit [--data DIR]... [--python 3.12] [--mib 42] [--audits]
"""

import argparse
import itertools
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from benchmarks import wheels
from benchmarks.measuring import run_module
from densedet.boxes import Floats, Size, rescaled
from densedet.errors import DensedetError, InputError
from densedet.media.images import decode, encode_jpeg, read_header
from densedet.options.files import LabelledPhotos
from densedet.storage.location import Location
from densedet.training.photos import open_photos
from densedet.training.scenes import draw_scene

Labelled = tuple[bytes, Floats]
"""A photo's file, and its boxes in the upright photo."""

MOST_PHOTOS = 300
"""Of each split."""
TRAINING_SIDE = 768
"""Training photos are reduced to this short side, so that ten times as many fit."""
_VAL_SHARE = 0.4
_SKU_110K_NAME = re.compile(r"(train|val|test)_\d+\.jpg")


def write_sets(data: Sequence[Path], out: Path, room: int, most_photos: int = MOST_PHOTOS) -> dict[str, int]:
    """The numbers of photos in the sets `val` and `train`, which take about `room` bytes. No `data` draws scenes."""
    photos = itertools.islice(_labelled(data, "val"), most_photos)
    val = pack(_within(photos, int(room * _VAL_SHARE)), out / "val")
    photos = itertools.islice(_labelled(data, "train"), most_photos)
    photos = (resized(photo, lambda size: min(TRAINING_SIDE / min(size), 1), 80) for photo in photos)
    return {"val": val, "train": pack(_within(photos, room - _size(out / "val")), out / "train")}


def resized(photo: Labelled, factor: Callable[[Size], float], quality: int) -> Labelled:
    size = read_header(photo[0]).upright
    wanted = size.scaled(factor(size))
    return encode_jpeg(decode(photo[0], wanted), quality), rescaled(photo[1], size, wanted)


def pack(photos: Iterable[Labelled], out: Path) -> int:
    """Returns how many photos the new set holds."""
    with tempfile.TemporaryDirectory() as folder:
        with open(labels := Path(folder, "labels.csv"), "w") as rows:
            for number, (data, boxes) in enumerate(photos):
                Path(folder, name := f"{number:06d}.jpg").write_bytes(data)
                width, height = read_header(data).upright
                corners = [",".join(f"{corner:.1f}" for corner in box) for box in boxes] or [",,,"]
                rows.writelines(f"{name},{box},object,{width},{height}\n" for box in corners)
        options = "--labels", labels, "--label-frame", "upright", "--out", out, "--json"
        return run_module("densedet", "pack", folder, *options).output["photos"]


def _labelled(data: Sequence[Path], split: str) -> Iterator[Labelled]:
    """The folders take turns."""
    if not data:
        scenes = map(draw_scene, itertools.count(0 if split == "val" else 1000))
        return ((encode_jpeg(scene.image, 92), scene.boxes) for scene in scenes)
    turns = itertools.zip_longest(*(_read(folder, split) for folder in data))
    return filter(None, itertools.chain.from_iterable(turns))


def _read(folder: Path, split: str) -> Iterator[Labelled]:
    labels = LabelledPhotos(labels=Location.of(folder / "annotations" / f"annotations_{split}.csv"))
    photos = open_photos(Location.of(folder / "images"), labels)
    samples = photos.samples(range(len(photos.labels)))
    return ((each.data, each.photo.targets.boxes) for each in samples if not each.photo.error)


def _within(photos: Iterable[Labelled], room: int) -> Iterator[Labelled]:
    for data, boxes in photos:
        if (room := room - len(data) - boxes.nbytes) < 0:
            return
        yield data, boxes


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def make(kit: Path, data: Sequence[Path], python: str, mib: int, audits: bool) -> str:
    """Returns what the new kit holds."""
    if kit.exists():
        raise InputError(f"{kit} exists. Delete it first.")
    for folder in data:
        if any(_SKU_110K_NAME.fullmatch(file.name) for file in folder.glob("images/*")):
            raise InputError(f"{folder} has SKU-110K's photos, which may neither be passed on nor train what we ship.")
    try:
        wheels.download(kit / "wheels", python, audits)
        if (room := (mib << 20) - _size(kit)) < 4 << 20:
            raise InputError(f"The wheels alone take {_size(kit) / 2**20:.0f} MiB. Raise --mib.")
        photos = write_sets(data, kit, room) if data else {"train": 0, "val": 0}
    except BaseException:
        shutil.rmtree(kit, ignore_errors=True)
        raise
    return f"{kit}: {_size(kit) / 2**20:.1f} MiB, with {photos['train']} training and {photos['val']} val photos."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, action="append", default=[], help="photos in SKU-110K's layout")
    parser.add_argument("--python", default="3.12", help="the other machine's version")
    parser.add_argument("--mib", type=int, default=42, help="about how large the kit may be")
    parser.add_argument("--audits", action="store_true", help="with DuckDB, which leaves less room for photos")
    options = parser.parse_args()
    try:
        print(make(wheels.KIT, options.data, options.python, options.mib, options.audits))
    except DensedetError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
