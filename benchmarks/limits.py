"""A worker's peak memory on a small and a large shard, and what it costs to refuse an oversized picture."""

import io
import json
import resource
import tempfile
import time

import psutil
from PIL import Image

from benchmarks.measuring import measure
from densedet.boxes import Size
from densedet.errors import PhotoError
from densedet.merge import Em
from densedet.runs.tasks import Task
from densedet.storage.images import decode, encode_jpeg
from densedet.storage.location import Location
from densedet.storage.photos import Photo
from densedet.storage.sets import MANIFEST, Shard, write_shard
from densedet.storage.shards import Sample
from densedet.training.scenes import draw_scene

PHOTO_BYTES = 8 << 20
HEADROOM = 64 << 20


def work(folder: Location, shard: Shard) -> None:
    from densedet.inference.file import Model
    from densedet.runs.worker import WorkOrder

    WorkOrder(folder, Model.load(), Em(), "auto", None)("cpu", 1).run(Task(0, shard, range(shard.photos)))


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
    scene = draw_scene(1).image
    data = encode_jpeg(scene, 90).ljust(PHOTO_BYTES, b"\0")
    peaks = {}
    for photos in (16, 128):
        with tempfile.TemporaryDirectory() as name:
            folder, samples = Location(name), (Sample(Photo(str(n), Size(*scene.size)), data) for n in range(photos))
            (folder / MANIFEST).publish(b"")
            peaks[f"{photos * PHOTO_BYTES >> 20} MiB shard"] = measure(
                work, folder, write_shard(folder, 0, samples)
            ).peak_mib

    oversized = io.BytesIO()
    Image.new("1", (20_000, 20_000)).save(oversized, "PNG")
    seconds = measure(refuse, oversized.getvalue()).result
    print(json.dumps({"worker_peak_mib": peaks, "refusal_seconds_with_64_mib_spare": round(seconds, 4)}, indent=1))


if __name__ == "__main__":
    main()
