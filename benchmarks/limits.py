"""Peak memory on large shards and large photos, and what it costs to refuse an oversized picture."""

import io
import json
import os
import resource
import tempfile
import time
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from benchmarks.measuring import measure, run_module
from densedet.errors import PhotoError
from densedet.media.images import decode, encode_jpeg
from densedet.training.scenes import draw_scene

PHOTO_BYTES = 8 << 20
HEADROOM = 64 << 20


def peak_mib(*arguments: object) -> int:
    return run_module("densedet", *arguments, "--json").peak_mib


def on_one_shard(folder: Path, scene: Image.Image, photos: int) -> int:
    for number in range(photos):  # bytes after a JPEG's end make it another file
        (folder / f"{number}.jpg").write_bytes(encode_jpeg(scene, 90).ljust(PHOTO_BYTES + number, b"\0"))
    peak_mib("pack", folder, "--out", folder / "set", "--shard-size", photos)
    return peak_mib("eval", folder / "set", "--out", folder / "run", "--workers", 0, "--threads-per-worker", 1)


def actor_on_one_row_group(folder: Path, scene: Image.Image, photos: int) -> int:
    """As pyarrow writes photos by default: the row group is also one page."""
    data = encode_jpeg(scene, 90)
    rows = [data + os.urandom(PHOTO_BYTES - len(data)) for _ in range(photos)]
    pq.write_table(pa.table({"bytes": rows}), file := folder / "photos.parquet")
    del rows
    return run_module("densedet", "eval", file, "--out", folder / "run", "--workers", 2, "--json").actor_mib


def overlays_of_48_megapixels(folder: Path, scene: Image.Image) -> int:
    data = encode_jpeg(scene.resize((8000, 6000)), 90)
    for number in range(8):
        (folder / f"{number}.jpg").write_bytes(data + bytes(number))
    return peak_mib("audit", folder, "--out", folder / "audit", "--overlays")


def refuse(picture: bytes) -> float:
    cap = psutil.Process().memory_info().vms + HEADROOM
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    start = time.perf_counter()
    try:
        decode(picture)
    except PhotoError:
        return time.perf_counter() - start
    raise AssertionError("the picture was accepted")


def main() -> None:
    scene, peaks = draw_scene(1).image, {}
    for photos in (16, 128):
        with tempfile.TemporaryDirectory() as name:
            peaks[f"eval of a {photos * PHOTO_BYTES >> 20} MiB shard"] = on_one_shard(Path(name), scene, photos)
    with tempfile.TemporaryDirectory() as name:
        peaks["an actor, on a 1024 MiB row group"] = actor_on_one_row_group(Path(name), scene, 128)
    with tempfile.TemporaryDirectory() as name:
        peaks["audit --overlays of eight 48 MP photos"] = overlays_of_48_megapixels(Path(name), scene)

    oversized = io.BytesIO()
    Image.new("1", (20_000, 20_000)).save(oversized, "PNG")
    seconds = measure(refuse, oversized.getvalue()).result
    print(json.dumps({"peak_mib": peaks, "refusal_seconds_with_64_mib_spare": round(seconds, 4)}, indent=1))


if __name__ == "__main__":
    main()
